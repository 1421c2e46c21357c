"""Puts systems together from the training stages and from ready parts, and tunes them."""

import json
import logging
from functools import cached_property
from pathlib import Path

from torch import Tensor

from mt_torch.core.errors import StrPath
from mt_torch.core.steps import file_checksum
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.decode.model import LogLinearModel, initial_weights
from mt_torch.lm.model import NGramModel
from mt_torch.maxent.reordering import ReorderingModel
from mt_torch.nbest.features import Weights
from mt_torch.syntax.trees import Trees
from mt_torch.system.folder import System
from mt_torch.system.settings import Ingredients
from mt_torch.system.stages import Stages, lines_checksum
from mt_torch.system.translator import Translator
from mt_torch.system.tuning import tune_system

logger = logging.getLogger(__name__)

_SUSPICIOUS_UNKNOWN_SHARE = 0.1


class Assembler:
    """Each model comes with a name that changes whenever the model does."""

    def __init__(self, stages: Stages, ready: Ingredients) -> None:
        self.stages, self.settings, self.ready = stages, stages.settings, ready
        self.ready_lms = [self._load_lm(path) for path in ready.language_models]
        self.alignment = stages.align(ready.alignments)

    def assemble(self, used: Tensor, weights: Weights | None) -> tuple[Translator, list[str]]:
        """A system from the pairs in `used` [pairs], and the names of its models."""
        table, table_name = self.stages.phrase_table(self.alignment, used)
        lms = self.ready_lms or [self.stages.language_model(used)]
        maxent, maxent_name = self._maxent(used)
        search, tables = self.settings.search, {"TranslationModel0": table}
        language_models = {f"LM{number}": lm for number, (lm, _) in enumerate(lms)}
        initial = initial_weights(tables, language_models, search.decoder, maxent)
        model = LogLinearModel(tables, language_models, initial, maxent=maxent)
        model.weights = weights or initial
        system = System(model, search, *self.stages.pipelines(), self.settings.parser)
        return Translator(system), [table_name, maxent_name, *(name for _, name in lms)]

    def tune(self, used: Tensor, dev: ParallelCorpus, is_held_out: bool) -> tuple[Weights, float]:
        """The best weights and their BLEU. A held-out `dev` is the pairs that are not `used`."""
        translator, names = self.assemble(used, None)
        maxent, dev_trees = translator.model.maxent, self.ready.dev_trees

        def make(folder: Path) -> None:
            trees: Trees | StrPath | None = dev_trees
            if is_held_out and maxent is not None and maxent.needs_trees:
                trees = self._trees[0].select((~used).nonzero().squeeze(1))
            result = tune_system(translator, dev, self.settings.tuning, trees)
            (folder / "result.json").write_text(json.dumps([result.weights, result.bleu]))

        names += lines_checksum(dev.source, *dev.references)
        names.append(file_checksum(dev_trees) if dev_trees else str(self.settings.parser))
        inputs = (names, self.settings.search, self.settings.tuning)
        folder = self.stages.steps.run("tuned weights", inputs, make)
        weights, bleu = json.loads((folder / "result.json").read_text())
        return weights, bleu

    @cached_property
    def _trees(self) -> tuple[Trees, str]:
        return self.stages.trees(self.ready.trees)

    def _maxent(self, used: Tensor) -> tuple[ReorderingModel | None, str]:
        if path := self.ready.maxent:
            return ReorderingModel.load(path, self.stages.device), file_checksum(path)
        if self.settings.search.decoder != "btg" or self.settings.variant == "constant":
            return None, ""
        trees = None if self.settings.variant == "bound" else self._trees
        return self.stages.maxent(self.alignment, used, trees)

    def _load_lm(self, path: StrPath) -> tuple[NGramModel, str]:
        model = NGramModel.load(path, self.stages.device)
        share = float((self.stages.target.ids_in(model.vocabulary).values < 0).float().mean())
        if share > _SUSPICIOUS_UNKNOWN_SHARE:
            message = "%s lacks %.0f%% of the target tokens. Is it tokenized and cased like them?"
            logger.warning(message, path, 100 * share)
        return model, file_checksum(path)
