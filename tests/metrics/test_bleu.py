import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

from mt_torch import InputError, NBest
from mt_torch.corpus.lines import read_lines
from mt_torch.metrics.bleu import bleu_score, bleu_statistics, corpus_bleu
from mt_torch.metrics.matching import References

ORACLE = BLEU(tokenize="none", force=True)


def lines(alphabet, count):
    line = st.lists(st.sampled_from(alphabet), max_size=9).map(" ".join)
    return st.lists(line, min_size=count, max_size=count)


@given(st.lists(lines("abz", 3), min_size=2, max_size=2), st.lists(lines("abc", 2), min_size=1))
def test_statistics_and_scores_equal_sacrebleu(device, lists, references):
    nbest = NBest.from_lists(lists).to(device)
    index = References.build(references, device=device)
    statistics = bleu_statistics(nbest.hypotheses, nbest.offsets, index)
    expected = [
        ORACLE.corpus_score([hypothesis], [[lines[sentence]] for lines in references])
        for sentence, hypotheses in enumerate(lists)
        for hypothesis in hypotheses
    ]
    assert statistics.tolist() == [[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in expected]
    assert bleu_score(statistics).tolist() == pytest.approx([s.score for s in expected])
    whole = ORACLE.corpus_score(nbest.best(), references).score
    assert corpus_bleu(nbest.best(), references, device) == pytest.approx(whole)


def test_a_long_repetitive_line_is_clipped():
    hypothesis, reference = " ".join("a" * 5000), " ".join("a" * 2500)
    expected = ORACLE.corpus_score([hypothesis], [[reference]]).score
    assert corpus_bleu([hypothesis], [[reference]]) == pytest.approx(expected)


def test_mismatched_references_are_refused():
    with pytest.raises(InputError, match="1 sentences but references for 2"):
        corpus_bleu(["a"], [["a", "b"]])
    with pytest.raises(InputError, match=r"\[1, 2\]"):
        corpus_bleu(["a"], [["a"], ["a", "b"]])
    with pytest.raises(InputError, match="no references"):
        corpus_bleu([], [[]])
    with pytest.raises(TypeError, match="reference set"):
        corpus_bleu(["a"], ["a"])


def test_four_real_references(real_data):
    paths = [real_data / f"data/fisher-es-en/dev.en.{number}" for number in range(4)]
    sets = [[" ".join(line.split()) for line in read_lines(path)[:300]] for path in paths]
    expected = ORACLE.corpus_score(sets[0], sets[1:]).score
    assert corpus_bleu(sets[0], sets[1:]) == pytest.approx(expected)
