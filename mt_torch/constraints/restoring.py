"""Gives the spans in a translation their exact form again, after casing and detokenizing."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, takewhile

from rapidfuzz.distance import Indel

from mt_torch.constraints.masking import Masked, Masker
from mt_torch.constraints.spans import STAND_IN, TAGS, TRANSLATED, Span
from mt_torch.preprocess.casing import is_in_capitals
from mt_torch.preprocess.source_case import Link
from mt_torch.tensors.tokens import split_words

Links = Sequence[Sequence[Link]] | None


def restore_spans(
    masker: Masker,
    sources: Sequence[Masked],
    tokens: Sequence[str],
    links: Links,
    decode: Callable[[list[str], Links], list[str]],
) -> list[str]:
    """`decode` makes ordinary text of the translations' words, given their links to the sources."""
    words, own_links, restorers = list(tokens), links and list(links), {}
    for row, (line, source) in enumerate(zip(tokens, sources, strict=True)):
        if source.spans:
            restorers[row] = restorer = _Restorer(masker, line, source)
            words[row] = " ".join(restorer.words)
            if isinstance(own_links, list):
                own_links[row] = restorer.renumber(own_links[row])
    lines = decode(words, own_links)
    for row, restorer in restorers.items():
        lines[row] = restorer.restore(lines[row])
    if masker.numbers is None:
        return lines
    return list(map(masker.numbers.separate, lines, (source.line for source in sources)))


class _Restorer:
    """One translation. A pipeline gets its `words`: no tags, and a stand-in for what is verbatim.

    Spans are found by their tokens, so this serves any hypothesis of a list.
    """

    def __init__(self, masker: Masker, tokens: str, source: Masked) -> None:
        self.source, given = source, split_words(tokens)
        found = _locate(given, source.spans, masker.tokens)
        self.words: list[str] = []
        self.places: dict[int, int] = {}  # of the tokens among the words
        self._exact: list[tuple[int, int, Span, str]] = []  # the first and last word of each form
        self._tags: dict[int, list[Span]] = {}  # by the word that they precede
        place = 0
        while place < len(given):
            span, form, size = found.get(place, (None, "", 1))
            first = len(self.words)
            if span is None or span.kind in TRANSLATED:
                self.places |= {place + step: first + step for step in range(size)}
                self.words += given[place : place + size]
            elif span.kind == "verbatim":
                self.words.append(STAND_IN)
            else:
                self._tags.setdefault(first, []).append(span)
            if span is not None and span.kind not in TAGS:
                self._exact.append((first, len(self.words) - 1, span, form))
            place += size

    def renumber(self, links: Iterable[Sequence[int]]) -> list[tuple[int, int]]:
        return [(source, self.places[target]) for source, target in links if target in self.places]

    def restore(self, line: str) -> str:
        """`line` is what the pipeline made of the words."""
        starts, ends = _find_words(self.words, line)
        edits = [
            (starts[first], ends[last], self._cased(span, form, line, starts[first]))
            for first, last, span, form in self._exact
        ]
        for word, tags in self._tags.items():
            start = ends[word - 1] if word else 0
            end = starts[word] if word < len(starts) else len(line)
            is_inner = 0 < word < len(starts)
            edits.append((start, end, self._join(tags, line[start:end], is_inner)))
        pieces, done = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [line[done:start], text]
            done = max(done, end)
        return "".join([*pieces, line[done:]]).strip(" ")

    def _cased(self, span: Span, form: str, line: str, start: int) -> str:
        """A form in lower case follows its sentence: at its start, and in a line of capitals."""
        if span.kind not in TRANSLATED or not form.islower():
            return form
        written = line[start : start + len(form)]
        if is_in_capitals(self.source.text) and written.lower() == form.lower():
            return written
        before = line[:start].rstrip(" \"'«“„¿¡(-–—\u00a0\u202f")
        starts_sentence = not before or before[-1] in ".!?…"
        return line[start] + form[1:] if starts_sentence and line[start].isupper() else form

    def _join(self, tags: Sequence[Span], space: str, is_inner: bool) -> str:
        """Tags cling to what they enclose. One without a partner keeps the source's spaces."""
        line = self.source.line
        before = [tag.start > 0 and line[tag.start - 1].isspace() for tag in tags]
        after = [line[tag.end : tag.end + 1].isspace() for tag in tags]
        texts = [tag.translations[0] for tag in tags]
        is_break = len(tags) > 1 or tags[0].kind == "lone"  # such as </li><li> or <br/>
        closes_only = all(tag.kind == tags[0].kind != "lone" for tag in tags)
        if (
            is_break
            and not closes_only
            and not any(before + after)
            and (" " in line or len(tags) == 1)
        ):
            space = ""
        leaning = (
            tag.kind == "closing" or (tag.kind == "lone" and not spaced)
            for tag, spaced in zip(tags, before, strict=True)
        )
        count = len(list(takewhile(bool, leaning)))
        if not is_inner and len(tags) == 1 and tags[0].kind == "lone":
            return " " * before[0] + texts[0] + " " * after[0]
        texts = [
            text
            + " "
            * (spaced and (place + 1 < len(tags) or tag.kind == "lone") and place + 1 != count)
            for place, (tag, text, spaced) in enumerate(zip(tags, texts, after, strict=True))
        ]
        if 0 < count < len(tags) and after[count - 1]:
            space = space or " "
        return "".join([*texts[:count], space, *texts[count:]])


def _locate(
    tokens: list[str], spans: Sequence[Span], tokens_of: Callable[[Span], list[str]]
) -> dict[int, tuple[Span, str, int]]:
    """By the place of its first token: each span, the form that it took, and its size."""
    places: dict[str, list[int]] = {}
    for place, token in enumerate(tokens):
        places.setdefault(token, []).append(place)
    forms = [
        (line.split(" "), number, form)
        for number, span in enumerate(spans)
        for line, form in zip(tokens_of(span), span.translations, strict=True)
    ]
    found, placed, taken = {}, set(), bytearray(len(tokens))
    for own, number, form in sorted(forms, key=lambda entry: -len(entry[0])):
        candidates = () if number in placed else places.get(own[0], ())
        for place in candidates:
            stop = place + len(own)
            if not taken[place] and tokens[place:stop] == own and not any(taken[place:stop]):
                found[place], taken[place:stop] = (spans[number], form, len(own)), b"\1" * len(own)
                placed.add(number)
                break
    return found


def _find_words(words: Sequence[str], line: str) -> tuple[list[int], list[int]]:
    """Where each word starts and ends in the line, which may differ in case, spaces and marks."""
    letters = [place for place, letter in enumerate(line) if not letter.isspace()]
    joined, written = "".join("".join(words).split()), "".join(line.split())
    bounds = [0, *accumulate(len("".join(word.split())) for word in words)]
    if len(joined) != len(written):
        moved = [len(written)] * (len(joined) + 1)
        sides = ([letter.lower()[0] for letter in side] for side in (joined, written))
        for edit in Indel.opcodes(*sides):
            for step in range(edit.src_end - edit.src_start):
                moved[edit.src_start + step] = edit.dest_start + step * (edit.tag == "equal")
        bounds = [moved[bound] for bound in bounds]
    starts = [letters[bound] if bound < len(letters) else len(line) for bound in bounds[:-1]]
    ends = [letters[bound - 1] + 1 if bound else 0 for bound in bounds[1:]]
    return starts, [max(pair) for pair in zip(starts, ends, strict=True)]
