import logging
import random

import pytest
import torch

from mt_torch import InputError
from mt_torch.corpus.tokenized import read_text
from mt_torch.lm import NGramSettings, estimation
from mt_torch.lm.arpa import read_arpa
from mt_torch.lm.estimation import estimate_table
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary
from tests.lm.oracles import kneser_ney, parse_arpa


def zipf_lines(count, word_count, longest=9):
    rng = random.Random(count)
    words = [*map(str, range(word_count)), "<unk>"]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [" ".join(rng.choices(words, weights, k=rng.randint(1, longest))) for _ in range(count)]


def assert_normalized(model, histories):
    words = [word for word in model.vocabulary.words if word != "<s>"]
    for history in histories:
        ids = Text.from_lines(f"{history} {word}" for word in words).ids_in(model.vocabulary, 0)
        scores = model.score_words(ids, sentence_markers=False)
        assert float((10 ** scores.values[scores.offsets[1:] - 1]).sum()) == pytest.approx(1, 1e-5)


@pytest.mark.parametrize(
    "thresholds", [[0], [0, 0], [0, 0, 0], [0, 0, 1, 1], [1, 2, 2], [0, 999], [0] * 13]
)
def test_estimates_equal_the_textbook_formulas(device, tmp_path, monkeypatch, thresholds):
    monkeypatch.setattr(estimation, "_CPU_SHARD_POSITIONS", 100)
    lines, order = zipf_lines(120, 90), len(thresholds)
    model = estimate_kneser_ney(Text.from_lines(lines).to(device), order, thresholds[:3])
    assert model.device == device
    model.save(tmp_path / "lm.arpa")
    expected = kneser_ney(lines, order, thresholds)
    found = parse_arpa((tmp_path / "lm.arpa").read_text())
    assert found == {ngram: pytest.approx(values, abs=1e-5) for ngram, values in expected.items()}
    assert_normalized(model, ["", "<s>", "<s> 0", "1 0 0", "unseen"])


@pytest.mark.parametrize(
    ("lines", "order"), [(["0 1 2", "1 0"], 3), (["0"], 5), (zipf_lines(10_000, 20, 20), 8)]
)
def test_discounts_fall_back_with_a_note(caplog, lines, order):
    caplog.set_level(logging.INFO, "mt_torch")
    model = estimate_kneser_ney(Text.from_lines(lines), order)
    assert "discounts for order 1" in caplog.text
    assert_normalized(model, ["", "<s>", *(f"<s> {line}" for line in lines[:5])])


def test_a_fixed_vocabulary_is_kept_exactly():
    words = Vocabulary.from_words(["b", "</s>", "never", "a"])
    model = estimate_kneser_ney(Text.from_lines(["a b c", "b d a"]), 3, vocabulary=words)
    replaced = estimate_kneser_ney(Text.from_lines(["a b <unk>", "b <unk> a"]), 3, (), words)
    assert model.vocabulary.words == ["<unk>", "<s>", "</s>", "b", "never", "a"]
    assert torch.equal(model.rows, replaced.rows)
    assert_normalized(model, ["", "a b", "never"])


def test_markers_empty_lines_and_unused_words_leave_no_trace():
    clean = estimate_kneser_ney(Text.from_lines(["a b", "b a a"]), 3)
    marked = Text.from_lines(["a b", "", "<s> b a a </s>", "<s> </s>", "left out"])
    with pytest.raises(InputError, match=r"in\.txt, line 3: has <s> or </s>.*--strip-markers"):
        estimate_kneser_ney(marked, 3, path="in.txt")
    stripped = estimate_kneser_ney(marked.select(torch.arange(4)), 3, strip_markers=True)
    assert torch.equal(stripped.rows, clean.rows)


@pytest.mark.parametrize(
    ("lines", "order", "prune", "cause"),
    [
        ([], 3, [], "no words"),
        (["", " "], 3, [], "no words"),
        (["a"], 0, [], "order must be at least 1"),
        (["a"], 10**9, [], "order must be at most 64"),
        (["a"], 2, [0, 0, 1], "3 pruning counts"),
        (["a"], 3, [0, 2, 1], "fall as the order rises"),
    ],
)
def test_impossible_requests_are_refused(lines, order, prune, cause):
    with pytest.raises(InputError, match=cause):
        estimate_kneser_ney(Text.from_lines(lines), order, prune)


def test_estimates_equal_lmplzs(real_data):
    ted = real_data / "reference/ted-moses"
    ours, theirs = (
        estimate_table(read_text(ted / "train.fr.xz"), NGramSettings()),
        read_arpa(ted / "lm.arpa.gz"),
    )
    assert ours.vocabulary.words == theirs.vocabulary.words
    torch.testing.assert_close(ours.orders, theirs.orders, atol=1e-4, rtol=0)
