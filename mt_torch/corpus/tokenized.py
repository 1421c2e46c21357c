"""Reads tokenized text straight into ids."""

from mt_torch.corpus.lines import Block, clean_block, raw_blocks
from mt_torch.corpus.parallel import require_parallel
from mt_torch.errors import StrPath
from mt_torch.kernels.threads import stream_threads
from mt_torch.tensors.text import Text

_BLOCK_BYTES = 1 << 22


def read_text(path: StrPath) -> Text:
    def encode(block: Block) -> Text:
        return Text.from_bytes(clean_block(block, path).data)

    return Text.concatenate(list(stream_threads(encode, raw_blocks(path, _BLOCK_BYTES))))


def read_parallel_text(source_path: StrPath, target_path: StrPath) -> tuple[Text, Text]:
    source, target = read_text(source_path), read_text(target_path)
    require_parallel(source_path, len(source), target_path, len(target))
    return source, target
