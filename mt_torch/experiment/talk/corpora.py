"""Corpora that are tokenized and aligned once, for all the models of their parts."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.run import Run
from mt_torch.experiment.talk.parts import TALKS, Part
from mt_torch.experiment.talk.settings import SelectionSettings
from mt_torch.jobs.resources import Resources
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.select.pool import Pool
from mt_torch.select.ranking import Ranking
from mt_torch.select.scoring import rank_pool
from mt_torch.select.settings import Method, RankingSettings
from mt_torch.system.background import Domains
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.stages import Stages
from mt_torch.tensors.text import Text

_SCORES, _KIND = "scores.safetensors", "ranking"


class Corpora:
    """Nothing is read or computed until a model is asked for."""

    def __init__(
        self,
        run: Run,
        corpora: Sequence[ParallelCorpus],
        training: TrainingSettings,
        selection: SelectionSettings,
        resources: Resources,
    ) -> None:
        self.run, self.corpora, self.resources = run, corpora, resources
        self.training, self.selection = training, selection

    @cached_property
    def stages(self) -> Stages:
        corpus, run = ParallelCorpus.concatenate(self.corpora), self.run
        return Stages(corpus, self.training, run.steps, run.device, self.resources)

    @cached_property
    def domains(self) -> Domains:
        return Domains(self.stages, self.corpora, None, torch.ones_like(self.stages.lengths.keep))

    def pipelines(self) -> tuple[TextPipeline, TextPipeline]:
        return self.domains.pipelines()

    def table(self, part: Part) -> str:
        """The name of the step that holds it."""
        return self.stages.phrase_table(self.stages.align(), self.mask(part))[1]

    def language_model(self, part: Part) -> str:
        """The name of the step that holds it."""
        return self.stages.language_model(self.mask(part))[1]

    def texts(self, part: Part) -> tuple[Text, Text]:
        pairs = self.mask(part).nonzero().squeeze(1)
        return self.stages.source.select(pairs), self.stages.target.select(pairs)

    def count(self, part: Part, filtered: bool) -> list[int]:
        """Pairs, and the tokens of each side. `filtered` leaves out those that no table uses."""
        mask = self.mask(part) & (self.stages.lengths.keep | (not filtered))
        sides = self.stages.source, self.stages.target
        return [int(mask.sum()), *(int(side.ids.lengths[mask].sum()) for side in sides)]

    def mask(self, part: Part) -> Tensor:
        """Which pairs the part has: bool [pairs]."""
        mask = torch.stack([self.domains.corpora[number] for number in part.corpora]).any(0)
        if part.method is not None:
            kept = self._rank(part.method).keep(self.selection.cut(part.share))
            mask[len(self.corpora[TALKS]) :] &= torch.cat(kept).to(mask.device)
        return mask

    def _rank(self, method: Method) -> Ranking:
        """By the target side alone, as the paper found best."""
        settings = RankingSettings(method, order=self.selection.order, seed=self.selection.seed)
        sizes = [len(corpus) for corpus in self.corpora]

        def make(folder: Path) -> None:
            files = [folder / f"{number}.txt" for number in range(len(sizes))]
            for number, file in enumerate(files):
                write_lines(file, self.texts(Part("", (number,)))[1].lines())
            talks, *pool = files
            ranking = rank_pool(Pool.of_files(pool), talks, settings, device=self.run.device)
            tensors = {"scores": ranking.scores, "lengths": ranking.lengths}
            save_tensors(folder / _SCORES, _KIND, tensors, {})
            for file in files:
                file.unlink()

        inputs = (self.stages.target_folder, sizes, settings)
        folder = self.run.step(f"{method} ranking", inputs, make)
        tensors, _ = load_tensors(folder / _SCORES, _KIND)
        return Ranking(tensors["scores"], tensors["lengths"], sizes[1:])
