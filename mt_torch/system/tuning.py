"""Tunes a loaded system's weights on a dev set."""

from mt_torch.core.errors import InputError, StrPath
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.decode.decoder import ListSettings
from mt_torch.nbest.features import Weights
from mt_torch.nbest.lists import NBest
from mt_torch.syntax.trees import Trees
from mt_torch.system.source_side import encode_chunks
from mt_torch.system.translator import Translator
from mt_torch.tune.loop import TuningResult, tune_weights
from mt_torch.tune.settings import TuningSettings

LIST_SIZE = 100
_DEFAULTS = TuningSettings()


def tune_system(
    translator: Translator,
    dev: ParallelCorpus,
    settings: TuningSettings = _DEFAULTS,
    trees: Trees | StrPath | None = None,
) -> TuningResult:
    """Leave the translator with the best weights found. BLEU is over the model's own tokens."""
    if not any(line.strip() for line in dev.source):
        raise InputError("the dev set is empty")
    lists, target = ListSettings(LIST_SIZE), translator.target
    references = [target.encode(lines) if target else lines for lines in dev.references]
    chunks = list(encode_chunks(translator.system, dev.source, LIST_SIZE, trees))

    def decode(weights: Weights) -> NBest:
        translator.weights = weights
        return NBest.concatenate([translator.decode_lists(chunk.inputs, lists) for chunk in chunks])

    best = translator.weights
    try:
        result = tune_weights(decode, best, references, settings)
        best = result.weights
    finally:
        translator.weights = best
    return result
