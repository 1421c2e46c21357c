import pytest

from mt_torch import InputError, NGramModel
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.kernels.devices import BatchSize
from tests.lm.oracles import kneser_ney, parse_arpa


def test_score_prints_a_line_for_each_line(cli, small_arpa, tmp_path, monkeypatch):
    monkeypatch.setattr("mt_torch.lm.model._BLOCK_BYTES", BatchSize(16, 16))
    (tmp_path / "text").write_bytes(b"a b\r\na  z\n\n" * 30 + b"a b")
    assert (
        cli("lm", "score", small_arpa, tmp_path / "text") == "-1.1\n-4.85\n-1.5\n" * 30 + "-1.1\n"
    )
    assert cli("lm", "score", small_arpa, "-", stdin="") == ""
    per_word = cli("lm", "score", small_arpa, "--per-word", stdin="a b\n\nz\n")
    assert per_word == "-0.3 -0.2 -0.6\n-1.5\n-3.6 -0.9\n"


@pytest.mark.usefixtures("device")
def test_perplexity_is_given_with_and_without_unknown_words(cli, small_arpa):
    report = cli("lm", "score", small_arpa, "--perplexity", stdin="a b\n\nz\na z\n")
    total, unknown = 1.1 + 1.5 + 4.5 + 4.85, 3.6 + 3.65
    expected = [10 ** (total / 9), 10 ** ((total - unknown) / 7), 2, 9]
    values = [float(line.split("\t")[1]) for line in report.splitlines()]
    assert values == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="is empty"):
        cli("lm", "score", small_arpa, "--perplexity")


@pytest.mark.usefixtures("device")
def test_train_and_convert_agree(cli, tmp_path):
    lines = ["a b c", "a b", "c a b"]
    options, text = ["--order", 3, "--prune", "0,1"], "\n".join(lines)
    arpa = cli("lm", "train", "-", *options, "--output", "-", stdin=text)
    expected = kneser_ney(lines, 3, [0, 1, 1])
    assert parse_arpa(arpa) == {g: pytest.approx(pair, abs=1e-5) for g, pair in expected.items()}
    cli("lm", "train", "-", *options, "--output", tmp_path / "native", stdin=text)
    assert cli("lm", "convert", tmp_path / "native", "--output", "-") == arpa


def test_train_reads_a_vocabulary_and_strips_markers(cli, tmp_path):
    (tmp_path / "words").write_text("a\nb\n")
    options = ["--order", 1, "--vocabulary", tmp_path / "words", "--strip-markers", "-o", "-"]
    arpa = cli("lm", "train", "-", *options, stdin="<s> a c </s>\n")
    assert [word for (word,) in parse_arpa(arpa)] == ["<unk>", "<s>", "</s>", "a", "b"]


def test_failed_training_writes_nothing(cli, tmp_path):
    text = tmp_path / "text"
    text.write_text("a\n<s> b\n")
    for options, cause in [
        (["-o", tmp_path / "lm"], "line 2"),
        (["-o", tmp_path / "lm", "--prune", "x"], "--prune must be a whole number"),
        (["-o", text, "--strip-markers"], "is named twice"),
    ]:
        with pytest.raises(InputError, match=cause):
            cli("lm", "train", text, *options)
    assert list(tmp_path.iterdir()) == [text]


@pytest.mark.parametrize("name", ["corpus.gz", "notes.arpa", "notes"])
def test_only_a_language_model_is_replaced(cli, tmp_path, name):
    text, output = tmp_path / "text", tmp_path / name
    text.write_text("a b\n")
    write_lines(output, ["my own text"])
    with pytest.raises(InputError, match="exists and is no"):
        cli("lm", "train", text, "-o", output)
    assert read_lines(output) == ["my own text"]
    output.unlink()
    for order in 2, 3:
        cli("lm", "train", text, "-o", output, "--order", order)
    assert NGramModel.load(output).order == 3
