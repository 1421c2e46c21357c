"""From an aligned corpus to a phrase table, in memory or in the folder that `extract` makes."""

import logging
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from mt_torch.align.links import read_links
from mt_torch.corpus.tokenized import read_parallel_text, read_text
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import ONE_PROCESS, Job, open_job
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.writing import atomic_folder, refuse_existing
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.lattice.batch import Lattices
from mt_torch.phrases.moses_format import escape, needs_escapes, write_moses_table
from mt_torch.phrases.pruning import filter_table
from mt_torch.phrases.scores import score_pairs
from mt_torch.phrases.settings import PhraseSettings, TableFormat
from mt_torch.phrases.statistics import PairStatistics, count_phrase_pairs
from mt_torch.phrases.table import MOSES_TABLES, NATIVE_TABLE, PhraseTable
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text

_DEFAULTS = PhraseSettings()
logger = logging.getLogger(__name__)


def build_phrase_table(
    source: Text,
    target: Text,
    alignments: Sequence[Ragged],
    settings: PhraseSettings = _DEFAULTS,
    job: Job = ONE_PROCESS,
) -> PhraseTable:
    """Extract and score the phrase pairs of a corpus, on its device.

    Each alignment has one row per sentence pair of sorted int32 [n, 2] (source, target) links.
    With several, a pair's count is its mean over them. The scores are p(f|e), lex(f|e), p(e|f),
    lex(e|f), and then any count features. A table that `job` makes in parts lies in files.
    """
    statistics = count_phrase_pairs(source, target, alignments, settings.max_length, job)
    return score_phrase_pairs(statistics, settings)


def score_phrase_pairs(statistics: PairStatistics, settings: PhraseSettings) -> PhraseTable:
    """The second half of `build_phrase_table`, for trying several settings on one extraction."""
    pairs, _ = score_pairs(statistics, settings)
    return PhraseTable(statistics.source_vocabulary, statistics.target_vocabulary, *pairs)


def extract_files(
    source_path: StrPath,
    target_path: StrPath,
    alignment_paths: Sequence[StrPath],
    folder: StrPath,
    settings: PhraseSettings,
    table_format: TableFormat = "native",
    device: Device = "auto",
    resources: Resources = ALL_MEMORY,
    only_for: StrPath | None = None,
) -> None:
    """Make `folder`, with NATIVE_TABLE or the two MOSES_TABLES in it.

    With `only_for`, a tokenized file, they hold only its phrases, and Moses' counts are left out.
    """
    device = choose_device(device)
    refuse_existing(folder)
    wanted = None if only_for is None else read_text(only_for)
    if wanted is not None and len(wanted.ids.values) == 0:
        raise InputError("has no words, so no phrase would be kept", only_for)
    with open_job(folder, resources) as job:
        source, target = (text.to(device) for text in read_parallel_text(source_path, target_path))
        alignments = [read_links(path, source, target) for path in alignment_paths]
        statistics = count_phrase_pairs(source, target, alignments, settings.max_length, job)
        with_counts = table_format == "moses" and wanted is None
        indexed, counts = score_pairs(statistics, settings, with_counts)
        table = PhraseTable(source.vocabulary, target.vocabulary, *indexed)
        if wanted is not None:
            table = filter_table(table, [Lattices.from_text(wanted)])
        if table_format == "moses":
            _warn_of_escapes(source, source_path)
            _warn_of_escapes(target, target_path)
        with atomic_folder(folder) as temporary:
            save_table(table, temporary, table_format, counts)
        pairs = f"{len(table):,} phrase pairs from {len(source):,} sentence pairs"
        logger.info("Wrote %s to %s.", pairs, folder)


def _warn_of_escapes(text: Text, path: StrPath) -> None:
    if needs_escapes(text.vocabulary):
        logger.warning(
            f"{path} has words that Moses cannot read, such as a|b or [x]. "
            "The tables spell them with Moses' escapes: a&#124;b, &#91;x&#93;."
        )


def save_table(
    table: PhraseTable, folder: Path, table_format: TableFormat, counts: Tensor | None = None
) -> None:
    """Fill a folder as `extract` does. Words are escaped only if Moses could not read them."""
    if table_format == "native":
        table.save(folder / NATIVE_TABLE)
        return
    phrases, reordering = (folder / name for name in MOSES_TABLES)
    escaped = table.respelled(lambda words: escape(words) if needs_escapes(words) else words)
    write_moses_table(escaped, phrases, reordering if table.pairs.has_reordering else None, counts)
