"""The NIST score as `mteval-v13a.pl` defines it: n-gram matches weighted by their information."""

import math

import torch
from torch import Tensor

from mt_torch.metrics.matching import References, collect_ngrams, ngram_totals
from mt_torch.tensors.text import Text

ORDER = 5
_BREVITY = math.log(0.5) / math.log(1.5) ** 2  # Two thirds of the length halves the score.


def nist_statistics(hypotheses: Text, references: References) -> Tensor:
    """Float64 [S, 11] for one hypothesis per sentence; `references` must be of order 5.

    The columns are the matched information and the n-gram count of each order, and the mean
    reference length.
    """
    offsets = torch.arange(len(hypotheses) + 1, device=hypotheses.device)
    information = references.match(hypotheses, offsets, _information(references))
    totals = ngram_totals(hypotheses.ids.lengths, ORDER)
    return torch.cat([information, totals, references.lengths.double().mean(1, keepdim=True)], 1)


def nist_score(statistics: Tensor) -> Tensor:
    """The score of summed statistics [..., 11]."""
    information, totals = statistics[..., :ORDER], statistics[..., ORDER:-1]
    ratio = (totals[..., 0] / statistics[..., -1]).nan_to_num(1).clamp(max=1)
    return (information / totals.clamp(min=1)).sum(-1) * (_BREVITY * ratio.log() ** 2).exp()


def _information(references: References) -> Tensor:
    """Bits in each n-gram's last word given its prefix, counted over all references: [G]."""
    words, size = references.text.ids, references.trie.vocabulary_size
    corpus = collect_ngrams(words, words.offsets.new_zeros(words.row_count), size, ORDER)
    counts = corpus.ids.bincount(minlength=len(corpus.keys)).double()
    prefixes = corpus.keys.div(size, rounding_mode="floor")
    # The script takes the prefix "0" for no prefix, and published scores include that.
    zero = int(references.text.vocabulary.find(["0"]))
    is_bare = (prefixes < 0) | (corpus.keys[prefixes] == zero - size)
    bits = (counts[prefixes].masked_fill(is_bare, len(words.values)) / counts).log2()
    information = bits.new_empty(len(references.ngrams.keys))
    return information.index_put_((references.ngrams.ids,), bits[corpus.ids])
