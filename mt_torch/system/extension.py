"""Adds ready tables and language models to a system, each with weights of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import TypeVar

from mt_torch.decode.model import LogLinearModel
from mt_torch.lm.model import NGramModel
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


def _named(old: Mapping[str, Model], new: Sequence[Model], prefix: str) -> dict[str, Model]:
    free = (name for number in count(len(old)) if (name := f"{prefix}{number}") not in old)
    return {**old, **dict(zip(free, new, strict=False))}
