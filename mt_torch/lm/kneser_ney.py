"""Trains language models on text that is already read, and from file to file."""

import logging
from collections.abc import Sequence

from mt_torch.corpus.tokenized import read_text
from mt_torch.errors import StrPath
from mt_torch.jobs.parts import ONE_PROCESS, Job, open_job
from mt_torch.jobs.progress import progress
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.lm.arpa import write_arpa
from mt_torch.lm.estimation import estimate_table
from mt_torch.lm.model import NGramModel, names_arpa, refuse_output
from mt_torch.lm.settings import NGramSettings
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


def estimate_kneser_ney(
    text: Text,
    order: int,
    prune: Sequence[int] = (),
    vocabulary: Vocabulary | None = None,
    strip_markers: bool = False,
    path: StrPath | None = None,
    job: Job = ONE_PROCESS,
) -> NGramModel:
    """`NGramModel.fit` for text that is already read, on that text's device.

    With a `vocabulary`, the model has exactly its words and the three markers. `path` names the
    text in messages. A model that is too large for the `job`'s memory is counted in parts.
    """
    settings = NGramSettings(order, tuple(prune), strip_markers=strip_markers)
    return NGramModel.from_table(estimate_table(text, settings, vocabulary, path, job))


def train_lm(
    text: StrPath,
    output: StrPath,
    settings: NGramSettings,
    device: Device = "cpu",
    resources: Resources = ALL_MEMORY,
) -> None:
    """Estimate a model from a tokenized file, and save it."""
    refuse_clashes([text, settings.vocabulary], [output])
    refuse_output(output)
    with open_job(output, resources) as job, progress("Reading, estimating, writing", 3) as advance:
        sentences = read_text(text).to(choose_device(device))
        advance(1)
        table = estimate_table(sentences, settings, path=text, job=job)
        advance(1)
        if names_arpa(output):
            write_arpa(table, output)
        else:
            NGramModel.from_table(table).save(output)
        sizes = (f"{len(ngrams.words):,} {n}-grams" for n, ngrams in enumerate(table.orders, 1))
        logger.info("The model has %s.", ", ".join(sizes))
