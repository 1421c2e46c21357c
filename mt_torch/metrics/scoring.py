"""BLEU, chrF, WER, TER and NIST as one mechanism: statistics that add up, and a score of their sum.

Evaluation, significance tests, tuning and reranking all rest on this. BLEU, chrF and TER equal
sacrebleu's, and NIST equals `mteval-v13a.pl`'s. A blank reference beside others is a missing one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, reduce

import sacrebleu
import torch
from torch import Tensor
from torch.nn.functional import softplus

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU, Device
from mt_torch.metrics.edits import count_edits, count_shifts_and_edits
from mt_torch.metrics.matching import References, collect_ngrams, count_sentences, ngram_totals
from mt_torch.metrics.settings import TokenizerName
from mt_torch.metrics.tokenization import TERCOM_ASIAN, Tokenization, choose_tokenizer, script_of
from mt_torch.settings import require_choice
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text

MAX_TER_WORDS = 500  # per line; far beyond it, the limits on TER's search decide the score
_MAX_TER_CHARACTERS = 5000
_PSEUDO_COUNT = 0.1  # Keeps an order without matches from ending all gradients.
_LENGTH_NOISE = 0.005  # Rounds off the corner of the brevity penalty.


class Metric(ABC):
    """A metric with its references: R sets of raw lines for S sentences."""

    name: str
    width: int  # K, the statistics of one hypothesis
    sign = 1  # -1 where a lower score is better

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        tokenizer: str = "auto",
        lowercase: bool = False,
        device: Device = CPU,
    ) -> None:
        require_choice("tokenizer", tokenizer, TokenizerName)
        self.sentence_count = count_sentences(references)
        self.tokenization = Tokenization(self._tokenizer(tokenizer, references), lowercase)
        self.text = self.tokenization.of_lines(line for s in references for line in s).to(device)
        self.lengths = self.text.ids.lengths.view(len(references), -1).T  # [S, R]
        self.is_present = self.lengths > 0  # [S, R]
        self.is_present[:, 0] |= ~self.is_present.any(1)

    def statistics(self, hypotheses: Text | Sequence[str], offsets: Tensor | None = None) -> Tensor:
        """[H, K] for raw hypotheses: one per sentence, or as `offsets` [S + 1] groups them.

        They are int32 for the metrics that can be tuned for, and otherwise float64.
        """
        if isinstance(hypotheses, Text):
            text = self.tokenization.of_text(hypotheses.to(self.text.device))
        else:
            text = self.tokenization.of_lines(hypotheses).to(self.text.device)
        offsets = torch.arange(len(text) + 1, device=text.device) if offsets is None else offsets
        if len(offsets) - 1 != self.sentence_count:
            raise InputError(
                f"there are translations of {len(offsets) - 1:,} sentences "
                f"but references for {self.sentence_count:,}"
            )
        owners = Ragged(text.ids.lengths, offsets).row_ids()
        return self._count(text, offsets, owners)

    def corpus_score(self, lines: Sequence[str]) -> float:
        return float(self.score(self.statistics(lines).sum(0)))

    @abstractmethod
    def score(self, totals: Tensor) -> Tensor:
        """Float64 [...] for summed statistics [..., K]."""

    def gain(self, totals: Tensor, length_margin: float = 0.0) -> Tensor:
        """What tuning raises. For BLEU the references count as longer by `length_margin`."""
        return self.sign * self.score(totals)

    def smooth_gain(self, totals: Tensor, length_margin: float = 0.0) -> Tensor:
        """The same with useful gradients, for expected statistics."""
        return self.gain(totals + _PSEUDO_COUNT)

    def describe(self, totals: Tensor) -> tuple[float, str]:
        """The score of summed statistics [K], and what else a report shows."""
        return float(self.score(totals)), ""

    @property
    def signature(self) -> str:
        """The settings, which two scores must share to be comparable."""
        counts = self.is_present.sum(1).unique().tolist()
        case = "lc" if self.tokenization.lowercase else "mixed"
        return f"nrefs:{counts[0] if len(counts) == 1 else 'var'}|case:{case}|{self._settings()}"

    @abstractmethod
    def _count(self, hypotheses: Text, offsets: Tensor, owners: Tensor) -> Tensor:
        """The statistics of tokenized hypotheses. `owners` [H] are their sentences."""

    def _settings(self) -> str:
        return f"tok:{self.tokenization.name}"

    def _tokenizer(self, name: str, references: Sequence[Sequence[str]]) -> str:
        return choose_tokenizer(name, references)

    def _reference_sets(self) -> list[Text]:
        size = self.sentence_count
        return [self.text.slice(first, first + size) for first in range(0, len(self.text), size)]

    def _mean_lengths(self) -> Tensor:
        return self.lengths.sum(1).double() / self.is_present.sum(1)


class Bleu(Metric):
    """The length, the closest reference's length, and four orders' matches and then totals."""

    name, width = "BLEU", 10
    LENGTH, REFERENCE_LENGTH, MATCHES, TOTALS = 0, 1, slice(2, 6), slice(6, 10)

    def score(self, totals: Tensor) -> Tensor:
        return self.gain(totals)

    def gain(self, totals: Tensor, length_margin: float = 0.0) -> Tensor:
        totals = totals.double()
        matches, counts = totals[..., self.MATCHES], totals[..., self.TOTALS]
        # The k-th order without any match counts as 1 / 2^k of a match, as in mteval.
        unmatched = matches == 0
        smoothed = torch.where(unmatched, 0.5 ** unmatched.cumsum(-1), matches)
        brevity = (-self._shortfall(totals, length_margin)).clamp(max=0)
        score = 100 * ((smoothed / counts).log().mean(-1) + brevity).exp()
        return score.masked_fill(unmatched[..., 0] | (counts[..., -1] == 0), 0)

    def smooth_gain(self, totals: Tensor, length_margin: float = 0.0) -> Tensor:
        totals = totals + _PSEUDO_COUNT
        precision = (totals[..., self.MATCHES] / totals[..., self.TOTALS]).log().mean(-1)
        shortfall = softplus(self._shortfall(totals, length_margin), 1 / _LENGTH_NOISE)
        return 100 * (precision - shortfall).exp()

    def describe(self, totals: Tensor) -> tuple[float, str]:
        row = totals.long().tolist()
        found = sacrebleu.BLEU.compute_bleu(
            row[self.MATCHES], row[self.TOTALS], row[0], row[1], "exp"
        )
        return found.score, found.format().split(" ", 3)[3]

    def _shortfall(self, totals: Tensor, margin: float) -> Tensor:
        return (1 + margin) * totals[..., self.REFERENCE_LENGTH] / totals[..., self.LENGTH] - 1

    @cached_property
    def _index(self) -> References:
        return References.build(self.text, self.sentence_count, 4)

    def _count(self, hypotheses: Text, offsets: Tensor, owners: Tensor) -> Tensor:
        lengths, choices = hypotheses.ids.lengths[:, None], self.lengths[owners]
        distances = 2 * (choices - lengths).abs() + (choices > lengths)  # The shorter wins a tie.
        closest = distances.masked_fill(~self.is_present[owners], 1 << 62).argmin(1, keepdim=True)
        matches, totals = self._index.match(hypotheses, offsets), ngram_totals(lengths[:, 0], 4)
        columns = lengths, choices.gather(1, closest), matches, totals
        return torch.cat([column.int() for column in columns], 1)

    def _settings(self) -> str:
        tokenizer = sacrebleu.BLEU(tokenize=self.tokenization.name).tokenizer_signature
        return f"eff:no|tok:{tokenizer}|smooth:exp|version:{sacrebleu.__version__}"


class ChrF(Metric):
    """For six orders of characters, the hypothesis' totals, the best reference's, and matches."""

    name, width = "chrF", 18
    _ORDER, _RECALL_WEIGHT = 6, 4

    def score(self, totals: Tensor) -> Tensor:
        ours, theirs, matches = totals.double().split(self._ORDER, -1)
        orders = ((ours > 0) & (theirs > 0)).sum(-1).clamp(min=1)
        # Python's order of adding, since equal scores decide which reference counts.
        precision, recall = (
            reduce(torch.add, (matches / side.masked_fill(side == 0, 1)).unbind(-1)) / orders
            for side in (ours, theirs)
        )
        weighted = (self._RECALL_WEIGHT * precision + recall).clamp(min=1e-300)
        return 100 * ((1 + self._RECALL_WEIGHT) * precision * recall / weighted)

    @cached_property
    def _indices(self) -> list[References]:
        return [References.build(text, len(text), self._ORDER) for text in self._reference_sets()]

    def _count(self, hypotheses: Text, offsets: Tensor, owners: Tensor) -> Tensor:
        ours, rows = ngram_totals(hypotheses.ids.lengths, self._ORDER), []
        for index in self._indices:
            theirs = ngram_totals(index.text.ids.lengths[owners], self._ORDER)
            columns = ours * (theirs > 0), theirs, index.match(hypotheses, offsets)
            rows.append(torch.cat([column.int() for column in columns], 1))
        choices = torch.stack(rows, 1)
        return _best(choices, self.score(choices), self.is_present[owners])

    def _tokenizer(self, name: str, references: Sequence[Sequence[str]]) -> str:
        return "char"

    def _settings(self) -> str:
        return f"eff:yes|nc:6|nw:0|space:no|version:{sacrebleu.__version__}"


class Wer(Metric):
    """The word edits that lead to the nearest reference, and its length."""

    name, width, sign = "WER", 2, -1

    def score(self, totals: Tensor) -> Tensor:
        edits, length = totals.double().unbind(-1)
        return 100 * torch.where(length > 0, edits / length, edits.sign())

    def _count(self, hypotheses: Text, offsets: Tensor, owners: Tensor) -> Tensor:
        words = hypotheses.ids_in(self.text.vocabulary)
        edits = torch.stack([count_edits(words, s.ids, owners) for s in self._reference_sets()], 1)
        choices = torch.stack([edits, self.lengths[owners].int()], 2)
        return _best(choices, -edits.double(), self.is_present[owners])

    def _tokenizer(self, name: str, references: Sequence[Sequence[str]]) -> str:
        chosen = choose_tokenizer(name, references)
        return "none" if name == "auto" and chosen == "13a" else chosen


class Ter(Wer):
    """The fewest edits and shifts that lead to a reference, and the references' mean length."""

    name = "TER"

    def _count(self, hypotheses: Text, offsets: Tensor, owners: Tensor) -> Tensor:
        unit, limit = "words", MAX_TER_WORDS
        if self.tokenization.name != "none":
            unit, limit = "characters", _MAX_TER_CHARACTERS
        if (longest := int(max(hypotheses.ids.lengths.max(), self.lengths.max()))) > limit:
            cause = f"a line has {longest:,} {unit} and TER takes at most {limit:,}"
            raise InputError(f"{cause}; leave TER out by naming other metrics")
        words = hypotheses.ids_in(self.text.vocabulary)
        edits = [
            count_shifts_and_edits(words, s.ids.select(owners)) for s in self._reference_sets()
        ]
        fewest = torch.stack(edits, 1).double().masked_fill(~self.is_present[owners], math.inf)
        return torch.stack([fewest.amin(1), self._mean_lengths()[owners]], 1)

    def _tokenizer(self, name: str, references: Sequence[Sequence[str]]) -> str:
        script = "spaced" if name in ("none", "13a", "intl") else script_of(references)
        return {"spaced": "none", "unspaced": "char"}.get(script, TERCOM_ASIAN)

    def _settings(self) -> str:
        tokenizer = "char" if self.tokenization.name == "char" else "tercom"
        asian = "yes" if self.tokenization.name == TERCOM_ASIAN else "no"
        version = sacrebleu.__version__
        return f"tok:{tokenizer}|norm:{asian}|punct:yes|asian:{asian}|version:{version}"


