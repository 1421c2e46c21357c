"""Tunes a combination, and scores each of its stages on the dev set."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mt_torch.combine.candidates import CandidateLists, Output, as_lists
from mt_torch.combine.combiner import Combiner, fit_combiner, in_tokens
from mt_torch.combine.settings import DEFAULT_COMBINATION, CombinationSettings
from mt_torch.corpus.arguments import TextLike, as_references
from mt_torch.kernels.devices import CPU
from mt_torch.nbest.lists import NBest
from mt_torch.rescore.rescorer import Rescorer
from mt_torch.tune.reranking import Scores, scores_of
from mt_torch.tune.settings import DEFAULT_OBJECTIVE, Objective


class CombinationResult(NamedTuple):
    combiner: Combiner
    systems: list[Scores]
    expansion: Scores
    vote: Scores
    in_tokens: bool  # whether these compare the models' tokens, and not ordinary text


def tune_combiner(
    outputs: Iterable[Output],
    references: TextLike | Sequence[TextLike],
    models: Rescorer | None = None,
    sources: TextLike | None = None,
    settings: CombinationSettings = DEFAULT_COMBINATION,
    objective: Objective = DEFAULT_OBJECTIVE,
    finish: Callable[[NBest], NBest] | None = None,
) -> CombinationResult:
    """`Combiner.fit` with a report. It runs on the device of the models or of the first lists.

    `finish` turns lists in tokens into the ordinary text that is to be scored.
    """
    systems, sets = list(map(as_lists, outputs)), as_references(references)
    device = models.device if models is not None else systems[0].device if systems else CPU
    candidates = CandidateLists.build(systems, settings, models, sources, device)
    combiner, combined = fit_combiner(candidates, sets, objective, finish)
    stages = [nbest.top(1) for nbest in (*candidates.systems, *combined)]
    if finish is not None:
        stages = list(map(finish, stages))
    elif models is not None and candidates.in_tokens:
        sets, objective = in_tokens(sets, models), objective.updated(tokenize=False)
    *given, expansion, vote = (scores_of(stage.best(), sets, objective) for stage in stages)
    return CombinationResult(combiner, given, expansion, vote, candidates.in_tokens and not finish)
