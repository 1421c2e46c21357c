import random

import pytest
import torch

from mt_torch import InputError, NGramModel
from mt_torch.corpus.lines import read_lines
from mt_torch.kernels.launch import kernel
from mt_torch.lm import scoring
from mt_torch.lm.automaton import ROOT, walk
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary
from tests.lm.oracles import SMALL_LINES, SMALL_SCORES, arpa_text, parse_arpa, word_scores


@kernel(grain=1)
def _walk_each(row, lm, ids, scores, states):
    state = ROOT
    for position in range(ids.offsets[row], ids.offsets[row + 1]):
        scores[position], state = walk(lm, state, ids.values[position])
    states[row] = state


def walk_from_root(model, lines):
    ids = Text.from_lines(lines).ids_in(model.vocabulary, model.unknown_word).to(model.device)
    scores = torch.zeros(len(ids.values), device=model.device)
    states = torch.zeros(len(lines), dtype=torch.int32, device=model.device)
    _walk_each(len(lines), model.automaton, ids, scores, states)
    return ids, scores.tolist(), states.tolist()


def random_case(seed, order, word_count):
    """A model that lacks many prefixes and suffixes, and sentences that use its n-grams."""
    rng = random.Random(seed)
    words = ["<s>", "</s>", "<unk>", *(f"w{i}" for i in range(word_count))]
    ngrams = [(word,) for word in words]
    ngrams += [tuple(rng.choices(words, k=rng.randint(1, order))) for _ in range(40 * word_count)]
    entries = {
        ngram: (rng.uniform(-4, -2), rng.choice([0, rng.uniform(-1, 0.2)])) for ngram in ngrams
    }
    pieces = [*ngrams, ("unseen",)]
    lines = [" ".join(sum(rng.choices(pieces, k=rng.randrange(5)), ())) for _ in range(300)]
    return entries, lines


@pytest.mark.parametrize(("order", "word_count"), [(1, 3), (2, 40), (3, 2), (4, 12), (8, 2)])
def test_pruned_models_follow_the_back_off_rule(device, tmp_path, monkeypatch, order, word_count):
    monkeypatch.setattr(scoring, "_CPU_ROWS_PER_LANE", 7)
    entries, lines = random_case(order, order, word_count)
    (tmp_path / "in.arpa").write_text(arpa_text(entries, order))
    model = NGramModel.load(tmp_path / "in.arpa", device)
    sentences = [word_scores(entries, order, [*line.split(), "</s>"], ["<s>"]) for line in lines]
    phrases = [score for line in lines for score in word_scores(entries, order, line.split())]

    ids, walked, _ = walk_from_root(model, lines)
    assert walked == pytest.approx(phrases, abs=1e-5)
    assert model.score_words(ids, False).values.tolist() == pytest.approx(phrases, abs=1e-5)
    assert model.score_words(ids).tolist() == [pytest.approx(row, abs=1e-5) for row in sentences]
    for name in ("out.arpa.gz", "out.lm"):
        model.save(tmp_path / name)
        scores = NGramModel.load(tmp_path / name, device).score(lines)
        assert scores.device == device
        assert scores.tolist() == pytest.approx(list(map(sum, sentences)), abs=1e-4)


def test_states_keep_only_the_history_that_matters(small_arpa):
    lines = ["a b", "<s> a b", "b", "b b", "b </s>", "z"]
    states = walk_from_root(NGramModel.load(small_arpa), lines)[2]
    assert states[0] == states[1] != states[2] == states[3] != states[4] == states[5] == ROOT


def test_a_score_does_not_depend_on_its_batch(small_arpa):
    model = NGramModel.load(small_arpa)
    lines = [*SMALL_LINES * 500, "a b z " * 2000]
    assert model(lines).tolist() == [*model(SMALL_LINES).tolist() * 500, float(model(lines[-1:]))]
    assert model([]).shape == (0,)


def test_ids_outside_the_vocabulary_are_refused(small_arpa):
    for word in (-1, 5):
        with pytest.raises(InputError, match="outside"):
            NGramModel.load(small_arpa).score_words(Ragged.from_lists([[word]]))


def test_export_keeps_every_entry_and_can_respell(small_arpa, tmp_path):
    model = NGramModel.load(small_arpa)
    spelled = Vocabulary.from_words(["<unk>", "<s>", "</s>", "a", "&amp;"])
    model.respelled(spelled).save(tmp_path / "out.arpa")
    expected = parse_arpa(small_arpa.read_text().replace("b", "&amp;"))
    assert parse_arpa((tmp_path / "out.arpa").read_text()) == expected


def test_damaged_and_foreign_binaries_are_refused(small_arpa, tmp_path):
    path = tmp_path / "model.lm"
    NGramModel.load(small_arpa).save(path)
    assert NGramModel.load(path).score(SMALL_LINES).tolist() == pytest.approx(SMALL_SCORES)
    whole = path.read_bytes()
    for data, cause in [
        (whole[:-9], "damaged"),
        (whole[:-30] + b"\x7f" + whole[-29:], "damaged"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0", "KenLM's binary"),
    ]:
        (tmp_path / "bad.lm").write_bytes(data)
        with pytest.raises(InputError, match=cause):
            NGramModel.load(tmp_path / "bad.lm")


def test_scores_equal_kenlms(real_data):
    tiny = NGramModel.load(real_data / "reference/tiny.arpa")
    assert tiny.score(["a b", "a z", ""]).tolist() == pytest.approx([-1.4, -3.8, -1.5])
    ted = real_data / "reference/ted-moses"
    scores = NGramModel.load(ted / "lm.arpa.gz").score(read_lines(ted / "tst2010.fr"))
    expected = list(map(float, read_lines(ted / "tst2010.kenlm")))
    assert scores.tolist() == pytest.approx(expected, abs=1e-4)
