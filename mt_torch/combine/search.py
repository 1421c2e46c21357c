"""A beam search that chains the lists' n-grams into new sentences, one word per step."""

import torch
from torch import Tensor

from mt_torch.combine.prefixes import PrefixScorer
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.ragged import Ragged, enclose, offsets_of
from mt_torch.tensors.sorting import best_of_each

_EXTRA_WORDS = 2  # by which a new sentence may outgrow the longest of its lists


def search_sentences(
    scorer: PrefixScorer, nbest: NBest, weights: Tensor, beam: int, overlap: int
) -> tuple[Ragged, Tensor]:
    """Up to `beam` strings per sentence, best first under `weights` [F], and their offsets.

    A word may follow only if some hypothesis has it after the same `overlap` tokens.
    """
    graph = scorer.graph
    limits = torch.zeros_like(nbest.sizes).scatter_reduce_(
        0, nbest.sentence_ids(), nbest.hypotheses.ids.lengths + _EXTRA_WORDS, "amax"
    )
    prefixes = scorer.start(nbest.sizes.nonzero().squeeze(1))
    finished = []
    for length in range(int(limits.max()) + 1):
        parents, words = graph.successors(prefixes.ngrams[:, min(length, overlap - 1), -1])
        prefixes = scorer.extend(prefixes.select(parents), words)
        scores = (prefixes.features * weights.float()).sum(1)
        ends = words == graph.end_word
        spelled = graph.keys[prefixes.ngrams[ends, 0, 1:-1]] % graph.size
        rows = Ragged(spelled.flatten().int(), offsets_of(words.new_full((len(spelled),), length)))
        finished.append((rows, prefixes.sentences[ends], scores[ends]))
        going = (~ends & (limits[prefixes.sentences] > length)).nonzero().squeeze(1)
        kept = best_of_each(prefixes.sentences[going], scores[going], beam)
        prefixes = prefixes.select(going[kept])
    strings, owners, totals = zip(*finished, strict=True)
    sentences = torch.cat(owners)
    best = best_of_each(sentences, torch.cat(totals), beam)
    offsets = offsets_of(sentences[best].bincount(minlength=len(nbest)))
    return Ragged.concatenate(strings).select(best), offsets


def score_sentences(scorer: PrefixScorer, nbest: NBest) -> Tensor:
    """The features [H, F] that the search would give hypotheses made of the graph's words."""
    words = enclose(nbest.hypotheses.ids, scorer.graph.start_word, scorer.graph.end_word)
    prefixes = scorer.start(nbest.sentence_ids())
    features = torch.empty_like(prefixes.features)
    rows, cursors = torch.arange(len(features), device=nbest.device), words.offsets[:-1]
    while len(rows):
        cursors = cursors + 1
        following = words.values[cursors].long()
        prefixes = scorer.extend(prefixes, following)
        features[rows] = prefixes.features
        going = (following != scorer.graph.end_word).nonzero().squeeze(1)
        prefixes, rows, cursors = prefixes.select(going), rows[going], cursors[going]
    return features
