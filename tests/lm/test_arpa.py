import gzip

import pytest

from mt_torch import InputError, NGramModel
from mt_torch.lm import arpa
from tests.lm.oracles import SMALL_ARPA, SMALL_LINES, SMALL_SCORES


@pytest.fixture(params=[20, 1 << 20], ids=["tiny blocks", "one block"])
def scores(request, tmp_path, monkeypatch):
    monkeypatch.setattr(arpa, "_BLOCK_BYTES", request.param)

    def score(text, lines=SMALL_LINES):
        (tmp_path / "lm.arpa").write_bytes(text.encode())
        return NGramModel.load(tmp_path / "lm.arpa").score(lines).tolist()

    return score


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\t", " "),
        ("\t", " \t "),
        ("ngram 2=3", "ngram  2=      3"),
        ("-0.25", "-2.5E-01"),
        ("\\data\\", "Made by a toolkit; see \\data\\\n\n\\data\\"),
        ("\\data\\", "\ufeff\\data\\"),
        ("\n\n", "\n"),
        ("\n", " \r\n\r\n "),
        ("\\end\\\n", "\\end\\"),
        ("<unk>", "<UNK>"),
        ("-99", "-inf"),
        ("<s> a b", "<s> a b\t-7"),
    ],
)
def test_dialects_give_the_same_scores(scores, caplog, old, new):
    assert scores(SMALL_ARPA.replace(old, new)) == pytest.approx(SMALL_SCORES)
    assert not [record for record in caplog.records if ".lm." in record.name]


@pytest.mark.parametrize("word", ["\\end\\", "\\2-grams:", "-0.5", "{}", "x\u00a0y", "|||"])
def test_any_token_can_be_a_word(scores, word):
    assert scores(SMALL_ARPA.replace("b", word), [f"a {word}"]) == pytest.approx(SMALL_SCORES[:1])


def test_a_missing_unknown_word_gets_minus_100(scores, caplog):
    text = SMALL_ARPA.replace("-3\t<unk>\n", "").replace("1=5", "1=4")
    assert scores(text, ["a z"]) == pytest.approx([-101.85])
    assert "lacks <unk>" in caplog.text


def test_positive_scores_are_clamped_but_not_positive_back_offs(scores, caplog):
    text = SMALL_ARPA.replace("-0.2\t", "0.001\t").replace("-0.1\n", "0.1\n")
    assert scores(text, ["a b"]) == pytest.approx([-0.3 + 0 + 0.1 - 0.5])
    assert "1 positive log probabilities" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "not an ARPA file"),
        ("\\data\\", "iARPA\n\\data\\", "intermediate format"),
        ("ngram 2=3", "ngram 2=x", "line 3: expected 'ngram 2=COUNT'"),
        ("ngram 2=3", "ngram 2=4", "line 13: 3 2-grams follow, but the header announces 4"),
        ("ngram 3=1\n", "", "line 17: has \\3-grams: where the header calls for \\end\\"),
        ("-0.45", "-0,45", "line 15: expected a log probability, but found '-0,45'"),
        ("-0.35", "nan", "line 11: expected a back-off, but found 'nan'"),
        ("-0.35", "1e99", "line 11: expected a back-off"),
        ("b </s>", "b", "line 16: expected a log probability, 2 word(s)"),
        ("b </s>", "b c", "line 16: the word 'c' is not among the 1-grams"),
        ("b </s>", "<s> a", "line 16: this n-gram is listed twice"),
        ("\tb\t", "\ta\t", "line 11: the word 'a' is listed twice"),
    ],
)
def test_errors_name_file_line_and_cause(scores, old, new, message):
    with pytest.raises(InputError, match=r"lm\.arpa") as error:
        scores(SMALL_ARPA.replace(old, new))
    assert message in str(error.value)


def test_no_truncation_gives_a_smaller_model(tmp_path):
    plain = SMALL_ARPA.rstrip().encode()
    for name, data in [("lm.arpa", plain), ("lm.arpa.gz", gzip.compress(plain))]:
        for length in range(len(data)):
            (tmp_path / name).write_bytes(data[:length])
            with pytest.raises(InputError):
                NGramModel.load(tmp_path / name)
