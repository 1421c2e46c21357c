import pytest
import torch

from mt_torch import InputError, Translator
from mt_torch.system.extension import add_phrase_score


def test_a_phrase_score_of_one_counts_phrases_as_their_penalty_does(system, toy):
    plain = Translator.load(system)
    words = plain.model.tables["TM0"].source_vocabulary.words
    known = plain.model.tables["TM0"].translation_counts(
        torch.arange(len(words), device=plain.device)
    )
    sentence = " ".join([word for word, count in zip(words, known, strict=True) if count][:3])
    scored = add_phrase_score(plain, lambda table: torch.ones(len(table)), weight=0.7)
    plain.weights = {"PhrasePenalty0": [toy.weights["PhrasePenalty0"][0] + 0.7]}
    ours, expected = scored.nbest([sentence], 5), plain.nbest([sentence], 5)
    assert ours.scores.tolist() == pytest.approx(expected.scores.tolist())
    assert (ours["TM0"][:, -1] + ours["TM1"][:, -1]).equal(ours["PhrasePenalty0"][:, 0])
    with pytest.raises(InputError, match="a finite value for each"):
        add_phrase_score(plain, lambda table: torch.ones(1))
