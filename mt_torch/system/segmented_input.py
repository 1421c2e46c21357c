"""Turns sentences into the lattices of a system with a source morphology."""

from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import torch

from mt_torch.lattice.batch import Lattices
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.morphology.approximation import SIMILAR_WORDS, KnownSegments
from mt_torch.preprocess.morphology.model import NOTATIONS
from mt_torch.system.folder import System
from mt_torch.tensors.text import Text

if TYPE_CHECKING:
    from mt_torch.decode.model import LogLinearModel

_known_segments: "WeakKeyDictionary[LogLinearModel, KnownSegments]" = WeakKeyDictionary()


def segment_sentences(system: System, sentences: list[str]) -> Lattices:
    """The BTG decoder takes one path, so there an unknown word has one stand-in at most."""
    model, source = system.model, system.source
    assert source is not None and source.morphology is not None
    morphology = source.morphology
    if model not in _known_segments:
        translations: dict[str, int] = {}
        for table in model.tables.values():
            translations |= _count_translations(table)
        _known_segments[model] = KnownSegments(translations, NOTATIONS[morphology.notation])
    stand_ins = morphology.approximate * (1 if system.search.decoder == "btg" else SIMILAR_WORDS)
    analyses = Text.from_lines(morphology.analyse(source.words(sentences))).to(model.device)
    return morphology.lattices(
        analyses, partial(_known_segments[model].repair, stand_ins=stand_ins)
    )


def _count_translations(table: PhraseTable) -> dict[str, int]:
    """For each source word that has any on its own."""
    words = table.source_vocabulary.words
    counts = table.translation_counts(torch.arange(len(words), device=table.scores.device))
    return {word: count for word, count in zip(words, counts.tolist(), strict=True) if count}
