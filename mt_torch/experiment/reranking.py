"""Steps on n-best lists: rescoring and system combination. Importing this does not load torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mt_torch.combine.settings import CombinationSettings
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.systems import Output, Trained
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.tune.settings import TOKEN_BLEU, RerankingSettings

if TYPE_CHECKING:
    import torch

    from mt_torch.experiment.run import Run
    from mt_torch.nbest.lists import NBest
    from mt_torch.rescore.rescorer import Rescorer

_LISTS, _MODELS, _WEIGHTS = "lists.nbest.gz", "models", "weights.json"
_EXPANSION_FEATURES = ("WordLM", "IBM1", "InverseIBM1")


@dataclass(frozen=True)
class Lists:
    """N-best lists for a test set, in the tokens of `system`."""

    name: str = field(compare=False)
    file: Path
    corpus: ParallelCorpus
    system: Trained

    def load(self, device: torch.device) -> NBest:
        from mt_torch.nbest.lists import NBest

        return NBest.read(self.file, len(self.corpus)).to(device)

    def references(self, device: torch.device) -> list[list[str]]:
        target = self.system.load(device).target
        assert target is not None
        return list(map(target.encode, self.corpus.references))


@dataclass(frozen=True)
class Models:
    """Rescoring models, and the features to take from them."""

    folder: Path
    features: tuple[str, ...]

    def load(self, device: torch.device) -> Rescorer:
        from mt_torch.rescore.rescorer import Rescorer

        return Rescorer.load(self.folder, device, [*self.features, *_EXPANSION_FEATURES])

    def score(self, lists: Lists, device: torch.device) -> NBest:
        return self.load(device).score(lists.corpus.source, lists.load(device), self.features)


def decode_lists(run: Run, name: str, system: Trained, corpus: ParallelCorpus, size: int) -> Lists:
    def make(folder: Path) -> None:
        system.load(run.device).nbest(corpus.source, size, alignment=True).write(folder / _LISTS)

    folder = run.step(f"lists of {name}", (system, corpus.source, size), make)
    return Lists(name, folder / _LISTS, corpus, system)


def train_rescoring(
    run: Run, name: str, corpus: ParallelCorpus, settings: RescorerSettings, features: Sequence[str]
) -> Models:
    def make(folder: Path) -> None:
        from mt_torch.rescore.rescorer import Rescorer

        Rescorer.fit(corpus, settings, device=run.device).save(folder / _MODELS)

    folder = run.step(f"rescoring models, {name}", (corpus, settings), make)
    return Models(folder / _MODELS, tuple(features))


def tune_rescoring(run: Run, dev: Lists, models: Models, settings: RerankingSettings) -> Path:
    """A weights file, as `mt-torch rescore tune` writes one."""

    def make(folder: Path) -> None:
        from mt_torch.tune.reranking import tune_reranker, write_weights

        result = tune_reranker(
            models.score(dev, run.device), dev.references(run.device), settings, TOKEN_BLEU
        )
        write_weights(folder / _WEIGHTS, result.weights)

    return run.step(f"rescoring weights of {dev.name}", (dev, models, settings), make) / _WEIGHTS


def rescore(run: Run, name: str, lists: Lists, models: Models, weights: Path) -> Lists:
    """The lists in their new order, with their new totals."""

    def make(folder: Path) -> None:
        from mt_torch.tune.reranking import read_weights, rerank

        _write_totals(
            rerank(models.score(lists, run.device), read_weights(weights)), folder / _LISTS
        )

    folder = run.step(f"lists of {name}", (lists, models, weights), make)
    return replace(lists, name=name, file=folder / _LISTS)


def tune_combination(
    run: Run, dev: Sequence[Lists], models: Models, settings: CombinationSettings
) -> Path:
    """A weights file, as `mt-torch combine tune` writes one."""

    def make(folder: Path) -> None:
        from mt_torch.combine.tuning import tune_combiner

        lists, references = [each.load(run.device) for each in dev], dev[0].references(run.device)
        rescorer, sources = models.load(run.device), dev[0].corpus.source
        tune_combiner(lists, references, rescorer, sources, settings, TOKEN_BLEU).combiner.save(
            folder / _WEIGHTS
        )

    return run.step("combination weights", (dev, models, settings), make) / _WEIGHTS


def combine(
    run: Run, part: str, systems: Sequence[Lists], models: Models, weights: Path
) -> tuple[Lists, Lists]:
    """The lists of n-gram expansion, and those of the vote among it and the systems."""
    names = "expansion", "vote"

    def make(folder: Path) -> None:
        from mt_torch.combine.combiner import Combiner

        lists, rescorer = [each.load(run.device) for each in systems], models.load(run.device)
        combined = Combiner.load(weights).combine(lists, rescorer, systems[0].corpus.source)
        for name, nbest in zip(names, combined, strict=True):
            _write_totals(nbest, folder / f"{name}.nbest.gz")

    folder = run.step(f"combination, {part}", (systems, models, weights), make)
    expansion, vote = (
        replace(systems[0], name=f"{name}, {part}", file=folder / f"{name}.nbest.gz")
        for name in names
    )
    return expansion, vote


def finish(run: Run, lists: Lists, remove_unknown: bool = False) -> Output:
    """The first of each list, recased and detokenized, and perhaps without the copied words."""

    def make(folder: Path) -> None:
        from mt_torch.combine.candidates import drop_unknown

        translator, nbest = lists.system.load(run.device), lists.load(run.device)
        if remove_unknown:
            nbest = drop_unknown(nbest, translator.model.language_models["LM0"].vocabulary)
        write_lines(folder / "lines.txt", translator.finish(nbest.best(), lists.corpus.source))

    lines = read_lines(run.step("recased text", (lists, remove_unknown), make) / "lines.txt")
    name = lists.name + ", without unknown words" * remove_unknown
    run.publish_lines(name, lines)
    return Output(name, lines, lists.corpus)


def _write_totals(nbest: NBest, path: Path) -> None:
    """Later steps need only the order and the totals, and the features are most of a file."""
    replace(nbest, features=nbest.features[:, :0], layout={}, alignment=None).write(path)
