"""From a tokenized corpus and its alignment files to a folder with the phrase table."""

import logging
from collections.abc import Sequence

from mt_torch.align.links import read_links
from mt_torch.corpus.tokenized import read_parallel_text
from mt_torch.errors import StrPath
from mt_torch.jobs.parts import open_job
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.writing import atomic_folder, refuse_existing
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.phrases.escapes import escape, needs_escapes
from mt_torch.phrases.moses_format import write_moses_table
from mt_torch.phrases.scoring import score_phrase_pairs, score_with_counts
from mt_torch.phrases.settings import PhraseSettings, TableFormat
from mt_torch.phrases.statistics import count_phrase_pairs
from mt_torch.tensors.text import Text

logger = logging.getLogger(__name__)

NATIVE_TABLE = "phrase-table.safetensors"
MOSES_TABLES = "phrase-table.gz", "reordering-table.gz"


def extract_files(
    source_path: StrPath,
    target_path: StrPath,
    alignment_paths: Sequence[StrPath],
    folder: StrPath,
    settings: PhraseSettings,
    table_format: TableFormat = "native",
    device: Device = "auto",
    resources: Resources = ALL_MEMORY,
) -> None:
    """Make `folder`, with NATIVE_TABLE or the two MOSES_TABLES in it."""
    device = choose_device(device)
    refuse_existing(folder)
    with open_job(folder, resources) as job:
        source, target = (text.to(device) for text in read_parallel_text(source_path, target_path))
        alignments = [read_links(path, source, target) for path in alignment_paths]
        if table_format == "moses":
            source = _fit_for_moses(source, source_path)
            target = _fit_for_moses(target, target_path)
        statistics = count_phrase_pairs(source, target, alignments, settings.max_length, job)
        if table_format == "moses":
            table, counts = score_with_counts(statistics, settings)
        else:
            table = score_phrase_pairs(statistics, settings)
        with atomic_folder(folder) as temporary:
            if table_format == "moses":
                phrase_path, reordering_path = (temporary / name for name in MOSES_TABLES)
                write_moses_table(table, phrase_path, reordering_path, counts)
            else:
                table.save(temporary / NATIVE_TABLE)
        pairs = f"{len(table):,} phrase pairs from {len(source):,} sentence pairs"
        logger.info("Wrote %s to %s.", pairs, folder)


def _fit_for_moses(text: Text, path: StrPath) -> Text:
    """Text that Moses can read stays as it is, since its tokenizer may have escaped it already."""
    if not needs_escapes(text.vocabulary):
        return text
    logger.warning(
        f"{path} has words that Moses cannot read, such as a|b or [x]. "
        "The tables spell them with Moses' escapes: a&#124;b, &#91;x&#93;."
    )
    return Text(escape(text.vocabulary), text.ids)