class Nist(Metric):
    """Five orders' matched information and then totals, and the references' mean length."""

    name, width = "NIST", 11
    _ORDER = 5
    _BREVITY = math.log(0.5) / math.log(1.5) ** 2  # Two thirds of the length halves the score.

    def score(self, totals: Tensor) -> Tensor:
        information, counts, length = totals.split(self._ORDER, -1)
        ratio = (counts[..., 0] / length[..., 0]).nan_to_num(1).clamp(max=1)
        brevity = (self._BREVITY * ratio.log() ** 2).exp()
        return (information / counts.clamp(min=1)).sum(-1) * brevity

    @cached_property
    def _index(self) -> References:
        return References.build(self.text, self.sentence_count, self._ORDER)

    @cached_property
    def _information(self) -> Tensor:
        """Bits in each n-gram's last word given its prefix, counted over all references: [G]."""
        words, size = self.text.ids, self._index.trie.vocabulary_size
        corpus = collect_ngrams(words, words.offsets.new_zeros(words.row_count), size, self._ORDER)
        counts = corpus.ids.bincount(minlength=len(corpus.keys)).double()
        prefixes = corpus.keys.div(size, rounding_mode="floor")
        # The script takes the prefix "0" for no prefix, and published scores include that.
        zero = int(self.text.vocabulary.find(["0"]))
        is_bare = (prefixes < 0) | (corpus.keys[prefixes] == zero - size)
        bits = (counts[prefixes].masked_fill(is_bare, len(words.values)) / counts).log2()
        information = bits.new_empty(len(self._index.ngrams.keys))
        return information.index_put_((self._index.ngrams.ids,), bits[corpus.ids])

    def _count(self, hypotheses: Text, offsets: Tensor, owners: Tensor) -> Tensor:
        information = self._index.match(hypotheses, offsets, self._information)
        totals = ngram_totals(hypotheses.ids.lengths, self._ORDER)
        return torch.column_stack([information, totals, self._mean_lengths()[owners]])

    def _settings(self) -> str:
        return f"{super()._settings()}|as:mteval-v13a"


