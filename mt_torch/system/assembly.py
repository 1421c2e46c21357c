"""Puts systems together from the training stages and from ready parts, and tunes them."""

import json
import logging
from functools import cached_property
from pathlib import Path

from torch import Tensor

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.errors import StrPath
from mt_torch.features.model import standard_features
from mt_torch.features.standard import InputFeature
from mt_torch.jobs.steps import file_checksum
from mt_torch.lm.model import NGramModel
from mt_torch.maxent.reordering import ReorderingModel
from mt_torch.nbest.features import Weights
from mt_torch.syntax.trees import Trees
from mt_torch.system.background import Domains
from mt_torch.system.lattice_sweep import tune_by_sweep
from mt_torch.system.settings import Ingredients
from mt_torch.system.stages import lines_checksum
from mt_torch.system.translator import Translator
from mt_torch.system.tuning import tune_system

logger = logging.getLogger(__name__)

_SUSPICIOUS_UNKNOWN_SHARE = 0.1


class Assembler:
    """Each model comes with a name that changes whenever the model does."""

    def __init__(self, domains: Domains, ready: Ingredients) -> None:
        self.domains, stages = domains, domains.stages
        self.stages, self.settings, self.ready = stages, stages.settings, ready
        self.ready_lms = [self._load_lm(path) for path in ready.language_models]
        self.alignment = stages.align(ready.alignments)

    def assemble(self, used: Tensor, weights: Weights | None) -> tuple[Translator, list[str]]:
        """A system from the pairs in `used` [pairs], and the names of its models."""
        named_tables = self.domains.tables(self.alignment, used)
        lms, lm_shares = self.domains.language_models(used, self.ready_lms)
        maxent, maxent_name = self._maxent(used)
        search = self.settings.search
        tables, language_models = [table for table, _ in named_tables], [lm for lm, _ in lms]
        features = standard_features(tables, language_models, search.decoder, maxent, lm_shares)
        if self.stages.morphology and search.decoder == "stack":
            features.append(InputFeature())
        translator = Translator(
            features, None, search, *self.domains.pipelines(), self.settings.parser
        )
        translator.model.weights = weights or translator.weights
        return translator, [maxent_name, *(name for _, name in [*named_tables, *lms])]

    def tune(self, used: Tensor, dev: ParallelCorpus, is_held_out: bool) -> tuple[Weights, float]:
        """The best weights and their BLEU. A held-out `dev` is the pairs that are not `used`."""
        translator, names = self.assemble(used, None)
        maxent, dev_trees = translator.model.maxent, self.ready.dev_trees

        def make(folder: Path) -> None:
            trees: Trees | StrPath | None = dev_trees
            if is_held_out and maxent is not None and maxent.needs_trees:
                trees = self._trees[0].select((~used).nonzero().squeeze(1))
            if self.settings.morphology.lattice_weight == "sweep":
                best = tune_by_sweep(translator, dev, self.settings.tuning)
            else:
                result = tune_system(translator, dev, self.settings.tuning, trees)
                best = result.weights, result.bleu
            (folder / "result.json").write_text(json.dumps(best))

        names += lines_checksum(dev.source, *dev.references)
        names.append(file_checksum(dev_trees) if dev_trees else str(self.stages.parser_name))
        inputs = (names, self.settings.search, self.settings.tuning, self.stages.morphology)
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
