import pytest

from mt_torch import InputError
from mt_torch.corpus.lines import read_lines


def test_tokenize_and_detokenize_keep_lines(cli, tmp_path):
    tokens = cli("tokenize", "--lang", "fr", "--lowercase", stdin="\ufeffC’est loin?\r\n\r\nOui.")
    assert tokens == "c' est loin ?\n\noui .\n"
    cli("detokenize", "--lang", "fr", "--output", tmp_path / "out.gz", stdin=tokens)
    assert read_lines(tmp_path / "out.gz") == ["c'est loin ?", "", "oui."]


def test_segment_chinese(cli):
    assert cli("segment", "--lang", "zh", stdin="我想 预订房间。\n\n") == "我 想 预订 房间 。\n\n"
    with pytest.raises(InputError, match="nothing to segment 'fr' with"):
        cli("segment", "--lang", "fr")


@pytest.mark.usefixtures("device")
def test_recase(cli, tmp_path):
    model = tmp_path / "model"
    with pytest.raises(InputError, match="no capital"):
        cli("recase", "train", "-", "--lang", "en", "--output", model, stdin="we go\n")
    cli("recase", "train", "-", "--lang", "en", "--output", model, stdin="So we go to Rome .\n")
    lines = "we go\nto ROME , NASA .\n"
    assert cli("recase", "apply", model, stdin=lines) == "We go\nTo Rome , NASA .\n"
    assert cli("recase", "apply", model, "--captions", stdin=lines) == "We go\nto Rome , NASA .\n"


@pytest.mark.parametrize(
    ("options", "source", "talks"),
    [
        ([], ["Hi, you.", "Bye."], ["1", "2"]),
        (["--tokenize", "--lowercase", "--max-length", 3], ["bye ."], ["1"]),
        (["--keep-all"], ["Hi, you.", "", "Bye."], ["1", "3"]),
    ],
)
@pytest.mark.usefixtures("device")
def test_prepare(cli, tmp_path, options, source, talks):
    (tmp_path / "en").write_text("Hi,\r you.\n\n<url>u</url>\nBye.\n")
    (tmp_path / "fr").write_text("Salut.\nEuh.\n<url>u</url>\nAdieu.\n")
    command = [
        *("prepare", "--format", "iwslt", "--source", tmp_path / "en", *options),
        *("--target", tmp_path / "fr") * 2,
        *("--source-lang", "en", "--target-lang", "fr", "--output", tmp_path / "out"),
    ]
    cli(*command)
    assert read_lines(tmp_path / "out/source.en") == source
    assert read_lines(tmp_path / "out/talks.txt") == talks
    assert len(read_lines(tmp_path / "out/target2.fr")) == len(source)
    with pytest.raises(InputError, match="already exists"):
        cli(*command)
