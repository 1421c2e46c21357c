"""The model-written English-French travel phrasebook that ships with the package."""

from pathlib import Path

from mt_torch.corpus.parallel import ParallelCorpus, read_parallel

PHRASEBOOK_PATH = Path(__file__).parents[1] / "data" / "phrasebook.en-fr.tsv"


def read_phrasebook() -> ParallelCorpus:
    return read_parallel(PHRASEBOOK_PATH, format="tsv")
