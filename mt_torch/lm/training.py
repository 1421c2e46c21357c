"""From a text file to a model file."""

import logging

from mt_torch.corpus.tokenized import read_text
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import open_job
from mt_torch.jobs.progress import progress
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.lm.arpa_writing import write_arpa
from mt_torch.lm.kneser_ney import estimate_table
from mt_torch.lm.model import NGramModel, names_arpa
from mt_torch.lm.settings import NGramSettings

logger = logging.getLogger(__name__)


def train_lm(
    text: StrPath,
    output: StrPath,
    settings: NGramSettings,
    device: Device = "cpu",
    resources: Resources = ALL_MEMORY,
) -> None:
    """Run `estimate_kneser_ney` on a tokenized file, and save the model."""
    vocabulary = settings.vocabulary
    refuse_clashes([text, vocabulary], [output])
    words = None if vocabulary is None else read_text(vocabulary).vocabulary
    if words is not None and len(words) == 0:
        raise InputError("lists no words for the vocabulary", vocabulary)
    with open_job(output, resources) as job, progress("Reading, estimating, writing", 3) as advance:
        sentences = read_text(text).to(choose_device(device))
        advance(1)
        table = estimate_table(
            sentences, settings.order, settings.prune, words, settings.strip_markers, text, job
        )
        advance(1)
        if names_arpa(output):
            write_arpa(table, output)
        else:
            NGramModel.from_table(table).save(output)
        sizes = (f"{len(ngrams.words):,} {n}-grams" for n, ngrams in enumerate(table.orders, 1))
        logger.info("The model has %s.", ", ".join(sizes))
