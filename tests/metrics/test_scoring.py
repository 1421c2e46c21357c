import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import BLEU, CHRF, TER

from mt_torch import InputError, NBest
from mt_torch.corpus.lines import read_lines
from mt_torch.metrics.scoring import Bleu, make_metric

# What sacrebleu's tokenizers treat specially, some of it only at the ends of a line
PIECES = [*"aaabB5.,-'&Σ好", "\u00a0", "&amp;", *[" "] * 6]


def lines(count):
    line = st.lists(st.sampled_from(PIECES), max_size=16).map("".join)
    return st.lists(line, min_size=count, max_size=count)


LISTS, REFERENCES = (
    st.lists(lines(3), min_size=2, max_size=2),
    st.lists(lines(2), min_size=1, max_size=3),
)


def present(references):
    """For sacrebleu, a missing reference is None."""
    rows = [
        [line if line.strip() else None for line in row] for row in zip(*references, strict=True)
    ]
    return list(zip(*(row if any(row) else ["", *row[1:]] for row in rows), strict=True))


@pytest.mark.parametrize(
    ("name", "tokenizer"),
    [
        ("chrf", "auto"),
        ("ter", "none"),
        *(("bleu", t) for t in ("13a", "intl", "zh", "char", "none")),
    ],
)
@given(lists=LISTS, references=REFERENCES, lowercase=st.booleans())
def test_scores_of_raw_text_equal_sacrebleu(device, name, tokenizer, lists, references, lowercase):
    oracle = {
        "bleu": lambda: BLEU(lowercase, force=True, tokenize=tokenizer),
        "chrf": lambda: CHRF(lowercase=lowercase),
        "ter": lambda: TER(case_sensitive=not lowercase),
    }[name]()
    nbest, sets = NBest.from_lists(lists).to(device), present(references)
    metric = make_metric(name, references, tokenizer, lowercase, device)
    expected = [
        oracle.corpus_score([hypothesis], [[lines[sentence]] for lines in sets]).score
        for sentence, hypotheses in enumerate(lists)
        for hypothesis in hypotheses
    ]
    scores = metric.score(metric.statistics(nbest.hypotheses, nbest.offsets))
    assert scores.tolist() == pytest.approx(expected)
    firsts = [hypotheses[0] for hypotheses in lists]
    assert metric.corpus_score(firsts) == pytest.approx(oracle.corpus_score(firsts, sets).score)
    assert metric.signature == str(oracle.get_signature())


@given(lines(2), REFERENCES)
def test_wer_counts_the_edits_to_the_nearest_reference(device, hypotheses, references):
    found = make_metric("wer", references, "none", device=device).statistics(hypotheses).tolist()
    for hypothesis, row, *options in zip(hypotheses, found, *present(references), strict=True):
        words = [line.split() for line in options if line is not None]
        pairs = [[Levenshtein.distance(hypothesis.split(), line), len(line)] for line in words]
        assert row == min(pairs, key=lambda pair: pair[0])


@pytest.mark.parametrize("name", ["bleu", "chrf", "wer", "bleu+chrf"])
def test_the_smooth_gain_is_near_the_score_and_has_gradients(name):
    metric = make_metric(name, [["the night train leaves at nine"] * 100])
    totals = metric.statistics(["the night train leaves at ten or so"] * 100).sum(0).double()
    gain = metric.smooth_gain(totals.requires_grad_())
    assert gain.item() == pytest.approx(metric.sign * metric.score(totals).item(), abs=0.1)
    gradient = torch.autograd.grad(gain, totals)[0]
    assert gradient.isfinite().all() and gradient.any()


def test_a_long_repetitive_line_is_clipped():
    hypothesis, reference = " ".join("a" * 5000), " ".join("a" * 2500)
    expected = BLEU().corpus_score([hypothesis], [[reference]]).score
    assert Bleu([[reference]]).corpus_score([hypothesis]) == pytest.approx(expected)


def test_mismatched_references_are_refused():
    with pytest.raises(InputError, match="1 sentences but references for 2"):
        Bleu([["a", "b"]]).corpus_score(["a"])
    with pytest.raises(InputError, match=r"\[1, 2\]"):
        Bleu([["a"], ["a", "b"]])
    with pytest.raises(InputError, match="no references"):
        Bleu([[]])
    with pytest.raises(TypeError, match="reference set"):
        Bleu(["a"])


def test_four_real_references(real_data):
    paths = [real_data / f"data/fisher-es-en/dev.en.{number}" for number in range(4)]
    first, *others = (read_lines(path)[:300] for path in paths)
    for name, oracle in ("bleu", BLEU()), ("chrf", CHRF()):
        expected = oracle.corpus_score(first, present(others)).score
        assert make_metric(name, others).corpus_score(first) == pytest.approx(expected)
