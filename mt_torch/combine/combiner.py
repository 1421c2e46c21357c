"""System combination: n-gram expansion, a choice among the sentences, and then a vote."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from mt_torch.combine.candidates import VOTES, CandidateLists, Output, as_lists, count_votes
from mt_torch.combine.expansion import Expansion, starting_weights
from mt_torch.combine.settings import CombinationSettings
from mt_torch.corpus.arguments import TextLike, as_references
from mt_torch.corpus.json_files import read_json
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.progress import progress
from mt_torch.jobs.writing import is_stream
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.nbest.features import Layout, Weights, named_weights, weight_vector
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.pooling import GAP, LISTED, list_gaps
from mt_torch.rescore.rescorer import Rescorer
from mt_torch.tune.expected_bleu import maximize_expected_bleu, typical_gap
from mt_torch.tune.pool import HypothesisPool
from mt_torch.tune.reranking import checked_weights, fit_safely, metric_for, rerank, write_weights
from mt_torch.tune.settings import DEFAULT_RERANKING, Objective, RerankingSettings

_SEARCHES = 2
_EXPANSION_VOTE = 1.5  # at the start: two systems that agree overrule it
_HEAD_START = 6.0  # the log-odds of a system's hypotheses over others, where it is the start
_VOTING = RerankingSettings(regularization=1.0)  # So few weights need little of it.


class Combined(NamedTuple):
    expansion: NBest  # the given and the new sentences, best first
    votes: NBest  # the voters' choices, the winner first

    def best(self) -> list[str]:
        return self.votes.best()


@dataclass(frozen=True)
class Combiner:
    """Combines the translations of a number of systems, in a fixed order."""

    expansion: Weights  # They guide the search.
    rescoring: Weights | None  # They choose among what it finds.
    votes: list[float]  # the expansion's, and then each system's
    settings: CombinationSettings
    needs_models: bool = False
    device: torch.device = CPU

    @staticmethod
    def fit(
        outputs: Iterable[Output],
        references: TextLike | Sequence[TextLike],
        models: Rescorer | None = None,
        sources: TextLike | None = None,
        *,
        device: Device = "auto",
        **settings: Any,
    ) -> "Combiner":
        """Tune on each system's lists or lines for a dev set. `settings` are `combine tune`'s."""
        scoring = {name: settings.pop(name) for name in asdict(Objective()) if name in settings}
        own, chosen = CombinationSettings.of(**settings), choose_device(device)
        candidates = CandidateLists.build(outputs, own, models, sources, chosen)
        return fit_combiner(candidates, as_references(references), Objective.of(**scoring))[0]

    @staticmethod
    def load(path: StrPath, device: Device = "auto") -> "Combiner":
        """Read what `save` or `combine tune` wrote."""
        content = read_json(path)
        try:
            settings = CombinationSettings.of(**content["settings"])
            expansion = checked_weights(content["expansion"])
            rescoring = content["rescoring"] and checked_weights(content["rescoring"])
            votes = checked_weights({VOTES: content["votes"]})[VOTES]
            needs_models = bool(content.get("needs_models", rescoring))
            start = starting_weights(needs_models and "LM" in expansion)
            weight_vector(expansion, {name: len(row) for name, row in start.items()})
        except InputError as error:
            raise InputError(str(error), path) from None
        except (KeyError, TypeError, AttributeError):
            raise InputError("is not a file that `combine tune` wrote", path) from None
        chosen = choose_device(device)
        return Combiner(expansion, rescoring or None, votes, settings, needs_models, chosen)

    def save(self, path: StrPath, overwrite: bool = True) -> None:
        """Write JSON. `overwrite` replaces a combiner, but never another kind of file."""
        refuse_replacing(path, overwrite)
        write_weights(path, {name: v for name, v in asdict(self).items() if name != "device"})

    @property
    def in_tokens(self) -> bool:
        """Whether it was tuned on lists in the models' tokens, and so makes sentences in those."""
        return "LM" in self.expansion

    def to(self, device: Device) -> "Combiner":
        """The same weights for another device. Rescoring models bring their own."""
        return replace(self, device=choose_device(device))

    def combine(
        self,
        outputs: Iterable[Output],
        models: Rescorer | None = None,
        sources: TextLike | None = None,
    ) -> Combined:
        """A chosen hypothesis comes back as its system gave it."""
        outputs = list(outputs)
        if len(outputs) != len(self.votes) - 1:
            tuned = len(self.votes) - 1
            raise InputError(f"the weights are for {tuned} systems, but there are {len(outputs)}")
        if self.needs_models != (models is not None):
            state = "with" if self.needs_models else "without"
            raise InputError(f"the weights were tuned {state} rescoring models, so use them so too")
        device, in_tokens = self.device if models is None else models.device, self.in_tokens
        candidates = CandidateLists.build(
            outputs, self.settings, models, sources, device, in_tokens
        )
        weights = self.rescoring or self.expansion
        expanded = rerank(candidates.scored(self.expansion, weights), weights)
        ballots = count_votes([expanded, *candidates.systems])
        return Combined(expanded, rerank(ballots, {VOTES: self.votes}))


