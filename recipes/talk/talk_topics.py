"""Adapts the table and the LM to each talk, as section 2.6 proposes.

A talk's first translation picks the passages of the training talks that share its rarer words.
Their table and LM are then mixed into the system's own, and the talk is translated again.
"""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from mt_torch.experiment.run import Run
from mt_torch.experiment.systems import Output
from mt_torch.features.standard import LanguageModel, TranslationModel
from mt_torch.jobs.steps import Steps, value_step
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.mixture import mix_models
from mt_torch.phrases.mixture import mix_tables
from mt_torch.phrases.pruning import filter_table
from mt_torch.phrases.scoring import build_phrase_table
from mt_torch.system.build import Blueprint
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.stages import EncodedCorpus, Stages
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text
from talk_settings import Adaptation


def adapt(run: Run, stages: Stages, first: Output, settings: Adaptation) -> Output:
    """`first` comes from a system with the one table and the one LM of these stages."""
    assert first.system is not None
    lines = first.corpus.source
    starts = first.corpus.document_starts or range(0, len(lines), settings.talk_lines)
    models = first.system, stages.corpus, stages.alignment, stages.settings, settings

    def translate(talk: tuple[int, int]) -> list[str]:
        return _translate_talk(run, *models, lines[slice(*talk)], first.tokens[slice(*talk)])

    talks = run.each(pairwise([*starts, len(lines)]), translate).values()
    tokens = [line for talk in talks for line in talk]
    return replace(first, name=f"{first.name}, adapted", lines=tokens, tokens=tokens, system=None)


@value_step("translation of a talk")
def _translate_talk(
    steps: Steps,
    system: Blueprint,
    corpus: EncodedCorpus,
    alignment: Path,
    training: TrainingSettings,
    settings: Adaptation,
    lines: list[str],
    first_translation: list[str],
) -> list[str]:
    translator = system.load(steps.device)
    chunks = list(translator.chunks(lines))
    used = closest_passages(corpus.target, Text.from_lines(first_translation), settings)
    source, target, links = corpus.aligned(alignment, used)
    (table,), (lm,) = translator.model.tables.values(), translator.model.language_models.values()
    tables = table, build_phrase_table(source, target, links, training.phrases)
    lms = lm, estimate_kneser_ney(target, lm.order, strip_markers=True)
    inputs, shares = [c.inputs.lattices for c in chunks], [1 - settings.weight, settings.weight]
    adapted = {
        TranslationModel: TranslationModel(
            mix_tables([filter_table(t, inputs) for t in tables], shares)
        ),
        LanguageModel: LanguageModel(mix_models(lms, shares)),
    }
    translator = translator.replace(features=[adapted.get(type(f), f) for f in translator.features])
    return [line for chunk in chunks for line in translator.decode(chunk.inputs)]


def closest_passages(text: Text, talk: Text, settings: Adaptation) -> Tensor:
    """The sentences of the passages whose tf-idf cosine with the talk is highest: bool [S]."""
    size, device = len(text.vocabulary), text.device
    passages = torch.arange(len(text), device=device) // settings.passage_lines
    count = int(passages[-1]) + 1
    cells = group_keys(passages[text.ids.row_ids()] * size + text.ids.values)
    rows, words = cells.keys // size, cells.keys % size
    rarities = (count / words.bincount(minlength=size).clamp(min=1).double()).log()
    values = cells.counts.double().log1p() * rarities[words]
    ids = talk.to(device).ids_in(text.vocabulary).values
    query = ids[ids >= 0].bincount(minlength=size).double().log1p() * rarities
    norms = rows.bincount(values.square(), count).sqrt().clamp(min=1e-9)
    cosines = rows.bincount(values * query[words], count) / norms
    closest = cosines.argsort(descending=True, stable=True)[: max(1, int(settings.share * count))]
    return torch.isin(passages, closest)
