"""The corpora to select from, which are read a block at a time, and the ranking of their lines."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import torch
import xxhash
from torch import Tensor

from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.corpus.huggingface import DatasetPart, stream_dataset_corpus
from mt_torch.corpus.lines import Block, clean_block, open_output, raw_blocks, read_blocks
from mt_torch.corpus.parallel import ParallelCorpus, require_parallel
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.writing import atomic_folder
from mt_torch.kernels.threads import stream_threads
from mt_torch.select.settings import Cut, Side
from mt_torch.tensors.numbers import format_floats, parse_floats
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.tokens import Tokens, byte_lines, byte_tensor, join_lines

_BLOCK_BYTES = 1 << 22
DECIMALS = 6
_LINES_PER_WRITE = 1 << 18


@dataclass(frozen=True)
class Lines:
    """One side of one corpus."""

    origin: StrPath  # for messages
    name: str  # of the file that takes the selected lines
    blocks: Callable[[], Iterator[Block]]  # raw: each still needs `clean_block`
    identity: object  # what its content depends on, as `Job.task` takes it

    @staticmethod
    def of_file(path: StrPath) -> "Lines":
        """A pipe is copied to a temporary file, since it can be read only once."""
        if path != "-" and Path(path).is_file():
            return Lines(path, Path(path).name, partial(raw_blocks, path, _BLOCK_BYTES), Path(path))
        copy = NamedTemporaryFile()  # noqa: SIM115 (it lives as long as the function below)
        copy.writelines(block.data for block in raw_blocks(path, _BLOCK_BYTES))
        copy.flush()
        name = "stdin.txt" if path == "-" else Path(path).name
        return Lines(path, name, lambda: raw_blocks(copy.name, _BLOCK_BYTES), Path(path))

    @staticmethod
    def of_text(text: TextLike) -> "Lines":
        if isinstance(text, str | PathLike):
            return Lines.of_file(text)
        data = join_lines(as_lines(text, "the pool"))
        blocks = [Block(data, 1)] if data else []
        return Lines("the pool", "pool.txt", blocks.__iter__, xxhash.xxh3_64_hexdigest(data))

    @cached_property
    def count(self) -> int:
        """It also checks the encoding, for a side that is copied but never scored."""

        def count(raw: Block) -> int:
            return byte_lines(clean_block(raw, self.origin).data).row_count

        return sum(stream_threads(count, self.blocks()))

    def kept(self, keep: Tensor, cleaned: bool = False) -> Iterator[Block]:
        """Each block's lines where `keep` [lines] is true, byte for byte unless `cleaned`."""

        def pick(raw: Block) -> Block:
            lines = byte_lines((clean_block(raw, self.origin) if cleaned else raw).data)
            rows = keep[raw.first_line - 1 :][: lines.row_count].nonzero().squeeze(1).cpu()
            return Block(lines.select(rows).values.numpy().tobytes(), raw.first_line)

        return stream_threads(pick, self.blocks())


@dataclass(frozen=True)
class Pool:
    """One or more corpora. Their lines are numbered through, in order."""

    targets: Sequence[Lines]
    sources: Sequence[Lines] = ()

    def __post_init__(self) -> None:
        if not self.targets:
            raise InputError("there is nothing to select from; give --pool or --pool-dataset")
        if self.sources and len(self.sources) != len(self.targets):
            raise InputError("give one --pool-source for each --pool, or none")
        for source, target in zip(self.sources, self.targets, strict=False):
            require_parallel(source.origin, source.count, target.origin, target.count)

    @staticmethod
    def of_files(targets: Sequence[TextLike], sources: Sequence[TextLike] = ()) -> "Pool":
        """Each corpus is a file's name, or a list or column of sentences."""
        return Pool(list(map(Lines.of_text, targets)), list(map(Lines.of_text, sources)))

    @staticmethod
    def of_datasets(
        paths: Sequence[StrPath],
        languages: tuple[str, str],
        columns: Sequence[str] = (),
        part: DatasetPart | None = None,
    ) -> "Pool":
        """Hugging Face data sets, with the arguments of `load_dataset_corpus`."""
        sides: tuple[list[Lines], list[Lines]] = [], []
        if columns and len(columns) != 2:
            raise InputError("a pool needs one source and one target column, as in en,fr")
        for path in paths:
            batches = partial(stream_dataset_corpus, path, *languages, columns, part, True)
            digest = xxhash.xxh3_64()
            for batch in batches():
                digest.update(join_lines(batch.source + batch.target))
            for side, name, language in zip(sides, ("source", "target"), languages, strict=True):
                file = f"{Path(path).name.partition('.')[0]}.{language}"
                identity = digest.hexdigest(), name
                side.append(Lines(path, file, partial(_as_blocks, batches, name), identity))
        return Pool(sides[1], sides[0])

    def side(self, side: Side) -> Sequence[Lines]:
        if side == "source" and not self.sources:
            raise InputError("scoring the source side needs --pool-source")
        return self.sources if side == "source" else self.targets

    def kept(self, side: Side, keep: Sequence[Tensor], cleaned: bool = False) -> Iterator[Block]:
        """The lines of one side that a mask for each corpus picks."""
        for lines, mask in zip(self.side(side), keep, strict=True):
            yield from lines.kept(mask, cleaned)

    def sample(self, side: Side, size: int, seed: int) -> Block:
        """So many clean lines, drawn in one pass and kept in the pool's order.

        Each line gets a random key, and those with the lowest keys stay.
        """
        random, held = np.random.default_rng(seed), [byte_lines(b"")]
        keys, bound = [torch.empty(0, dtype=torch.float64, device="cpu")], 1.0

        def cut(origin: StrPath, raw: Block) -> Ragged:
            return byte_lines(clean_block(raw, origin).data)

        def thin_out() -> float:
            drawn = torch.cat(keys)
            rows = drawn.topk(min(size, len(drawn)), largest=False).indices.sort().values
            keys[:], held[:] = [drawn[rows]], [Ragged.concatenate(held).select(rows)]
            return float(keys[0].max()) if 0 < size == len(rows) else 1.0

        for corpus in self.side(side):
            for lines in stream_threads(partial(cut, corpus.origin), corpus.blocks()):
                drawn = torch.from_numpy(random.random(lines.row_count))
                rows = (drawn < bound).nonzero().squeeze(1)
                keys.append(drawn[rows])
                held.append(lines.select(rows))
                if sum(map(len, keys)) > 2 * size:
                    bound = thin_out()
        thin_out()
        return Block(held[0].values.numpy().tobytes(), 1)

    def write(self, keep: Sequence[Tensor], folder: StrPath) -> None:
        """Make a folder with the kept lines of each file, under its name.

        Where names repeat, all get the corpus's number and the side in front: `1.source.train`.
        """
        files = [
            (lines, mask, f"{number}.{side}.")
            for side, corpora in (("source", self.sources), ("target", self.targets))
            for number, (lines, mask) in enumerate(zip(corpora, keep, strict=False), 1)
        ]
        repeats = len({lines.name.lower() for lines, _, _ in files}) < len(files)
        with atomic_folder(folder) as temporary:
            for lines, mask, prefix in files:
                with open_output(temporary / (prefix * repeats + lines.name)) as stream:
                    stream.writelines(block.data for block in lines.kept(mask))


