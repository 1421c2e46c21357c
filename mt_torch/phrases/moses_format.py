"""Moses' text tables, in and out."""

from mt_torch.phrases.moses_reader import read_moses_table
from mt_torch.phrases.moses_writer import write_moses_table

__all__ = ["read_moses_table", "write_moses_table"]
