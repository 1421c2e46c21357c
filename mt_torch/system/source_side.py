"""Turns a user's sentences into the decoder's inputs, a chunk at a time."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import torch

from mt_torch.decode.inputs import Inputs
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import BatchSize
from mt_torch.lattice.batch import Lattices
from mt_torch.syntax.parser import SpacyParser
from mt_torch.syntax.reading import parse_trees, read_trees
from mt_torch.syntax.trees import Trees
from mt_torch.system.folder import System
from mt_torch.system.lattice_side import spell_as_source, split_lattices
from mt_torch.tensors.text import Text

MAX_WORDS = 20_000
MAX_ARCS = 1_000_000
MAX_NODE_ARCS = 2_000  # Time grows faster than this number.

# How much text shares one table of options. That table is all that grows with it.
_CHUNK_CHARACTERS = BatchSize(1 << 18, 1 << 22)
_LIST_SIZE_OF_A_FULL_CHUNK = 100
_CHARACTERS_PER_ARC = 5


class Chunk(NamedTuple):
    sentences: list[str]  # as the user gave them; of a lattice, all its words
    inputs: Inputs


def chunk_characters(device: torch.device, list_size: int) -> int:
    return _CHUNK_CHARACTERS.on(device) // -(-list_size // _LIST_SIZE_OF_A_FULL_CHUNK)


def encode_chunks(
    system: System,
    sentences: Iterable[str] | Lattices,
    list_size: int = 1,
    trees: Trees | StrPath | None = None,
) -> Iterator[Chunk]:
    """`trees`, or the file that it names, covers all the sentences in the system's own tokens."""
    if isinstance(sentences, Lattices):
        if trees is not None:
            raise InputError("lattices have no source trees")
        yield from _encode_lattices(system, sentences, list_size)
        return
    if isinstance(sentences, str):
        raise InputError("expected a list of sentences, not one string")
    maxent, all_trees, first = system.model.maxent, None, 0
    needs_trees = maxent is not None and maxent.needs_trees
    if trees is not None:
        if not needs_trees:
            raise InputError("this system does not use source trees")
        sentences = list(sentences)
        all_trees = (
            trees if isinstance(trees, Trees) else read_trees(trees, _tokenize(system, sentences))
        )
    for run in _runs(sentences, chunk_characters(system.model.device, list_size)):
        if system.source and system.source.morphology and not needs_trees:
            from mt_torch.system.segmented_input import segment_sentences

            yield Chunk(run, Inputs(_within_limits(segment_sentences(system, run))))
            continue
        if all_trees is None:
            text = _tokenize(system, run)
            own_trees = (
                parse_trees(load_parser(system.parser, text.device), text) if needs_trees else None
            )
        else:
            rows = torch.arange(first, first + len(run), device=system.model.device)
            own_trees = all_trees.select(rows)
            text, first = own_trees.words, first + len(run)
        yield Chunk(run, Inputs(_within_limits(Lattices.from_text(text)), own_trees))


@cache
def load_parser(pipeline: str | None, device: torch.device) -> SpacyParser:
    if pipeline is None:
        raise InputError("this BTG variant needs source trees; give --trees or --parser")
    return SpacyParser(pipeline, device)


def _encode_lattices(system: System, lattices: Lattices, list_size: int) -> Iterator[Chunk]:
    device = system.model.device
    most_arcs = chunk_characters(device, list_size) // _CHARACTERS_PER_ARC
    for run in split_lattices(_within_limits(lattices.to(device)), most_arcs):
        spelled = spell_as_source(run, system.source, system.model) if system.source else run
        yield Chunk(run.arc_words().lines(), Inputs(spelled, is_scored=True))


def _within_limits(lattices: Lattices) -> Lattices:
    arcs = lattices.arc_offsets[lattices.node_offsets].diff()
    for sizes, owners, most, unit in (
        (lattices.lengths, None, MAX_WORDS, "words or nodes"),
        (arcs, None, MAX_ARCS, "arcs"),
        (lattices.arc_offsets.diff(), lattices.node_offsets, MAX_NODE_ARCS, "arcs from one node"),
    ):
        if (sizes > most).any():
            size, place = sizes.max(0)
            row = place if owners is None else torch.searchsorted(owners, place, right=True) - 1
            start = lattices.arc_words().select(row[None]).lines()[0][:50]
            cause = f"has {int(size):,} {unit}, and the limit is {most:,}"
            raise InputError(f"the input that starts '{start}' {cause}; split or prune it")
    return lattices


def _tokenize(system: System, sentences: list[str]) -> Text:
    tokens = system.source.encode(sentences) if system.source else sentences
    return Text.from_lines(tokens).to(system.model.device)


def _runs(sentences: Iterable[str], most_characters: int) -> Iterator[list[str]]:
    run, characters = [], 0
    for sentence in sentences:
        run.append(sentence)
        characters += len(sentence) + 1
        if characters > most_characters:
            yield run
            run, characters = [], 0
    if run:
        yield run