def refuse_replacing(path: StrPath, overwrite: bool) -> None:
    if Path(path).is_file() and Path(path).stat().st_size and not is_stream(path):
        if not overwrite:
            raise InputError("already exists; choose another name or remove it", path)
        try:
            Combiner.load(path, CPU)
        except InputError:
            raise InputError("exists and is no combiner; choose another name", path) from None


def fit_combiner(
    candidates: CandidateLists,
    references: list[list[str]],
    objective: Objective,
    finish: Callable[[NBest], NBest] | None = None,
) -> tuple[Combiner, Combined]:
    """The combiner, and what it makes of the dev set. `finish` makes ordinary text of tokens."""
    expansion, models = candidates.expansion, candidates.models
    if models is not None and candidates.in_tokens:
        references, objective = in_tokens(references, models), objective.updated(tokenize=False)
        finish = None
    form = finish or (lambda nbest: nbest)
    metric = metric_for(objective, references, *(form(s.top(1)) for s in candidates.systems))

    def pool_of(nbest: NBest) -> HypothesisPool:
        return HypothesisPool.from_nbest(form(nbest), metric)

    weights = _tune_expansion(expansion, pool_of)
    scored = candidates.scored(weights)
    if candidates.in_tokens:
        rescoring = _fit(pool_of(scored), scored.layout, starting_weights(True))
    else:
        rescoring = _fit_to_text(pool_of(scored), scored.layout, candidates.systems)
    expanded = rerank(scored, rescoring)
    ballots = count_votes([expanded, *candidates.systems])
    prior = ballots.scores.new_ones(ballots.layout[VOTES])
    prior[0] = _EXPANSION_VOTE
    votes = maximize_expected_bleu(pool_of(ballots), prior, _VOTING).tolist()
    combiner = Combiner(
        weights, rescoring, votes, expansion.settings, models is not None, scored.device
    )
    return combiner, Combined(expanded, rerank(ballots, {VOTES: votes}))


def in_tokens(references: list[list[str]], models: Rescorer) -> list[list[str]]:
    return [models.encode([""] * len(lines), as_lists(lines))[1].best() for lines in references]


def _tune_expansion(expansion: Expansion, pool_of: Callable[[NBest], HypothesisPool]) -> Weights:
    """The second search adds to the pool the sentences that the first weights overrate."""
    start = starting_weights(expansion.models is not None)
    weights, pool, searches = start, None, _SEARCHES * expansion.settings.expand
    with progress("Tuning the expansion", searches) as advance:
        for _ in range(searches):
            found = pool_of(expansion.candidates(weights))
            pool = found if pool is None else pool.merge(found)
            weights = _fit(pool, expansion.layout, start)
            advance(1)
    return weights


def _fit_to_text(pool: HypothesisPool, layout: Layout, systems: list[NBest]) -> Weights:
    """Start from the consensus or from one system's own ranking, whichever does best."""
    consensus = _vector(starting_weights(False), layout, pool)
    starts = [consensus / typical_gap(pool.features.double() @ consensus, pool.offsets)]
    for system, row in zip(systems, torch.eye(len(systems), device=CPU), strict=True):
        gap = typical_gap(list_gaps(system), system.offsets)
        alone = {LISTED: (row * _HEAD_START).tolist(), GAP: (row / gap).tolist()}
        starts.append(_vector(alone, layout, pool))
    prior = max(starts, key=lambda start: pool.metric.sign * pool.score(start))
    return named_weights(fit_safely(pool, prior), layout)


def _fit(pool: HypothesisPool, layout: Layout, start: Weights) -> Weights:
    """Weights near the starting ones, which also serve where the dev set offers no choice."""
    prior = _vector(start, layout, pool)
    vector = maximize_expected_bleu(pool, prior, DEFAULT_RERANKING)
    return named_weights(vector if vector.any() else prior, layout)


def _vector(weights: Weights, layout: Layout, pool: HypothesisPool) -> torch.Tensor:
    zeros = {name: [0.0] * count for name, count in layout.items()}
    return weight_vector(zeros | weights, layout, pool.offsets.device)
