"""Prunes a table or all tables of a system, or filters them to a text."""

import logging

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import open_job
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.writing import atomic_folder, claim_folder, refuse_existing
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.lattice.batch import Lattices
from mt_torch.phrases.pruning import filter_table, prune_table
from mt_torch.phrases.scoring import save_table
from mt_torch.phrases.settings import Shrinking, TableFormat
from mt_torch.phrases.table import PhraseTable
from mt_torch.system.extension import change_tables
from mt_torch.system.folder import is_system
from mt_torch.system.translator import Translator
from mt_torch.tensors.text import Text

logger = logging.getLogger(__name__)


def shrink_files(
    path: StrPath,
    output: StrPath,
    how: Shrinking,
    table_format: TableFormat = "native",
    device: Device = "auto",
    resources: Resources = ALL_MEMORY,
) -> None:
    """From a system make a system, and from a table a folder like that of `extract`."""
    refuse_existing(output)
    device = choose_device(device)
    lines = [] if how.text is None else read_lines(how.text)
    if how.text is not None and not any(line.strip() for line in lines):
        raise InputError("has no words, so no phrase would be kept", how.text)

    def shrink(table: PhraseTable, inputs: list[Lattices]) -> PhraseTable:
        smaller = table if how.text is None else filter_table(table, inputs)
        if how.prunes:
            smaller = prune_table(smaller, how.limit, how.min_probability, job)
        logger.info("Kept %s phrase pairs.", f"{len(smaller):,}")
        return smaller

    with open_job(output, resources) as job, claim_folder(output):
        if not is_system(path):
            text = Text.from_lines(lines)
            table = PhraseTable.load(path, device, text if lines else None)
            with atomic_folder(output) as folder:
                save_table(shrink(table, [Lattices.from_text(text)]), folder, table_format)
            return
        if table_format != "native":
            raise InputError("is a system, which stays one; see `export-moses`", path)
        translator = Translator.load(path, device)
        inputs = [chunk.inputs.lattices for chunk in translator.chunks(lines)]
        change_tables(translator, lambda table: shrink(table, inputs)).save(output)
