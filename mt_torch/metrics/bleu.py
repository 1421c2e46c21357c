"""BLEU on tokenized text as tensors: statistics that add up over sentences, and their score."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU, Device
from mt_torch.metrics.matching import References, ngram_totals
from mt_torch.tensors.text import Text

# The columns of the statistics, in sacrebleu's order.
LENGTH, REFERENCE_LENGTH, MATCHES, TOTALS = 0, 1, slice(2, 6), slice(6, 10)
ORDER = 4


def bleu_statistics(hypotheses: Text, offsets: Tensor, references: References) -> Tensor:
    """Int32 [H, 10] for hypotheses that `offsets` [S + 1] groups by sentence.

    The reference length is the closest one, and the shorter of two that are equally close.
    """
    matches = references.match(hypotheses, offsets)[:, :ORDER]
    lengths = hypotheses.ids.lengths[:, None]
    choices = references.lengths.repeat_interleave(offsets.diff(), 0, output_size=len(lengths))
    closest = (2 * (choices - lengths).abs() + (choices > lengths)).argmin(1, keepdim=True)
    columns = lengths, choices.gather(1, closest), matches, ngram_totals(lengths[:, 0], ORDER)
    return torch.cat([column.int() for column in columns], 1)


def bleu_score(statistics: Tensor) -> Tensor:
    """BLEU from 0 to 100 for summed statistics [..., 10], as sacrebleu gives it: float64 [...]."""
    statistics = statistics.double()
    matches, totals = statistics[..., MATCHES], statistics[..., TOTALS]
    # The k-th order without any match counts as 1 / 2^k of a match, as in mteval.
    unmatched = matches == 0
    smoothed = torch.where(unmatched, 0.5 ** unmatched.cumsum(-1), matches)
    brevity = (1 - statistics[..., REFERENCE_LENGTH] / statistics[..., LENGTH]).clamp(max=0)
    score = 100 * ((smoothed / totals).log().mean(-1) + brevity).exp()
    return score.masked_fill(unmatched[..., 0] | (totals[..., -1] == 0), 0)


def corpus_bleu(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], device: Device = CPU
) -> float:
    """BLEU of tokenized lines against one list of tokenized lines per reference set."""
    text = Text.from_lines(hypotheses).to(device)
    offsets = torch.arange(len(text) + 1, device=device)
    statistics = bleu_statistics(text, offsets, References.build(references, ORDER, device))
    return float(bleu_score(statistics.sum(0)))
