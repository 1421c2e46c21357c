"""The Chinese recipe's steps on n-best lists: rescoring and system combination."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from mt_torch.combine.candidates import drop_unknown
from mt_torch.combine.combiner import Combiner
from mt_torch.combine.settings import CombinationSettings
from mt_torch.combine.tuning import tune_combiner
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.run import Run
from mt_torch.experiment.systems import Output
from mt_torch.jobs.steps import Steps, step, value_step
from mt_torch.lm.model import NGramModel
from mt_torch.nbest.lists import NBest
from mt_torch.rescore.rescorer import Rescorer
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.system.build import Blueprint
from mt_torch.tune.reranking import read_weights, rerank, tune_reranker, write_weights
from mt_torch.tune.settings import TOKEN_BLEU, RerankingSettings

LISTS, EXPANSION, VOTE = "lists.nbest.gz", "expansion.nbest.gz", "vote.nbest.gz"
MODELS, _WEIGHTS = "models", "weights.json"
_EXPANSION_FEATURES = ("WordLM", "IBM1", "InverseIBM1")


@dataclass(frozen=True)
class DecodedLists:
    """N-best lists for a test set, in the tokens of `system`."""

    name: str = field(compare=False)
    file: Path
    corpus: ParallelCorpus
    system: Blueprint

    def load(self, device: torch.device) -> NBest:
        return NBest.read(self.file, len(self.corpus)).to(device)

    def references(self, device: torch.device) -> list[list[str]]:
        _, target = self.system.pipelines(device)
        return list(map(target.encode, self.corpus.references))


@dataclass(frozen=True)
class ListScorer:
    """Rescoring models, and the features to take from them."""

    folder: Path
    features: tuple[str, ...]

    def load(self, device: torch.device) -> Rescorer:
        return Rescorer.load(self.folder, device, [*self.features, *_EXPANSION_FEATURES])

    def score(self, lists: DecodedLists, device: torch.device) -> NBest:
        return self.load(device).score(lists.corpus.source, lists.load(device), self.features)


@step("n-best lists")
def decode(steps: Steps, folder: Path, system: Blueprint, lines: list[str], size: int) -> None:
    system.load(steps.device).nbest(lines, size, alignment=True).write(folder / LISTS)


@step("rescoring models")
def train_rescoring(
    steps: Steps, folder: Path, corpus: ParallelCorpus, settings: RescorerSettings
) -> None:
    Rescorer.fit(corpus, settings, device=steps.device).save(folder / MODELS)


@step("rescoring weights")
def tune_rescoring(
    steps: Steps, folder: Path, dev: DecodedLists, scorer: ListScorer, settings: RerankingSettings
) -> None:
    lists, references = scorer.score(dev, steps.device), dev.references(steps.device)
    result = tune_reranker(lists, references, settings, TOKEN_BLEU)
    write_weights(folder / _WEIGHTS, result.weights)


@step("rescored lists")
def rescore(
    steps: Steps, folder: Path, lists: DecodedLists, scorer: ListScorer, tuned: Path
) -> None:
    """The lists in their new order, with their new totals."""
    weights = read_weights(tuned / _WEIGHTS)
    _write_totals(rerank(scorer.score(lists, steps.device), weights), folder / LISTS)


@step("combination weights")
def tune_combination(
    steps: Steps,
    folder: Path,
    dev: Sequence[DecodedLists],
    scorer: ListScorer,
    settings: CombinationSettings,
) -> None:
    lists, references = [each.load(steps.device) for each in dev], dev[0].references(steps.device)
    rescorer, sources = scorer.load(steps.device), dev[0].corpus.source
    result = tune_combiner(lists, references, rescorer, sources, settings, TOKEN_BLEU)
    result.combiner.save(folder / _WEIGHTS)


@step("combination")
def combine(
    steps: Steps, folder: Path, systems: Sequence[DecodedLists], scorer: ListScorer, tuned: Path
) -> None:
    """The lists of n-gram expansion, and those of the vote among it and the systems."""
    lists, rescorer = [each.load(steps.device) for each in systems], scorer.load(steps.device)
    combiner = Combiner.load(tuned / _WEIGHTS, steps.device)
    combined = combiner.combine(lists, rescorer, systems[0].corpus.source)
    for file, nbest in zip((EXPANSION, VOTE), combined, strict=True):
        _write_totals(nbest, folder / file)


def finish(run: Run, lists: DecodedLists, remove_unknown: bool = False) -> Output:
    """The first of each list, recased and detokenized, and perhaps without the copied words."""
    name = lists.name + ", without unknown words" * remove_unknown
    run.save_translation(name, lines := _finish(run, lists, remove_unknown))
    return Output(name, lines, lists.corpus)


@value_step("recased text")
def _finish(steps: Steps, lists: DecodedLists, remove_unknown: bool) -> list[str]:
    nbest, (_, target) = lists.load(steps.device), lists.system.pipelines(steps.device)
    if remove_unknown:
        known = NGramModel.load(lists.system.language_models[0], steps.device).vocabulary
        nbest = drop_unknown(nbest, known)
    return target.decode(nbest.best(), lists.corpus.source)


def _write_totals(nbest: NBest, path: Path) -> None:
    """Later steps need only the order and the totals, and the features are most of a file."""
    replace(nbest, features=nbest.features[:, :0], layout={}, alignment=None).write(path)
