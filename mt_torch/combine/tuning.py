"""Tunes the weights of n-gram expansion, and then those of the voters."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from mt_torch.combine.combiner import (
    VOTES,
    Combiner,
    Output,
    as_lists,
    count_votes,
    prepare,
    scored_candidates,
)
from mt_torch.combine.expansion import Expansion, starting_weights
from mt_torch.combine.settings import DEFAULT_COMBINATION, CombinationSettings
from mt_torch.errors import InputError
from mt_torch.jobs.progress import progress
from mt_torch.metrics.matching import count_sentences
from mt_torch.nbest.features import Layout, Weights, named_weights, weight_vector
from mt_torch.nbest.lists import NBest
from mt_torch.rescore.rescorer import Rescorer
from mt_torch.tune.comparison import AS_GIVEN, Comparison
from mt_torch.tune.expected_bleu import maximize_expected_bleu
from mt_torch.tune.pool import Pool
from mt_torch.tune.reranking import rerank
from mt_torch.tune.settings import DEFAULT_RERANKING, RerankingSettings

_SEARCHES = 2
_EXPANSION_VOTE = 1.5  # at the start: two systems that agree overrule it
_VOTING = RerankingSettings(regularization=1.0)  # So few weights need little of it.


class CombinationResult(NamedTuple):
    """With BLEU on the dev set."""

    combiner: Combiner
    system_bleus: list[float]
    expansion_bleu: float
    bleu: float


def tune_combiner(
    outputs: Sequence[Output],
    references: Sequence[Sequence[str]],
    models: Rescorer | None = None,
    sources: Sequence[str] | None = None,
    settings: CombinationSettings = DEFAULT_COMBINATION,
    comparison: Comparison = AS_GIVEN,
) -> CombinationResult:
    """`references` has one list of lines per set. With `models`, any of the text may be raw."""
    systems, expansion = prepare(outputs, settings, models, sources)
    if (sentences := count_sentences(references)) != len(systems[0]):
        raise InputError(f"there are {len(systems[0]):,} lists but {sentences:,} references")
    if models is not None and sources is not None:
        references = [models.encode(sources, as_lists(lines))[1].best() for lines in references]
    comparison.warn_of_mismatch(systems[0].best(), references)

    weights = _tune_expansion(expansion, references, comparison)
    candidates = scored_candidates(expansion, weights, models)
    rescoring = None
    if models is not None:
        rescoring = _fit(comparison.pool(candidates, references), candidates.layout, True)
    voters = [rerank(candidates, rescoring or weights), *systems]
    ballots = count_votes(voters)
    prior = torch.ones(len(voters), dtype=torch.float64, device=ballots.device)
    prior[0] = _EXPANSION_VOTE
    votes = maximize_expected_bleu(comparison.pool(ballots, references), prior, _VOTING)
    combiner = Combiner(weights, rescoring, votes.tolist(), settings)

    def bleu(nbest: NBest) -> float:
        return comparison.bleu(nbest.best(), references)

    voted = rerank(ballots, {VOTES: combiner.votes})
    return CombinationResult(combiner, list(map(bleu, systems)), bleu(voters[0]), bleu(voted))


def _tune_expansion(
    expansion: Expansion, references: Sequence[Sequence[str]], comparison: Comparison
) -> Weights:
    """The second search adds to the pool the sentences that the first weights overrate."""
    has_models = expansion.models is not None
    weights, pool = starting_weights(has_models), None
    with progress("Tuning the expansion", _SEARCHES) as advance:
        for _ in range(_SEARCHES):
            found = comparison.pool(expansion.candidates(weights), references)
            pool = found if pool is None else pool.merge(found)
            weights = _fit(pool, expansion.layout, has_models)
            advance(1)
    return weights


def _fit(pool: Pool, layout: Layout, has_models: bool) -> Weights:
    """Weights near the starting ones, which also serve where the dev set offers no choice."""
    start = {name: [0.0] * count for name, count in layout.items()} | starting_weights(has_models)
    prior = weight_vector(start, layout, pool.offsets.device)
    vector = maximize_expected_bleu(pool, prior, DEFAULT_RERANKING)
    return named_weights(vector, layout) if vector.any() else start
