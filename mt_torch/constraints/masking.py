"""Puts a stand-in word in the place of each span of a sentence or a lattice."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise, takewhile
from typing import NamedTuple

import torch
import xxhash

from mt_torch.constraints.glossary import Glossary
from mt_torch.constraints.numbers import NumberRules
from mt_torch.constraints.spans import (
    MAX_SPANS,
    STAND_IN,
    STAND_INS,
    TAGS,
    TRANSLATED,
    Span,
    find_moses_markup,
    find_protected,
    longest_first,
)
from mt_torch.decode.constraints import Constraint, Constraints
from mt_torch.errors import InputError
from mt_torch.lattice.batch import Arc, Lattices
from mt_torch.lattice.graphs import EPSILON
from mt_torch.lattice.respelling import respell_arcs
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import split_words
from mt_torch.tensors.vocabulary import Vocabulary

_HYPHEN = re.compile(rf"(?<={STAND_INS})-(?=[^\W\d])|(?<=[^\W\d])-(?={STAND_INS})")  # of a compound
_STAND_IN = re.compile(STAND_INS)
_MAX_GROWTH = 50  # of a lattice's nodes, when its paths through spans are set apart


class Masked(NamedTuple):
    """A line, and the same with the n-th stand-in for its n-th span."""

    line: str
    text: str
    spans: Sequence[Span] = ()


@dataclass(frozen=True)
class Masker:
    """Finds the spans that a system's settings ask for."""

    target: TextPipeline | None = None
    numbers: NumberRules | None = None
    protects: bool = False
    reads_markup: bool = False
    glossary: Glossary | None = None
    _tokens: dict[str, str] = field(default_factory=dict)

    def mask(self, line: str) -> Masked:
        spans = self._find(line)
        if not spans:
            return Masked(line, line)
        pieces, done = [], 0
        for span in spans:
            pieces.append(line[done : span.start])  # Empty for a tag that a term covers.
            done = max(done, span.end)
        text = _HYPHEN.sub("", STAND_IN.join([*pieces, line[done:]]))
        return Masked(line, _numbered(text, count(), line), spans)

    def tokens(self, span: Span) -> list[str]:
        """Each of the span's translations as the model's tokens."""
        if span.kind not in TRANSLATED or self.target is None:
            return [" ".join(split_words(text)) for text in span.translations]
        self._encode([span])
        return [self._tokens[text] for text in span.translations]

    def constrain(
        self, lattices: Lattices, masked: Sequence[Masked]
    ) -> tuple[Lattices, Constraints]:
        """Give each stand-in among the arcs a word that tells the decoder what it may become."""
        found = [(one.line, span) for one in masked for span in one.spans]
        if not found:
            return lattices, Constraints({}, self.numbers)
        self._encode([span for _, span in found])
        constraints = [
            Constraint(
                "\u00a0".join(line[span.start : span.end].split()) or STAND_IN,
                self._options(span),
                span.kind if span.kind in TAGS else None,
                span.name,
            )
            for line, span in found
        ]
        words = [STAND_IN + xxhash.xxh3_64_hexdigest(repr(one).encode()) for one in constraints]
        named = Text.from_lines(words)
        vocabulary, (_, ids) = Vocabulary.union([lattices.vocabulary, named.vocabulary])
        by_word = [
            ord(w) - ord(STAND_IN) if _STAND_IN.fullmatch(w) else -1
            for w in lattices.vocabulary.words
        ]
        numbers = lattices.ends.new_tensor([*by_word, -1])[lattices.words]
        firsts = lattices.ends.new_tensor([0, *(len(one.spans) for one in masked)]).cumsum(0)
        owners = torch.searchsorted(lattices.node_offsets, lattices.starts(), right=True) - 1
        own = ids[named.ids.values].to(lattices.device)[(firsts[owners] + numbers).clamp_(min=0)]
        arcs = lattices.words.where(numbers < 0, own)
        renamed = Lattices(
            vocabulary,
            lattices.node_offsets,
            lattices.arc_offsets,
            arcs,
            lattices.ends,
            lattices.scores,
        )
        return renamed, Constraints(dict(zip(words, constraints, strict=True)), self.numbers)

    def mask_lattices(self, lattices: Lattices) -> tuple[Lattices, list[Masked]]:
        """Each path is masked as if it were a sentence."""
        words = lattices.vocabulary.words
        has_span = [bool(self._find(word)) for word in words]
        may_start = [self._may_continue(word) for word in words]
        lines = lattices.arc_words().lines()
        if not any(has_span) and not any(may_start):
            return lattices, [Masked(line, line) for line in lines]
        chosen = self._to_rewrite(lattices, has_span, may_start)
        bounds = sorted({0, len(lattices), *chosen, *(number + 1 for number in chosen)})
        parts, masked = [], [Masked(line, line) for line in lines]
        for first, stop in pairwise(bounds):
            parts.append(lattices.slice(first, stop))
            if first in chosen and (rewritten := self._rewrite(parts[-1].to("cpu"))):
                parts[-1], masked[first] = rewritten[0].to(lattices.device), rewritten[1]
        return Lattices.concatenate(parts), masked

    def _find(self, line: str) -> list[Span]:
        spans = list(find_moses_markup(line)) if self.reads_markup else []
        if self.protects:
            spans = longest_first(spans + find_protected(line), len(line))
        elif self.numbers or self.glossary is not None or self.reads_markup:
            private = [Span(*m.span(), "verbatim", (m[0],)) for m in _STAND_IN.finditer(line)]
            spans = longest_first(spans + private, len(line))
        if self.glossary is not None:
            spans = self._with_terms(line, spans, self.glossary)
        numbers = list(self.numbers.find(_blank(line, spans, "\0"))) if self.numbers else []
        if not numbers:
            return spans
        return sorted(spans + longest_first(numbers, len(line)), key=lambda span: span.start)

    @staticmethod
    def _with_terms(line: str, spans: list[Span], glossary: Glossary) -> list[Span]:
        """Tags do not interrupt a term. Those within it move to its ends, in the same order."""
        tags = [span for span in spans if span.kind in TAGS]
        others = [span for span in spans if span.kind not in TAGS]
        starts = {span.start: span for span in others}
        terms = [
            term
            for term in glossary.find(_blank(line, tags, " "))
            if not any(term.start < s.start < term.end < s.end for s in starts.values())
        ]
        merged, place = [], 0
        for span in longest_first(terms + others, len(line)):
            before = list(takewhile(lambda tag: tag.start < span.start, tags[place:]))  # noqa: B023
            within = takewhile(lambda tag: tag.start < span.end, tags[place + len(before) :])  # noqa: B023
            before += takewhile(lambda tag: tag.kind == "opening", within)
            merged += [
                *(t._replace(start=min(t.start, span.start), end=t.end) for t in before),
                span,
            ]
            place += len(before)
        return merged + tags[place:]

    def _options(self, span: Span) -> list[str]:
        options = self.tokens(span)
        if span.kind != "number" or self.numbers is None:
            return options
        followers = self.numbers.followers
        return options + [
            f"{o} {word}" for o in options for word in followers(o.rpartition(" ")[2])
        ]

    def _encode(self, spans: Sequence[Span]) -> None:
        texts = {text for span in spans if span.kind in TRANSLATED for text in span.translations}
        if self.target is not None and (new := sorted(texts - self._tokens.keys())):
            self._tokens.update(zip(new, self.target.encode(new), strict=True))

    def _may_continue(self, text: str) -> bool:
        finders = self.numbers, self.glossary
        return any(finder is not None and finder.may_continue(text) for finder in finders)

    def _to_rewrite(
        self, lattices: Lattices, has_span: list[bool], may_start: list[bool]
    ) -> set[int]:
        """The lattices with a span on an arc, or with a word that the next one may join."""

        def on_arcs(flags: list[bool], of_epsilon: bool) -> torch.Tensor:
            return torch.tensor([*flags, of_epsilon], device=lattices.device)[lattices.words]

        # Only a number word can extend a number, but any word may be part of a term.
        joiners = self.numbers.source.lexicon.joiners if self.numbers else ()
        may_follow = [
            self.glossary is not None or starts or word in joiners
            for word, starts in zip(lattices.vocabulary.words, may_start, strict=True)
        ]
        arcs = lattices.arcs()
        is_joined = on_arcs(may_start, False) & torch.isin(
            arcs.ends, arcs.starts[on_arcs(may_follow, True)]
        )
        nodes = arcs.starts[is_joined | on_arcs(has_span, False)]
        return set((torch.searchsorted(lattices.node_offsets, nodes, right=True) - 1).tolist())

    def _rewrite(self, lattice: Lattices) -> tuple[Lattices, Masked] | None:
        """Words that may still join a span wait in the state, so each node becomes several."""
        spellings = [*lattice.vocabulary.words, ""]
        rows = Ragged(torch.arange(len(lattice.words), device="cpu"), lattice.arc_offsets).tolist()
        words, ends, scores = lattice.words.tolist(), lattice.ends.tolist(), lattice.scores.tolist()
        waiting: list[dict[tuple[str, ...], None]] = [{(): None}, *({} for _ in rows)]
        arcs: dict[tuple[int, tuple[str, ...]], list[tuple[Masked, float, tuple]]] = {}
        final = len(rows) - 1
        for node, row in enumerate(rows[:-1]):
            for held in waiting[node]:
                leaving = arcs[node, held] = []
                for arc in row:
                    pending = (*held, spellings[words[arc]]) if words[arc] != EPSILON else held
                    cut = len(pending) if ends[arc] == final else self._settled(pending)
                    waiting[ends[arc]][pending[cut:]] = None
                    done = self.mask(" ".join(pending[:cut]))
                    leaving.append((done, scores[arc], (ends[arc], pending[cut:])))
            if len(arcs) > _MAX_GROWTH * (len(rows) + _MAX_GROWTH):
                start = lattice.arc_words().lines()[0][:50]
                cause = "has too many paths through numbers and terms; prune it"
                raise InputError(f"the lattice that starts '{start}' {cause}")
        pieces = [done for leaving in arcs.values() for done, _, _ in leaving]
        if not any(piece.spans for piece in pieces):
            return None
        numbers = {state: number for number, state in enumerate([*arcs, (final, ())])}
        shape = [
            [Arc("", score, numbers[end] - numbers[state]) for _, score, end in leaving]
            for state, leaving in arcs.items()
        ]
        joined, counter = _joined(pieces), count()
        texts = Text.from_lines(_numbered(piece.text, counter, joined.line) for piece in pieces)
        return respell_arcs(Lattices.from_arcs([shape]), texts), joined

    def _settled(self, words: tuple[str, ...]) -> int:
        """How many of a path's waiting words no later word can affect."""
        cuts = (cut for cut in range(len(words)) if self._may_continue(" ".join(words[cut:])))
        if (cut := next(cuts, len(words))) in (0, len(words)):
            return cut
        spans = self._find(" ".join(words))
        while cut and any(s.start < len(" ".join(words[:cut])) < s.end for s in spans):
            cut -= 1
        return cut


def _numbered(text: str, numbers: Iterator[int], line: str) -> str:
    """Make each stand-in a word, and give it the next number."""

    def next_one(_: re.Match[str]) -> str:
        if (number := next(numbers)) == MAX_SPANS:
            cause = f"has over {MAX_SPANS:,} numbers, tags and terms; split it"
            raise InputError(f"the input that starts '{line[:50]}' {cause}")
        return f" {chr(ord(STAND_IN) + number)} "

    return _STAND_IN.sub(next_one, text)


def _blank(line: str, spans: Sequence[Span], filler: str) -> str:
    if not spans:
        return line
    letters = list(line)
    for span in spans:
        letters[span.start : span.end] = filler * (span.end - span.start)
    return "".join(letters)


def _joined(pieces: Sequence[Masked]) -> Masked:
    def shifted() -> Iterator[Span]:
        offset = 0
        for piece in pieces:
            yield from (s._replace(start=s.start + offset, end=s.end + offset) for s in piece.spans)
            offset += len(piece.line) + 1

    line, text = (" ".join(piece[field] for piece in pieces) for field in (0, 1))  # type: ignore[misc]
    return Masked(line, text, list(shifted()))
