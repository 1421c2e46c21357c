"""Combines several systems' files block by block, in bounded memory."""

from collections.abc import Iterator, Sequence

from mt_torch.combine.combiner import Combined, Combiner
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU, Device
from mt_torch.nbest.formats import read_list_blocks
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.settings import ListFormat
from mt_torch.rescore.rescorer import Rescorer

SystemFiles = Sequence[tuple[StrPath, ListFormat]]


def combine_files(
    combiner: Combiner,
    files: SystemFiles,
    models: Rescorer | None = None,
    sources: Sequence[str] | None = None,
    device: Device = CPU,
) -> Iterator[Combined]:
    """Yield the results for consecutive sentences."""
    first = 0
    for systems in _read_side_by_side(files, None if sources is None else len(sources)):
        stop = first + len(systems[0])
        own_sources = None if sources is None else sources[first:stop]
        yield combiner.combine([system.to(device) for system in systems], models, own_sources)
        first = stop


def _read_side_by_side(files: SystemFiles, sentences: int | None) -> Iterator[list[NBest]]:
    """Yield each system's lists for the same consecutive sentences."""
    readers = [read_list_blocks(path, format, sentences) for path, format in files]
    pending, done = [NBest.from_lists([]) for _ in files], 0
    while True:
        for system, reader in enumerate(readers):
            if len(pending[system]) == 0 and (block := next(reader, None)):
                pending[system] = block.nbest
        counts = list(map(len, pending))
        if not any(counts):
            return
        if not (count := min(counts)):
            short, long = files[counts.index(0)][0], files[counts.index(max(counts))][0]
            raise InputError(f"ends after {done:,} sentences, but {long} goes on", short)
        yield [nbest.slice(0, count) for nbest in pending]
        pending, done = [nbest.slice(count, len(nbest)) for nbest in pending], done + count
