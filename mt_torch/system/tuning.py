"""Tunes a loaded system's weights on a dev set."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.decode.settings import ListSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.lattice.batch import Lattices
from mt_torch.metrics.scoring import make_metric
from mt_torch.nbest.features import Weights
from mt_torch.nbest.lists import NBest
from mt_torch.syntax.trees import Trees
from mt_torch.system.inputs import Chunk
from mt_torch.tune.loop import TuningResult, tune_weights
from mt_torch.tune.settings import TuningSettings

if TYPE_CHECKING:
    from mt_torch.system.translator import Translator

LIST_SIZE = 100
_DEFAULTS = TuningSettings()


def tune_system(
    translator: "Translator",
    dev: ParallelCorpus,
    settings: TuningSettings = _DEFAULTS,
    trees: Trees | StrPath | None = None,
) -> TuningResult:
    """Leave the translator with the best weights found, which are judged on its own tokens."""
    if not any(line.strip() for line in dev.source):
        raise InputError("the dev set is empty")
    chunks = list(translator.chunks(dev.source, LIST_SIZE, trees))
    return _tune(translator, chunks, dev.references, settings)


def tune_on_lattices(
    translator: "Translator",
    lattices: Lattices,
    references: Sequence[Sequence[str]],
    settings: TuningSettings = _DEFAULTS,
) -> TuningResult:
    """Like `tune_system`, with one list of lines per reference set. Arc scores gain a weight."""
    if len(lattices.words) == 0:
        raise InputError("the dev set is empty")
    if not references:
        raise InputError("tuning needs at least one reference for each lattice")
    for number, lines in enumerate(references, 1):
        if len(lines) != len(lattices):
            raise InputError(
                f"there are {len(lattices):,} lattices, but reference {number} has "
                f"{len(lines):,} lines; it needs one line per lattice"
            )
    chunks = list(translator.chunks(lattices, LIST_SIZE))
    translator.use_arc_scores()
    return _tune(translator, chunks, references, settings)


def _tune(
    translator: "Translator",
    chunks: list[Chunk],
    raw_references: Sequence[Sequence[str]],
    settings: TuningSettings,
) -> TuningResult:
    lists, target = ListSettings(LIST_SIZE), translator.target
    references = [target.encode(lines) if target else lines for lines in raw_references]

    def decode(weights: Weights) -> NBest:
        translator.weights = weights
        return NBest.concatenate([translator.decode_lists(chunk.inputs, lists) for chunk in chunks])

    best = translator.weights
    try:
        result = tune_weights(decode, best, references, settings)
        best = result.weights
    finally:
        translator.weights = best
    return replace(result, final=final_scores(translator, chunks, raw_references, settings.metric))


def final_scores(
    translator: "Translator",
    chunks: Iterable[Chunk],
    references: Sequence[Sequence[str]],
    metric: str = "bleu",
) -> dict[str, float]:
    """BLEU and the named metric of the text that a user gets, against the raw references."""
    lines = [line for chunk in chunks for line in translator.translate_chunk(chunk).lines]
    is_raw = translator.target and not translator.target.settings.tokenized
    metrics = (
        make_metric(name, references, "auto" if is_raw else "none", device=translator.device)
        for name in dict.fromkeys(["bleu", *metric.split("+")])
    )
    return {each.name: each.corpus_score(lines) for each in metrics}
