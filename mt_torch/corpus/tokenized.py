"""Reads tokenized text straight into ids."""

from os import PathLike

from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.corpus.lines import Block, clean_block, raw_blocks
from mt_torch.corpus.parallel import require_parallel
from mt_torch.errors import StrPath
from mt_torch.kernels.devices import Device
from mt_torch.kernels.threads import stream_threads
from mt_torch.tensors.text import Text

_BLOCK_BYTES = 1 << 22


def read_text(path: StrPath) -> Text:
    """A tokenized file as word ids, with the vocabulary that spells them."""

    def encode(block: Block) -> Text:
        return Text.from_bytes(clean_block(block, path).data)

    return Text.concatenate(list(stream_threads(encode, raw_blocks(path, _BLOCK_BYTES))))


def read_parallel_text(source_path: StrPath, target_path: StrPath) -> tuple[Text, Text]:
    """`read_text` of two files, which must be equally long."""
    source, target = read_text(source_path), read_text(target_path)
    require_parallel(source_path, len(source), target_path, len(target))
    return source, target


def as_text(text: Text | TextLike, name: str = "the text") -> Text:
    """Tokenized text, from a file or any sentences."""
    if isinstance(text, str | PathLike):
        return read_text(text)
    return text if isinstance(text, Text) else Text.from_lines(as_lines(text, name))


def as_parallel_text(
    source: Text | TextLike, target: Text | TextLike, device: Device
) -> tuple[Text, Text]:
    source, target = as_text(source, "the source"), as_text(target, "the target")
    require_parallel("the source", len(source), "the target", len(target))
    return source.to(device), target.to(device)
