"""Scores for reports: BLEU, chrF and TER by sacrebleu, and NIST, with their significance."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from sacrebleu.metrics import BLEU, CHRF, TER
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU, Device
from mt_torch.metrics import nist
from mt_torch.metrics.matching import References, count_sentences
from mt_torch.metrics.recut import recut, without_punctuation
from mt_torch.metrics.significance import confidence_margin, paired_p_value, resample_totals
from mt_torch.metrics.ter import ter_statistics
from mt_torch.settings import require_choice
from mt_torch.tensors.text import Text

logger = logging.getLogger(__name__)

METRICS = ("bleu", "chrf", "ter", "nist")
TOKENIZERS = ("13a", "intl", "zh", "char", "none")
MAX_TER_WORDS = 500  # per line; far beyond it, the limits on TER's search decide the score


@dataclass(frozen=True)
class EvaluationSettings:
    metrics: tuple[str, ...] = METRICS
    lowercase: bool | None = None  # None: only TER ignores case, as in sacrebleu
    punctuation: bool = True
    tokenizer: str = "13a"  # for BLEU and NIST
    recut: bool = False  # re-cut the hypotheses to the first reference's lines
    samples: int = 1000  # of the bootstrap, which runs when there are several systems
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.metrics or not set(self.metrics) <= set(METRICS):
            raise InputError(f"choose metrics among {', '.join(METRICS)}, not {self.metrics}")
        require_choice("tokenizer", self.tokenizer, TOKENIZERS)
        if self.samples < 1:
            raise InputError(f"the bootstrap needs at least one sample, not {self.samples}")


@dataclass(frozen=True)
class Score:
    value: float
    signature: str  # the settings, which two scores must share to be comparable
    details: str = ""  # BLEU's precisions and lengths
    margin: float | None = None  # half the 95% confidence interval
    p_value: float | None = None  # of the difference from the first system


class _Metric(NamedTuple):
    name: str
    signature: str
    statistics: Callable[[Sequence[str]], Tensor]  # lines to float64 [S, K]
    score: Callable[[Tensor], Tensor]  # sums [N, K] to scores [N]
    details: Callable[[Tensor], str] = lambda total: ""


def evaluate(
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    settings: EvaluationSettings = EvaluationSettings(),
    device: Device = CPU,
) -> dict[str, Score]:
    """Score detokenized lines against one list of lines per reference set."""
    return compare([hypotheses], references, settings, device)[0]


def compare(
    systems: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    settings: EvaluationSettings = EvaluationSettings(),
    device: Device = CPU,
) -> list[dict[str, Score]]:
    """Score each system, and test each against the first by paired bootstrap."""
    systems, references = _prepare(systems, references, settings)
    reports: list[dict[str, Score]] = [{} for _ in systems]
    for name in dict.fromkeys(settings.metrics):
        if name == "nist":
            metric = _nist_metric(references, settings, device)
        else:
            metric = _sacrebleu_metric(name, references, settings, device)
        for report, score in zip(reports, _scores(metric, systems, settings), strict=True):
            report[metric.name] = score
    return reports


def _prepare(
    systems: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    settings: EvaluationSettings,
) -> tuple[Sequence[Sequence[str]], Sequence[Sequence[str]]]:
    sentences = count_sentences(references)
    if any(isinstance(lines, str) for lines in systems):
        raise TypeError("expected a list of lines for each system, not one string")
    if settings.recut:
        systems = [recut(lines, references[0]) for lines in systems]
    for lines in systems:
        if len(lines) != sentences:
            raise InputError(f"there are {len(lines)} translations but {sentences} references")
    if not settings.punctuation:
        systems = [list(map(without_punctuation, lines)) for lines in systems]
        references = [list(map(without_punctuation, lines)) for lines in references]
    longest = max(len(line.split()) for lines in (*systems, *references) for line in lines)
    if "ter" in settings.metrics and longest > MAX_TER_WORDS:
        raise InputError(
            f"a line has {longest:,} words and TER takes at most {MAX_TER_WORDS}; "
            "leave TER out by naming other metrics (--metric bleu)"
        )
    if settings.tokenizer != "none" and any(map(_looks_tokenized, systems)):
        logger.warning(
            "The translations look tokenized. Detokenize them for scores that compare with "
            "published ones, or say that they are (--tokenizer none)."
        )
    return systems, references


def _looks_tokenized(lines: Sequence[str]) -> bool:
    return 2 * sum(line.rstrip().endswith(" .") for line in lines) > len(lines)


def _scores(
    metric: _Metric, systems: Sequence[Sequence[str]], settings: EvaluationSettings
) -> list[Score]:
    signature = metric.signature + ("" if settings.punctuation else "|punctuation:no")
    signature += "|recut:yes" if settings.recut else ""
    signature += f"|bootstrap:{settings.samples}|seed:{settings.seed}" if len(systems) > 1 else ""
    scores: list[Score] = []
    resampled = []
    for lines in systems:
        statistics = metric.statistics(lines)
        total = statistics.sum(0)
        value, margin, p_value = float(metric.score(total[None])), None, None
        if len(systems) > 1:
            resampled.append(
                metric.score(resample_totals(statistics, settings.samples, settings.seed))
            )
            margin = confidence_margin(resampled[-1])
        if scores:
            p_value = paired_p_value(value - scores[0].value, resampled[-1] - resampled[0])
        scores.append(Score(value, signature, metric.details(total), margin, p_value))
    return scores


def _sacrebleu_metric(
    name: str, references: Sequence[Sequence[str]], settings: EvaluationSettings, device: Device
) -> _Metric:
    lowercase = bool(settings.lowercase)
    metric: Any
    if name == "bleu":
        metric = BLEU(lowercase, force=True, tokenize=settings.tokenizer, references=references)
    elif name == "chrf":
        metric = CHRF(lowercase=lowercase, references=references)
    else:
        metric = TER(case_sensitive=settings.lowercase is False, references=references)

    # Sacrebleu has no public names for its statistics; its own bootstrap uses these two methods.
    def statistics(lines: Sequence[str]) -> Tensor:
        if name == "ter":  # The same counts as its own, a hundred times sooner.
            tokens = [list(map(metric.tokenizer, texts)) for texts in (lines, *references)]
            return ter_statistics(tokens[0], tokens[1:], device)
        rows = metric._extract_corpus_statistics(lines, None)
        return torch.tensor(rows, dtype=torch.float64, device=device)

    def score(totals: Tensor) -> Tensor:
        values = [metric._compute_score_from_stats(row).score for row in totals.tolist()]
        return totals.new_tensor(values)

    def details(total: Tensor) -> str:
        return getattr(metric._compute_score_from_stats(total.long().tolist()), "_verbose", "")

    title = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER"}[name]
    return _Metric(title, str(metric.get_signature()), statistics, score, details)


def _nist_metric(
    references: Sequence[Sequence[str]], settings: EvaluationSettings, device: Device
) -> _Metric:
    tokenizer = BLEU(tokenize=settings.tokenizer).tokenizer

    def tokenize(lines: Sequence[str]) -> list[str]:
        cased = map(str.lower, lines) if settings.lowercase else lines
        return [" ".join(tokenizer(line).split()) for line in cased]

    index = References.build([tokenize(lines) for lines in references], nist.ORDER, device)

    def statistics(lines: Sequence[str]) -> Tensor:
        return nist.nist_statistics(Text.from_lines(tokenize(lines)).to(device), index)

    case = "lc" if settings.lowercase else "mixed"
    signature = f"nrefs:{len(references)}|case:{case}|tok:{settings.tokenizer}|as:mteval-v13a"
    return _Metric("NIST", signature, statistics, nist.nist_score)