def _as_blocks(batches: Callable[[], Iterator[ParallelCorpus]], side: str) -> Iterator[Block]:
    first_line = 1
    for batch in batches():
        yield Block(join_lines(getattr(batch, side)), first_line)
        first_line += len(batch)


@dataclass(frozen=True)
class PoolRanking:
    """The L lines of a pool, in their own order and on the CPU."""

    scores: Tensor  # [L] float32: lower is closer to the domain
    lengths: Tensor  # [L] int32 tokens
    sizes: Sequence[int]  # the lines of each corpus

    def keep(self, cut: Cut) -> list[Tensor]:
        """For each corpus, a mask of its lines among the closest. Ties go to the earlier line."""
        amounts = self.lengths if cut.unit == "tokens" else torch.ones_like(self.lengths)
        groups = list(self.sizes) if cut.per_corpus else [len(self.scores)]
        parts = zip(self.scores.split(groups), amounts.split(groups), strict=True)
        kept = torch.cat([_closest(scores, amounts, cut.share) for scores, amounts in parts])
        return list(kept.split(list(self.sizes)))

    def write_scores(self, path: StrPath) -> None:
        def spell(scores: Tensor) -> memoryview:
            return format_floats(scores, DECIMALS).values.numpy().data

        with open_output(path) as stream:
            stream.writelines(stream_threads(spell, self.scores.split(_LINES_PER_WRITE)))


def read_scores(path: StrPath, line_count: int) -> Tensor:
    """One number for each line of a pool: float32 [line_count]."""
    parts = [torch.empty(0, device="cpu")]
    for block in read_blocks(path):
        tokens = Tokens.split(byte_tensor(block.data))
        is_wrong = tokens.offsets.diff() != 1
        if not is_wrong.any():
            parts.append(parse_floats(tokens, tokens.offsets[:-1]).float())
            is_wrong = ~parts[-1].isfinite()
        if is_wrong.any():
            line = block.first_line + int(is_wrong.nonzero()[0])
            raise InputError("is not one number, as `select --scores` writes it", path, line)
    scores = torch.cat(parts)
    if len(scores) != line_count:
        cause = f"has {len(scores):,} scores, but the pool has {line_count:,} lines"
        raise InputError(f"{cause}; name the corpora that were scored, in the same order", path)
    return scores


def _closest(scores: Tensor, amounts: Tensor, share: float) -> Tensor:
    """The fewest of the closest lines whose `amounts` reach the share, rounded and at least 1."""
    if share == 1:
        return torch.ones_like(scores, dtype=torch.bool)
    bits = (scores + 0.0).view(torch.int32).long()  # Adding turns -0 into 0.
    order = sort_keys(torch.where(bits < 0, ~bits, bits + (1 << 31)))[1]  # as the floats sort
    wanted = max(1, round(share * int(amounts.sum())))
    count = int(torch.searchsorted(amounts.index_select(0, order).cumsum(0), wanted)) + 1
    return torch.zeros_like(scores, dtype=torch.bool).index_fill_(0, order[:count], True)
