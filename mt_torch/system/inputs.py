"""Turns a user's sentences or lattices into the decoder's inputs, a chunk at a time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch

from mt_torch.constraints.masking import Masked, Masker
from mt_torch.constraints.spans import STAND_IN, STAND_INS, Span
from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.decode.search import Inputs
from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.features.model import LogLinearModel
from mt_torch.kernels.devices import BatchSize
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.graphs import EPSILON
from mt_torch.lattice.respelling import respell_arcs
from mt_torch.nbest.lists import NBest
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.morphology.approximation import SIMILAR_WORDS, KnownSegments
from mt_torch.preprocess.morphology.model import NOTATIONS, Morphology
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.syntax.parser import SpacyParser
from mt_torch.syntax.reading import parse_trees, read_trees
from mt_torch.syntax.trees import Trees
from mt_torch.tensors.batching import split_runs
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import split_words

MAX_WORDS = 20_000
MAX_ARCS = 1_000_000
MAX_NODE_ARCS = 2_000  # Time grows faster than this number.

# How much text shares one table of options. That table is all that grows with it.
_CHUNK_CHARACTERS = BatchSize(1 << 18, 1 << 22)
_LIST_SIZE_OF_A_FULL_CHUNK = 100
_CHARACTERS_PER_ARC = 5
_EPSILON_GROWTH = 8  # about how many times more room a lattice with epsilons takes

_known_segments: WeakKeyDictionary[LogLinearModel, KnownSegments] = WeakKeyDictionary()


class Chunk(NamedTuple):
    sentences: list[str]  # as the user gave them; of a lattice, all its words
    inputs: Inputs
    masked: list[Masked]


def chunk_characters(device: torch.device, list_size: int) -> int:
    return _CHUNK_CHARACTERS.on(device) // -(-list_size // _LIST_SIZE_OF_A_FULL_CHUNK)


@cache
def load_parser(pipeline: str | None, device: torch.device) -> SpacyParser:
    if pipeline is None:
        raise InputError("this BTG variant needs source trees; give trees or a parser")
    return SpacyParser(pipeline, device)


@dataclass(frozen=True)
class InputReader:
    """The parts of a system that decide how it reads."""

    model: LogLinearModel
    search: SearchSettings
    source: TextPipeline | None
    parser: str | None
    masker: Masker

    def chunks(
        self, sentences: TextLike | Lattices, list_size: int, trees: Trees | StrPath | None
    ) -> Iterator[Chunk]:
        """`trees`, or the file that it names, covers all sentences in the system's own tokens."""
        size = chunk_characters(self.model.device, list_size)
        if isinstance(sentences, Lattices):
            if trees is not None:
                raise InputError("lattices have no source trees")
            return self._read_lattices(sentences, size // _CHARACTERS_PER_ARC)
        if isinstance(sentences, str):
            raise InputError("expected a list of sentences or a Path, not one string")
        return self._read_text(as_lines(sentences, "the input"), size, trees)

    def _read_text(
        self, sentences: list[str], most_characters: int, trees: Trees | StrPath | None
    ) -> Iterator[Chunk]:
        maxent, morphology = self.model.maxent, self.source and self.source.morphology
        needs_trees, first = maxent is not None and maxent.needs_trees, 0
        if trees is not None and not needs_trees:
            raise InputError("this system does not use source trees")
        if trees is not None and not isinstance(trees, Trees):
            trees = read_trees(trees, self._tokenize(sentences))
        for run in _runs(sentences, most_characters):
            masked, own_trees, segments = list(map(self.masker.mask, run)), None, None
            texts = [one.text for one in masked]
            if trees is not None:
                rows = torch.arange(first, first + len(run), device=self.model.device)
                own_trees, first = trees.select(rows), first + len(run)
                words, masked = self._mask_in_place(own_trees.words, masked)
                lattices = Lattices.from_text(words)
            elif morphology and not needs_trees:
                lattices, segments = self._segment(texts, morphology)
            else:
                text = self._tokenize(texts)
                lattices = Lattices.from_text(text)
                if needs_trees:
                    own_trees = parse_trees(load_parser(self.parser, text.device), text)
            lattices, constraints = self.masker.constrain(_within_limits(lattices), masked)
            yield Chunk(run, Inputs(lattices, own_trees, False, constraints, segments), masked)

    def unmask(self, chunk: Chunk, nbest: NBest) -> NBest:
        """Source positions count the tokens of the sentences as they were given."""
        fields = {
            "alignment": 1,
            "segmentation": 2,
            "bracketing": 2,
        }  # their leading source columns
        fields = {name: width for name, width in fields.items() if getattr(nbest, name) is not None}
        counts_tokens = nbest.source_paths is None and chunk.inputs.lattices.is_text
        if chunk.inputs.trees is not None and self.parser is None:
            counts_tokens = False  # Given trees keep the positions.
        if not (fields and counts_tokens and any(one.spans for one in chunk.masked)):
            return nbest
        places, changes = self._unmasked_places(chunk.masked), {}
        for name, width in fields.items():
            rows = getattr(nbest, name)
            firsts, values = (
                places.offsets[nbest.sentence_ids()[rows.row_ids()]],
                rows.values.clone(),
            )
            values[:, :width] = places.values[firsts[:, None] + values[:, :width]]
            changes[name] = rows.with_values(values)
        return replace(nbest, **changes)

    def _unmasked_places(self, masked: Sequence[Masked]) -> Ragged:
        """For each token of the masked sentences, and for their ends, its place among the tokens of
        the sentences as they were given."""
        sides = (self._tokenize([one[side] for one in masked]).lines() for side in (1, 0))  # type: ignore[misc]
        rows = [_places_among(*map(split_words, pair)) for pair in zip(*sides, strict=True)]
        return Ragged.from_lists(rows, device=self.model.device)

    def _mask_in_place(self, words: Text, masked: list[Masked]) -> tuple[Text, list[Masked]]:
        """Given trees fix the number of tokens, so stand-ins for nothing fill each span up."""
        if not any(one.spans for one in masked):
            return words, masked
        lines, filled = [], []
        tokens = self._tokenize([one.text for one in masked]).lines()
        for one, own, places in zip(
            masked, tokens, self._unmasked_places(masked).tolist(), strict=True
        ):
            line, filler = [], chr(ord(STAND_IN) + len(one.spans))
            for token, (start, stop) in zip(split_words(own), pairwise(places), strict=True):
                if stop == start or (stop > start + 1 and not re.fullmatch(STAND_INS, token)):
                    cause = "has a span that splits a token, so its tree does not fit; use a parser"
                    raise InputError(f"the input that starts '{one.line[:50]}' {cause}")
                line += [token, *[filler] * (stop - start - 1)]
            lines.append(" ".join(line))
            filled.append(one._replace(spans=[*one.spans, Span(0, 0, "words", ("",))]))
        return Text.from_lines(lines).to(words.device), filled

    def _tokenize(self, sentences: list[str]) -> Text:
        tokens = self.source.encode(sentences) if self.source else sentences
        return Text.from_lines(tokens).to(self.model.device)

    def _segment(self, sentences: list[str], morphology: Morphology) -> tuple[Lattices, Text]:
        """All segmentations, and the finest.

        The BTG decoder takes one path, so there an unknown word has one stand-in at most.
        """
        model = self.model
        assert self.source is not None
        if model not in _known_segments:
            translations: dict[str, int] = {}
            for table in model.tables.values():
                translations |= _count_translations(table)
            _known_segments[model] = KnownSegments(translations, NOTATIONS[morphology.notation])
        stand_ins = morphology.approximate * (1 if self.search.decoder == "btg" else SIMILAR_WORDS)
        analyses = morphology.analyse(self.source.words(sentences))
        repair = partial(_known_segments[model].repair, stand_ins=stand_ins)
        lattices = morphology.lattices(Text.from_lines(analyses).to(model.device), repair)
        return lattices, Text.from_lines(morphology.segment(analyses)).to(model.device)

    def _read_lattices(self, lattices: Lattices, most_arcs: int) -> Iterator[Chunk]:
        """In runs of about so many arcs, or fewer where there are epsilons."""
        lattices = _within_limits(lattices.to(self.model.device))
        bounds = lattices.arc_offsets[lattices.node_offsets]
        has_epsilons = offsets_of(lattices.words == EPSILON)[bounds].diff() > 0
        sizes = (bounds.diff() + 1) * torch.where(has_epsilons, _EPSILON_GROWTH, 1)
        for first, stop in split_runs(sizes, most_arcs):
            run = lattices.slice(first, stop)
            spelled, masked = self.masker.mask_lattices(run)
            spelled = self._spell_as_source(spelled, self.source) if self.source else spelled
            spelled, constraints = self.masker.constrain(spelled, masked)
            yield Chunk(run.arc_words().lines(), Inputs(spelled, None, True, constraints), masked)

    def _spell_as_source(self, lattices: Lattices, source: TextPipeline) -> Lattices:
        """A word that a table knows, as it is or in the system's casing, is a token already.

        Any other is tokenized on its own. A first word always takes the system's casing.
        """
        is_first = torch.isin(lattices.starts(), lattices.node_offsets)
        keys, rows = (2 * lattices.words + is_first).unique(return_inverse=True)
        spellings = [*lattices.vocabulary.words, ""]  # The last is EPSILON's.
        written = [spellings[word] for word in (keys >> 1).tolist()]
        cased = source.apply_casing(written)
        tokens = [
            word if is_known and not key & 1 else other
            for word, other, is_known, key in zip(
                written, cased, self._are_known(written), keys.tolist(), strict=True
            )
        ]
        if raw := [row for row, is_known in enumerate(self._are_known(tokens)) if not is_known]:
            for row, line in zip(raw, source.encode([written[row] for row in raw]), strict=True):
                tokens[row] = line
        return respell_arcs(lattices, Text.from_lines(tokens).to(lattices.device).select(rows))

    def _are_known(self, words: list[str]) -> list[bool]:
        """An empty word counts as known."""
        text, tables = Text.from_lines(words), self.model.tables.values()
        ids = torch.stack([text.ids_in(table.source_vocabulary).values for table in tables])
        return (text.ids.filter(ids.amax(0) < 0).lengths == 0).tolist()


def _places_among(tokens: list[str], others: list[str]) -> list[int]:
    """Where each token starts among the others, and their number. Unequal ones share a stretch."""
    places = [len(others)] * (len(tokens) + 1)
    for _, start, end, other_start, other_end in SequenceMatcher(
        None, tokens, others, False
    ).get_opcodes():
        for step in range(end - start):
            places[start + step] = min(other_start + step, max(other_end - 1, 0))
    return places


def _count_translations(table: PhraseTable) -> dict[str, int]:
    """For each source word that has any on its own."""
    words = table.source_vocabulary.words
    counts = table.translation_counts(torch.arange(len(words), device=table.device))
    return {word: count for word, count in zip(words, counts.tolist(), strict=True) if count}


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
