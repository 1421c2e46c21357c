"""Models from an in-domain corpus and background corpora, combined as in FBK 2.2."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.lm.mixture import estimate_weights, mix_models
from mt_torch.lm.model import NGramModel
from mt_torch.phrases.mixture import mix_tables
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.system.stages import Stages
from mt_torch.tensors.ragged import offsets_of
from mt_torch.tensors.text import Text

logger = logging.getLogger(__name__)

NamedTable = tuple[PhraseTable, str]
NamedLM = tuple[NGramModel, str]

_FILE = "mixture.safetensors"


class Domains:
    """The stages' pairs as consecutive corpora, of which the first is in-domain.

    Each model comes with a name that changes whenever the model does.
    """

    def __init__(
        self,
        stages: Stages,
        corpora: Sequence[ParallelCorpus],
        dev: ParallelCorpus | None,
        unseen: Tensor,
    ) -> None:
        """Mixtures are weighted on `dev`, with models of the `unseen` [pairs], which exclude it."""
        self.stages, self.dev, self.unseen = stages, dev, unseen
        self._in_domain_lines, sizes = corpora[0].target, list(map(len, corpora))
        pairs = torch.arange(sum(sizes), device=stages.device)
        owners = torch.bucketize(pairs, offsets_of(pairs.new_tensor(sizes))[1:], right=True)
        self.corpora = [owners == number for number in range(len(sizes))]

    def pipelines(self) -> tuple[TextPipeline, TextPipeline]:
        """They learn from all corpora, but write quotes and apostrophes as the domain does."""
        source, target = self.stages.pipelines()
        if len(self.corpora) > 1 and not target.settings.tokenized:
            target = target.with_typography(self._in_domain_lines)
        return source, target

    def tables(self, alignment: Path, used: Tensor) -> list[NamedTable]:
        """The decoder's tables, from the pairs in `used` [pairs]."""
        method = self.stages.settings.combine_tables
        parts = {
            number: mask & used
            for number, mask in enumerate(self._groups(method))
            if (mask & used & self.stages.lengths.keep).any() or number == 0
        }
        tables = [self.stages.phrase_table(alignment, mask) for mask in parts.values()]
        if method != "linear" or len(tables) == 1:
            return tables
        weights = [self.corpus_weights[number] for number in parts]

        def make(folder: Path) -> None:
            mix_tables([table for table, _ in tables], weights).save(folder / _FILE)

        folder = self.stages.steps.run("table mixture", (_names(tables), _rounded(weights)), make)
        return [(PhraseTable.load(folder / _FILE, self.stages.device), folder.name)]

    def language_models(
        self, used: Tensor, ready: Sequence[NamedLM]
    ) -> tuple[list[NamedLM], list[float]]:
        """The decoder's LMs, and the share of their total weight that each should start with."""
        method = self.stages.settings.combine_lms or ("log-linear" if ready else "linear")
        models = list(ready) or [self.stages.language_model(m & used) for m in self._groups(method)]
        if len(models) == 1 or (ready and method != "linear"):
            return models, [1 / len(models)] * len(models)
        weights = self._weigh(ready) if ready else self.corpus_weights
        if method == "log-linear":
            return models, weights

        def make(folder: Path) -> None:
            mix_models([model for model, _ in models], weights).save(folder / _FILE)

        folder = self.stages.steps.run("LM mixture", (_names(models), _rounded(weights)), make)
        return [(NGramModel.load(folder / _FILE, self.stages.device), folder.name)], [1.0]

    @cached_property
    def corpus_weights(self) -> list[float]:
        """Those of the corpora's LMs, which serve their tables too (Foster and Kuhn 2007)."""
        return self._weigh([self.stages.language_model(m & self.unseen) for m in self.corpora])

    def _groups(self, method: str) -> list[Tensor]:
        """The pairs of each model that a method starts from."""
        in_domain = self.corpora[0]
        if method == "in-domain":
            return [in_domain]
        if method == "concatenate":
            return [torch.ones_like(in_domain)]
        return [in_domain, ~in_domain] if method == "either" else self.corpora

    def _weigh(self, models: Sequence[NamedLM]) -> list[float]:
        if self.dev is None:
            logger.warning("Without a dev set, all parts of a mixture get the same weight.")
            return [1 / len(models)] * len(models)
        lines = [line for reference in self.dev.references for line in reference]
        text = Text.from_lines(self.stages.pipelines()[1].encode(lines))
        weights = estimate_weights([model for model, _ in models], text, "the dev set")
        logger.info("Mixture weights: %s.", ", ".join(f"{weight:.3f}" for weight in weights))
        return weights


def _names(models: Sequence[NamedTable | NamedLM]) -> list[str]:
    return [name for _, name in models]


def _rounded(weights: Sequence[float]) -> list[float]:
    """Their last digits depend on the thread count, which should not undo a finished step."""
    return [round(weight, 6) for weight in weights]
