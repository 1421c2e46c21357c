"""A phrase table in any of the forms that `extract` writes."""

from pathlib import Path

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import stored_kind
from mt_torch.phrases.escapes import escape, needs_escapes
from mt_torch.phrases.files import MOSES_TABLES, NATIVE_TABLE
from mt_torch.phrases.moses_format import read_moses_table, write_moses_table
from mt_torch.phrases.settings import TableFormat
from mt_torch.phrases.table import PhraseTable
from mt_torch.tensors.text import Text


def load_table(path: StrPath, only_for: Text | None = None) -> PhraseTable:
    """Read a folder that `extract` made, a `.safetensors` table, or Moses' text, onto the CPU.

    With `only_for`, pairs that cannot serve that text may be left out.
    """
    if not Path(path).is_dir():
        is_native = Path(path).suffix == ".safetensors" or stored_kind(path)
        return PhraseTable.load(path) if is_native else read_moses_table(path, only_for=only_for)
    native, phrases, reordering = (Path(path, name) for name in (NATIVE_TABLE, *MOSES_TABLES))
    if native.exists():
        return PhraseTable.load(native)
    if not phrases.exists():
        raise InputError(f"has neither {native.name} nor {phrases.name}; see `extract`", path)
    return read_moses_table(phrases, reordering if reordering.exists() else None, only_for=only_for)


def save_table(table: PhraseTable, folder: Path, table_format: TableFormat) -> None:
    """Fill a folder as `extract` does. Words are escaped only if Moses could not read them."""
    if table_format == "native":
        table.save(folder / NATIVE_TABLE)
        return
    phrases, reordering = (folder / name for name in MOSES_TABLES)
    escaped = table.respelled(lambda words: escape(words) if needs_escapes(words) else words)
    write_moses_table(escaped, phrases, reordering if table.reordering.shape[1] else None)
