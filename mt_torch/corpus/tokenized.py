"""Reads tokenized text straight into ids."""

from mt_torch.core.errors import InputError, StrPath
from mt_torch.core.text import Text
from mt_torch.core.threads import stream_threads
from mt_torch.corpus.lines import Block, clean_block, raw_blocks

_BLOCK_BYTES = 1 << 22


def read_text(path: StrPath) -> Text:
    def encode(block: Block) -> Text:
        return Text.from_bytes(clean_block(block, path).data)

    return Text.concatenate(list(stream_threads(encode, raw_blocks(path, _BLOCK_BYTES))))


def read_parallel_text(source_path: StrPath, target_path: StrPath) -> tuple[Text, Text]:
    if source_path == target_path == "-":
        raise InputError("only one side can come from standard input")
    source, target = read_text(source_path), read_text(target_path)
    if len(source) != len(target):
        raise InputError(
            f"{source_path} has {len(source)} lines but {target_path} has {len(target)}; "
            "parallel files need one line for each sentence pair"
        )
    return source, target
