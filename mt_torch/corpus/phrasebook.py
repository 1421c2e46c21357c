"""The model-written travel phrasebooks that ship with the package."""

from pathlib import Path

from mt_torch.corpus.parallel import ParallelCorpus, read_parallel

PHRASEBOOK_PATH = Path(__file__).parents[1] / "data" / "phrasebook.en-fr.tsv"
_INTO_ENGLISH_PATH = PHRASEBOOK_PATH.with_name("phrasebook.en-tr-ar-zh.tsv")


def read_phrasebook() -> ParallelCorpus:
    """The model-written English-French travel phrasebook that ships with the package."""
    return read_parallel(PHRASEBOOK_PATH, format="tsv")


def read_phrasebook_into_english(language: str) -> ParallelCorpus:
    """A part of it in `tr`, `ar` or `zh`."""
    return read_parallel(_INTO_ENGLISH_PATH, format="tsv", columns=(language, "en"))