class BleuAndChrF(Bleu):
    """The mean of both, so that tuning gains on neither at the other's cost."""

    name, width = "BLEU+chrF", Bleu.width + ChrF.width

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        tokenizer: str = "auto",
        lowercase: bool = False,
        device: Device = CPU,
    ) -> None:
        super().__init__(references, tokenizer, lowercase, device)
        self.chrf = ChrF(references, tokenizer, lowercase, device)

    def statistics(self, hypotheses: Text | Sequence[str], offsets: Tensor | None = None) -> Tensor:
        parts = super().statistics(hypotheses, offsets), self.chrf.statistics(hypotheses, offsets)
        return torch.cat(parts, 1)

    def gain(self, totals: Tensor, length_margin: float = 0.0) -> Tensor:
        return (super().gain(totals, length_margin) + self.chrf.gain(totals[..., Bleu.width :])) / 2

    def smooth_gain(self, totals: Tensor, length_margin: float = 0.0) -> Tensor:
        chrf = self.chrf.smooth_gain(totals[..., Bleu.width :])
        return (super().smooth_gain(totals, length_margin) + chrf) / 2

    def describe(self, totals: Tensor) -> tuple[float, str]:
        return Metric.describe(self, totals)


_KINDS = {kind.name.lower(): kind for kind in (Bleu, ChrF, Wer, Ter, Nist, BleuAndChrF)}


def make_metric(
    name: str,
    references: Sequence[Sequence[str]],
    tokenizer: str = "auto",
    lowercase: bool = False,
    device: Device = CPU,
) -> Metric:
    """`references` has one list of lines per set. The tokenizer "none" is for tokenized text."""
    require_choice("metric", name, _KINDS)
    return _KINDS[name](references, tokenizer, lowercase, device)


def _best(choices: Tensor, merits: Tensor, is_present: Tensor) -> Tensor:
    """Of each hypothesis' statistics against each reference [H, R, K], the first best: [H, K]."""
    best = merits.masked_fill(~is_present, -math.inf).argmax(1)
    return choices[torch.arange(len(best), device=best.device), best]
