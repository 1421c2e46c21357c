"""Reads tokenized text straight into ids."""

from mt_torch.core.errors import StrPath
from mt_torch.core.text import Text
from mt_torch.corpus.lines import read_blocks

_BLOCK_BYTES = 1 << 24


def read_text(path: StrPath) -> Text:
    blocks = read_blocks(path, _BLOCK_BYTES)
    return Text.concatenate([Text.from_bytes(block.data) for block in blocks])
