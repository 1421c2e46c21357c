"""Brings several systems' lists for the same sentences together, and weighs their hypotheses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.settings import ListFormat
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.preprocess.tokenizer import undo_moses_escapes
from mt_torch.tensors.hashing import hash_rows
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.vocabulary import number_by_first_occurrence

# Each has one column per system: whether it lists the hypothesis; whether first; and by how much
# its total lies below that system's best.
LISTED, FIRST, GAP = "SystemLists", "SystemFirst", "SystemTotal"
POSTERIOR_SCALE = 2.0  # per standard deviation of a list's totals
_SAMPLE_LINES = 100


def below_best(scores: Tensor, offsets: Tensor) -> Tensor:
    """Scores [H, ...] less the highest in their list, with lists as `offsets` [S + 1] marks."""
    if len(scores) == 0:
        return scores
    highest = torch.segment_reduce(scores, "max", offsets=offsets, unsafe=True)
    return scores - highest.index_select(0, Ragged(scores, offsets).row_ids())


def list_softmax(scores: Tensor, offsets: Tensor) -> Tensor:
    """The softmax of scores [H, ...] within each list."""
    masses = Ragged(below_best(scores, offsets).exp(), offsets)
    return masses.values / masses.sum().index_select(0, masses.row_ids())


def log_ranks(nbest: NBest) -> Tensor:
    """-log(rank), with ranks from 1: float64 [H]."""
    return -Ragged(nbest.scores, nbest.offsets).positions().double().log1p()


def list_gaps(nbest: NBest) -> Tensor:
    """Each total less its list's best [H]. A list whose totals are equal goes by `log_ranks`."""
    gaps = below_best(nbest.scores, nbest.offsets)
    return gaps.where(_list_sums(nbest, gaps) < 0, log_ranks(nbest))


def list_posteriors(nbest: NBest, scales: Sequence[float]) -> Tensor:
    """softmax(scale * gap / the list's standard deviation): float64 [H, scales]. 0 is uniform."""
    gaps, sizes = list_gaps(nbest), nbest.sizes[nbest.sentence_ids()]
    deviations = (_list_sums(nbest, (gaps - _list_sums(nbest, gaps) / sizes) ** 2) / sizes).sqrt_()
    standard = gaps / deviations.where(deviations > 0, 1)
    return list_softmax(standard[:, None] * gaps.new_tensor(scales), nbest.offsets)


def _list_sums(nbest: NBest, values: Tensor) -> Tensor:
    return Ragged(values, nbest.offsets).sum()[nbest.sentence_ids()]


class Merged(NamedTuple):
    """H distinct hypotheses of K systems, in the order of the systems and then of their lists."""

    nbest: NBest  # without features or scores
    places: list[Tensor]  # per system, int64: the merged row of each of its hypotheses

    def add_up(self, values: Sequence[Tensor]) -> Tensor:
        """Floats [hypotheses, ...] for each system, summed over equal strings: [H, K, ...]."""
        columns = []
        for places, column in zip(self.places, values, strict=True):
            order = places.argsort(stable=True)
            offsets = offsets_of(places.bincount(minlength=len(self.nbest.scores)))
            columns.append(Ragged(column[order], offsets).sum())
        return torch.stack(columns, 1)

    def with_system_columns(self, systems: Sequence[NBest]) -> NBest:
        """A hypothesis that a system does not list gets the gap of that system's last."""
        sentences, columns = self.nbest.sentence_ids(), []
        for places, system in zip(self.places, systems, strict=True):
            gaps = list_gaps(system)
            lasts = gaps.new_zeros(len(system)).scatter_reduce(
                0, system.sentence_ids(), gaps, "amin"
            )
            gaps = lasts[sentences].scatter_reduce(0, places, gaps, "amax")
            is_listed = torch.zeros_like(gaps).index_fill(0, places, 1)
            columns.append(torch.stack([is_listed, is_listed * (gaps == 0), gaps]))
        nbest = self.nbest
        for name, values in zip((LISTED, FIRST, GAP), torch.stack(columns, 2), strict=True):
            nbest = nbest.with_feature(name, values)
        return nbest

    def own_columns(self, systems: Sequence[NBest]) -> dict[str, Tensor]:
        """The lists' own features [H, columns], each a mean over the systems that give it.

        A hypothesis for which none does gets the mean of its sentence's other hypotheses.
        """
        kinds = dict.fromkeys(item for system in systems for item in system.layout.items())
        names, columns = [name for name, _ in kinds], {}
        for name, width in kinds:
            givers = [n for n, system in enumerate(systems) if system.layout.get(name) == width]
            counted = [
                torch.nn.functional.pad(systems[n][name].double(), (0, 1), value=1) for n in givers
            ]
            sums = Merged(self.nbest, [self.places[n] for n in givers]).add_up(counted).sum(1)
            sums = sums.where(sums[:, -1:] > 0, _list_sums(self.nbest, sums))
            is_plain = names.count(name) == 1 and name not in (LISTED, FIRST, GAP)
            columns[name if is_plain else f"{name}.{givers[0] + 1}"] = sums[:, :-1] / sums[
                :, -1:
            ].clamp(min=1)
        return columns


