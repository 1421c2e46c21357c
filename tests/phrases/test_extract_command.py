import gzip

import pytest
import torch
from pytest import approx

from mt_torch import InputError
from mt_torch.phrases.moses_format import read_moses_table
from mt_torch.phrases.scoring import build_phrase_table
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.phrases.table import PhraseTable
from tests.phrases.tables import by_pair, random_corpus, tensors


@pytest.fixture
def files(tmp_path):
    def write(*texts):
        paths = [tmp_path / name for name in ("train.src", "train.tgt", "train.align")]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return paths

    return write


def as_texts(corpus):
    rows = [(source, target, [f"{f}-{e}" for f, e in links]) for source, target, links in corpus]
    return ["".join(" ".join(row) + "\n" for row in side) for side in zip(*rows, strict=True)]


def lines(path):
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def test_moses_format(cli, files, tmp_path, device):
    paths = files("a\na\nb\n", "x\ny\nx\n", "0-0\n0-0\n0-0\n")
    cli("extract", *paths, "--output", tmp_path / "out", "--format", "moses", "--device", device)
    assert lines(tmp_path / "out/phrase-table.gz") == [
        "a ||| x ||| 0.5 0.5 0.5 0.5 ||| 0-0 ||| 2 2 1",
        "a ||| y ||| 1 1 0.5 0.5 ||| 0-0 ||| 1 2 1",
        "b ||| x ||| 0.5 0.5 1 1 ||| 0-0 ||| 2 1 1",
    ]
    assert lines(tmp_path / "out/reordering-table.gz")[0] == "a ||| x ||| 0.6 0.2 0.2 0.6 0.2 0.2"


def test_both_formats_hold_the_table_that_the_options_ask_for(cli, files, tmp_path):
    corpus = random_corpus(0, sentences=40)
    paths = files(*as_texts(corpus))
    options = "--max-length 3 --smoothing kneser-ney --count-features 2 --reordering-prior corpus"
    command = ["extract", *paths, paths[2], *options.split(), "--reordering-smoothing", 3]
    cli(*command, "--output", tmp_path / "native")
    cli(*command, "--output", tmp_path / "text", "--format", "moses")
    expected = build_phrase_table(*tensors(corpus), PhraseSettings(3, "kneser-ney", 2, "corpus", 3))
    native = PhraseTable.load(tmp_path / "native/phrase-table.safetensors", "cpu")
    torch.testing.assert_close(native.state_dict(), expected.state_dict())
    text = by_pair(read_moses_table(*sorted((tmp_path / "text").iterdir())))
    assert text.keys() == by_pair(expected).keys()
    for pair, (_, _, scores, reordering, links) in by_pair(expected).items():
        assert text[pair][2:] == (approx(scores, rel=1e-5), approx(reordering, rel=1e-5), links)


def test_only_text_that_moses_cannot_read_is_escaped(cli, files, tmp_path, caplog):
    paths = files("|||\n[x]\n&amp;\n", "&amp;\n&#124;\n[\n", "0-0\n" * 3)
    cli("extract", *paths, "--output", tmp_path / "out", "--format", "moses")
    assert list(by_pair(read_moses_table(tmp_path / "out/phrase-table.gz"))) == [
        ("&#124;" * 3, "&amp;"),
        ("&#91;x&#93;", "&#124;"),
        ("&amp;amp;", "["),
    ]
    assert "train.src has words" in caplog.text
    assert "train.tgt" not in caplog.text


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (("a\nb\n", "x\n", "0-0\n"), r"train\.src has 2 sentences but .*train\.tgt has 1"),
        (("a\nb\n", "x\ny\n", "0-0\n1-0\n"), r"train\.align, line 2: link 1-0 is out of range"),
        (("a\n", "x\n", "\n"), "no phrase pair"),
        (("", "", ""), "no phrase pair"),
    ],
)
def test_bad_input_leaves_nothing_behind(cli, files, tmp_path, texts, message):
    paths = files(*texts)
    with pytest.raises(InputError, match=message):
        cli("extract", *paths, "--output", tmp_path / "out")
    assert set(tmp_path.iterdir()) == set(paths)


def test_does_not_overwrite(cli, files, tmp_path):
    with pytest.raises(InputError, match="already exists"):
        cli("extract", *files("a\n", "x\n", "0-0\n"), "--output", tmp_path)


def test_fit_takes_any_text_and_a_saved_table_comes_back(tmp_path, device):
    source, target = ["a b", "a c", "b c"] * 5, ["x y", "x z", "y z"] * 5
    (tmp_path / "links").write_text("0-0 1-1\n" * 15)
    given = PhraseTable.fit(source, iter(target), tmp_path / "links", device=device, max_length=1)
    assert len(given) == 3 and given.scores.device == device
    assert not given.scores.any()  # Every probability is 1.
    aligned = PhraseTable.fit(source, target, device=device, max_length=1)
    assert aligned.target_words.tolist() == given.target_words.tolist()
    given.save(tmp_path / "table")
    with pytest.raises(InputError, match="already exists"):
        aligned.save(tmp_path / "table", overwrite=False)
    aligned.save(tmp_path / "table", overwrite=True)
    assert PhraseTable.load(tmp_path / "table", device).scores.tolist() == aligned.scores.tolist()
