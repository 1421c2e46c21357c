"""Scores for reports, and their significance by paired bootstrap resampling (Koehn 2004)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mt_torch.corpus.arguments import TextLike, as_lines, as_references
from mt_torch.corpus.lines import read_lines
from mt_torch.corpus.parallel import FileFormat, read_reference_sets
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.metrics.matching import count_sentences
from mt_torch.metrics.recut import recut, without_punctuation
from mt_torch.metrics.scoring import Metric, make_metric
from mt_torch.metrics.settings import EvaluationSettings

logger = logging.getLogger(__name__)

_DEFAULTS = EvaluationSettings()
_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Score:
    value: float
    signature: str  # the settings, which two scores must share to be comparable
    details: str = ""  # BLEU's precisions and lengths
    margin: float | None = None  # half the 95% confidence interval
    p_value: float | None = None  # of the difference from the first system


def evaluate(
    hypotheses: TextLike,
    references: TextLike | Sequence[TextLike],
    settings: EvaluationSettings = _DEFAULTS,
    device: Device = CPU,
) -> dict[str, Score]:
    """Score detokenized translations against their references, or a list of reference sets."""
    return compare([hypotheses], references, settings, device)[0]


def compare(
    systems: Sequence[TextLike],
    references: TextLike | Sequence[TextLike],
    settings: EvaluationSettings = _DEFAULTS,
    device: Device = CPU,
) -> list[dict[str, Score]]:
    """Score each system's translations, and test each against the first by paired bootstrap."""
    outputs = [as_lines(lines, "the translations") for lines in systems]
    outputs, sets = _prepare(outputs, as_references(references, "the reference"), settings)
    reports: list[dict[str, Score]] = [{} for _ in outputs]
    for name in dict.fromkeys(settings.metrics):
        lowercase = name == "ter" if settings.lowercase is None else settings.lowercase
        metric = make_metric(name, sets, settings.tokenizer, lowercase, choose_device(device))
        for report, score in zip(reports, _scores(metric, outputs, settings), strict=True):
            report[metric.name] = score
    return reports


def read_test_set(
    systems: Sequence[StrPath],
    references: Sequence[StrPath],
    reference_format: FileFormat = "text",
    same_lines: bool = True,
) -> tuple[list[list[str]], list[list[str]]]:
    """The lines of each system and of each reference set. Only re-cutting lets them differ."""
    sets = [(p, lines) for p in references for lines in read_reference_sets(p, reference_format)]
    outputs = [(path, read_lines(path)) for path in systems]
    first, expected = sets[0][0], len(sets[0][1])
    if not expected:
        raise InputError("holds no references", first)
    checks = [(sets, "each needs one line per sentence")]
    if same_lines:
        checks.append((outputs, "if it is the same text in other segments, use --recut"))
    for files, remedy in checks:
        for path, lines in files:
            if len(lines) != expected:
                cause = f"has {len(lines):,} lines but {first} has {expected:,}; {remedy}"
                raise InputError(cause, path)
    return [lines for _, lines in outputs], [lines for _, lines in sets]


def _prepare(
    systems: list[list[str]], references: list[list[str]], settings: EvaluationSettings
) -> tuple[list[list[str]], list[list[str]]]:
    sentences = count_sentences(references)
    if settings.recut:
        systems = [recut(lines, references[0]) for lines in systems]
    for lines in systems:
        if len(lines) != sentences:
            raise InputError(f"there are {len(lines)} translations but {sentences} references")
    if not settings.punctuation:
        systems = [list(map(without_punctuation, lines)) for lines in systems]
        references = [list(map(without_punctuation, lines)) for lines in references]
    if settings.tokenizer != "none" and any(map(_looks_tokenized, systems)):
        logger.warning(
            "The translations look tokenized. Detokenize them for scores that compare with "
            "published ones, or say that they are by choosing the tokenizer 'none'."
        )
    return systems, references


def _looks_tokenized(lines: Sequence[str]) -> bool:
    return 2 * sum(line.rstrip().endswith(" .") for line in lines) > len(lines)


def _scores(metric: Metric, systems: list[list[str]], settings: EvaluationSettings) -> list[Score]:
    signature = metric.signature + ("" if settings.punctuation else "|punctuation:no")
    signature += "|recut:yes" if settings.recut else ""
    signature += f"|bootstrap:{settings.samples}|seed:{settings.seed}" if len(systems) > 1 else ""
    scores: list[Score] = []
    resampled = []
    for lines in systems:
        statistics = metric.statistics(lines).double()
        (value, details), margin, p_value = metric.describe(statistics.sum(0)), None, None
        if len(systems) > 1:
            resampled.append(metric.score(_resample(statistics, settings.samples, settings.seed)))
            margin = float(resampled[-1].quantile(0.975) - resampled[-1].quantile(0.025)) / 2
        if scores:
            p_value = _p_value(value - scores[0].value, resampled[-1] - resampled[0])
        scores.append(Score(value, signature, details, margin, p_value))
    return scores


def _resample(statistics: Tensor, samples: int, seed: int) -> Tensor:
    """Sum float64 statistics [S, K] over test sets drawn with replacement: [samples, K].

    The same seed draws the same sentences, which is what pairs two systems.
    """
    generator = torch.Generator(CPU).manual_seed(seed)
    sentences, totals = len(statistics), []
    batch = max(_CELLS_AT_ONCE // sentences, 1)
    for done in range(0, samples, batch):
        shape = min(batch, samples - done), sentences
        drawn = torch.randint(sentences, shape, generator=generator, device=CPU)
        ones = statistics.new_ones(shape)
        counts = torch.zeros_like(ones).scatter_add_(1, drawn.to(statistics.device), ones)
        totals.append(counts @ statistics)
    return torch.cat(totals)


def _p_value(observed: float, differences: Tensor) -> float:
    """How often chance alone gives a difference as large as the observed one, in either direction.

    `differences` are those of two systems on the same resampled test sets.
    """
    by_chance = (differences - differences.mean()).abs()
    return (int((by_chance >= abs(observed) - 1e-9).sum()) + 1) / (len(differences) + 1)