def merge_lists(systems: Sequence[NBest]) -> Merged:
    if len(counts := {len(system) for system in systems}) != 1:
        raise InputError(f"the systems differ in their numbers of sentences: {sorted(counts)}")
    joined = NBest.concatenate([system.bare() for system in systems])
    sentences, order = torch.cat([system.sentence_ids() for system in systems]).sort(stable=True)
    digests = hash_rows(joined.hypotheses.ids, order, (sentences + 1) << 32)
    firsts, numbers = number_by_first_occurrence(digests)
    places = torch.empty_like(order).scatter_(0, order, numbers.long())
    sizes = sentences[firsts].bincount(minlength=len(systems[0]))
    nbest = joined.select_rows(order[firsts], offsets_of(sizes))
    return Merged(nbest, list(places.split([len(system.scores) for system in systems])))


def pool_lists(systems: Sequence[NBest]) -> NBest:
    """The distinct strings of several systems as one list per sentence, ready to be reranked.

    They keep their own features, and gain `SystemLists`, `SystemFirst` and `SystemTotal`. A total
    is the log of the mean probability that the systems give the string. One system passes as it is.
    """
    if len(systems) == 1:
        return systems[0]
    merged = merge_lists(systems)
    nbest = merged.with_system_columns(systems)
    for name, values in merged.own_columns(systems).items():
        nbest = nbest.with_feature(name, values)
    masses = merged.add_up([list_posteriors(system, [POSTERIOR_SCALE]) for system in systems])
    return nbest.ranked_by(masses.mean(1).squeeze(1).log())


def read_side_by_side(
    files: Sequence[tuple[StrPath, ListFormat]], sentences: int | None
) -> Iterator[list[NBest]]:
    """Yield each system's lists for the same consecutive sentences."""
    readers = [NBest.stream(path, format, sentences) for path, format in files]
    pending, done = [NBest.from_lists([]) for _ in files], 0
    while True:
        for system, reader in enumerate(readers):
            if len(pending[system]) == 0 and (block := next(reader, None)):
                pending[system] = block
        counts = list(map(len, pending))
        if not any(counts):
            return
        if not (count := min(counts)):
            short, long = files[counts.index(0)][0], files[counts.index(max(counts))][0]
            raise InputError(f"ends after {done:,} sentences, but {long} goes on", short)
        yield [nbest.slice(0, count) for nbest in pending]
        pending, done = [nbest.slice(count, len(nbest)) for nbest in pending], done + count


@dataclass
class Finisher:
    """Turns lists in a system's tokens into ordinary text, and leaves ordinary text as it is.

    Each file is judged as a whole, by the first block that `unify` sees of it.
    """

    pipeline: TextPipeline | None = None
    in_tokens: list[bool] | None = None

    def unify(self, systems: list[NBest], sources: Sequence[str] | None) -> list[NBest]:
        """All in one form. They stay tokens only if all are, and then `finish` has work left."""
        if self.in_tokens is None and any(len(system.scores) for system in systems):
            self.in_tokens = [self.are_tokens(system.best()) for system in systems]
        if self.in_tokens is None or self.keeps_tokens:
            return systems
        pairs = zip(systems, self.in_tokens, strict=True)
        return [self._decode(system, sources) if tokens else system for system, tokens in pairs]

    def finish(self, nbest: NBest, sources: Sequence[str] | None) -> NBest:
        return self._decode(nbest, sources) if self.keeps_tokens else nbest

    def finish_references(self, lines: list[str], sources: Sequence[str] | None) -> list[str]:
        """References in the system's tokens go the same way as the hypotheses."""
        if self.pipeline and self.in_tokens and any(self.in_tokens) and self.are_tokens(lines):
            return self.pipeline.decode(lines, sources)
        return lines

    @property
    def keeps_tokens(self) -> bool:
        return self.in_tokens is not None and all(self.in_tokens)

    def are_tokens(self, lines: Sequence[str]) -> bool:
        """Whether most lines are as the system writes them before it recases and detokenizes."""
        if self.pipeline is None:
            return False
        sample = [
            " ".join(undo_moses_escapes(x).split()) for x in [*filter(None, lines)][:_SAMPLE_LINES]
        ]
        again = map(undo_moses_escapes, self.pipeline.encode(self.pipeline.decode(sample)))
        return not sample or 2 * sum(map(str.__eq__, sample, again)) > len(sample)

    def _decode(self, nbest: NBest, sources: Sequence[str] | None) -> NBest:
        assert self.pipeline is not None
        own = None if sources is None else [sources[n] for n in nbest.sentence_ids().tolist()]
        return nbest.with_strings(self.pipeline.decode(nbest.hypotheses.lines(), own))
