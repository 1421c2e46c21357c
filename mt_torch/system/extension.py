"""Adds tables, language models and phrase scores to a system, each with weights of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import TypeVar

import torch
from torch import Tensor

from mt_torch.decode.model import LogLinearModel
from mt_torch.errors import InputError
from mt_torch.lm.model import NGramModel
from mt_torch.phrases.pairs import LOG_FLOOR
from mt_torch.phrases.table import PhraseTable
from mt_torch.system.translator import Translator

Model = TypeVar("Model")


def add_models(
    translator: Translator,
    tables: Sequence[PhraseTable] = (),
    language_models: Sequence[NGramModel] = (),
) -> Translator:
    """A new system, to be tuned. Tables join in "either" mode, and LMs log-linearly.

    The LMs share the old ones' total weight. A new table starts with the first table's weights,
    or if it has other scores with the same total, spread evenly.
    """
    old, device = translator.model, translator.device
    all_tables = _named(old.tables, [table.to(device) for table in tables], "TranslationModel")
    all_lms = _named(old.language_models, [lm.to(device) for lm in language_models], "LM")
    weights = old.weights
    first = weights[next(iter(old.tables))]
    for name in all_tables.keys() - old.tables.keys():
        width = all_tables[name].scores.shape[1]
        weights[name] = first if width == len(first) else [sum(first) / width] * width
    mean = sum(map(old.weight, old.language_models)) / len(old.language_models)
    for name in all_lms:
        weight = old.weight(name) if name in old.language_models else mean
        weights[name] = [weight * len(old.language_models) / len(all_lms)]
    model = LogLinearModel(all_tables, all_lms, weights, old.table_limits, old.maxent)
    return Translator(replace(translator.system, model=model))


def add_phrase_score(
    translator: Translator, score: Callable[[PhraseTable], Tensor], weight: float = 0.0
) -> Translator:
    """A new system, to be tuned, with `score(table)` [P] as the last column of each table.

    Like the other columns it counts as a natural log, with a floor of -100.
    """
    old, tables, weights = translator.model, {}, translator.weights
    for name, table in old.tables.items():
        values = score(table).to(table.scores).clamp(min=LOG_FLOOR)
        if values.shape != (len(table),) or not values.isfinite().all():
            raise InputError(f"a phrase score needs a finite value for each of {len(table)} pairs")
        pairs = table.pairs._replace(scores=torch.column_stack([table.scores, values]))
        vocabularies = table.source_vocabulary, table.target_vocabulary
        tables[name] = PhraseTable(*vocabularies, table.trie_keys, table.pair_offsets, pairs)
        weights[name].append(weight)
    model = LogLinearModel(tables, old.language_models, weights, old.table_limits, old.maxent)
    return Translator(replace(translator.system, model=model))


def _named(old: Mapping[str, Model], new: Sequence[Model], prefix: str) -> dict[str, Model]:
    free = (name for number in count(len(old)) if (name := f"{prefix}{number}") not in old)
    return {**old, **dict(zip(free, new, strict=False))}
