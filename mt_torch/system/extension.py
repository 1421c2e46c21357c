"""Changes a system's models: adds tables, language models, MaxEnt models and phrase scores."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.features.maxent import Bracketing, maxent_features
from mt_torch.features.standard import LanguageModel, TranslationModel
from mt_torch.lm.model import NGramModel
from mt_torch.maxent.reordering import ReorderingModel
from mt_torch.phrases.quantizing import LOG_FLOOR
from mt_torch.phrases.table import PhraseTable
from mt_torch.system.translator import Translator


def add_models(
    translator: Translator,
    tables: Sequence[PhraseTable] = (),
    language_models: Sequence[NGramModel] = (),
    maxent: ReorderingModel | None = None,
) -> Translator:
    """A new system, to be tuned. Each table offers its own options, and LMs join log-linearly.

    The LMs share the old ones' total weight. A new table starts with the first table's weights,
    or if it has other scores with the same total, spread evenly. A MaxEnt model replaces any other.
    """
    old, features, weights = translator.model, translator.features, translator.weights

    def free_names(prefix: str, start: int) -> Iterator[str]:
        return (name for number in count(start) if (name := f"{prefix}{number}") not in old.layout)

    first = weights[next(iter(old.tables))]
    for table, name in zip(tables, free_names("TranslationModel", len(old.tables)), strict=False):
        features.append(TranslationModel(table.to(old.device), name))
        width = features[-1].width
        weights[name] = first if width == len(first) else [sum(first) / width] * width
    lms = {name: old.weight(name) for name in old.language_models}
    old_count, mean = len(lms), sum(lms.values()) / len(lms)
    for lm, name in zip(language_models, free_names("LM", old_count), strict=False):
        features.append(LanguageModel(lm.to(old.device), name))
        lms[name] = mean
    weights |= {name: [weight * old_count / len(lms)] for name, weight in lms.items()}
    if maxent is not None:
        table = next(iter(old.tables.values()))
        maxent.require_words(table.source_vocabulary, table.target_vocabulary)
        added = maxent_features(maxent, translator.search.decoder)
        replaced = {Bracketing.name, *(feature.name for feature in added)}
        features = [feature for feature in features if feature.name not in replaced] + added
        scale = 2 * mean * old_count  # First weights suit LMs that weigh 0.5 in all.
        first_weights = {f.name: [scale * w for w in f.first_weights or ()] for f in added}
        weights = {name: values for name, values in weights.items() if name not in replaced}
        weights |= first_weights
    return translator.replace(features=features, weights=weights)


def add_phrase_score(
    translator: Translator, score: Callable[[PhraseTable], Tensor], weight: float = 0.0
) -> Translator:
    """A new system, to be tuned, with `score(table)` [P] as the last column of each table.

    Like the other columns it counts as a natural log, with a floor of -100. The scores of a
    quantized table become floats, so that the new one is kept exactly.
    """

    def widen(table: PhraseTable) -> PhraseTable:
        values = score(table).to(table.device, torch.float32).clamp(min=LOG_FLOOR)
        if values.shape != (len(table),) or not values.isfinite().all():
            raise InputError(f"a phrase score needs a finite value for each of {len(table)} pairs")
        pairs = table.pairs._replace(stored_scores=torch.column_stack([table.scores, values]))
        vocabularies = table.source_vocabulary, table.target_vocabulary
        return PhraseTable(*vocabularies, table.trie_keys, table.pair_offsets, pairs)

    widened = change_tables(translator, widen)
    widened.weights = {name: [*translator.weights[name], weight] for name in widened.model.tables}
    return widened


def change_tables(
    translator: Translator, change: Callable[[PhraseTable], PhraseTable]
) -> Translator:
    """A new system with `change(table)` in place of each table."""
    features = [
        TranslationModel(change(f.table), f.name) if isinstance(f, TranslationModel) else f
        for f in translator.features
    ]
    return translator.replace(features=features)
