"""Translates SRT and WebVTT subtitles: cues are joined into sentences, and cut back into cues.

Only the lines of text change. Numbers, times, positions, comments and styles stay as they are.
"""

import io
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from operator import attrgetter
from typing import Literal, NamedTuple

import regex

from mt_torch.corpus.lines import stream_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.preprocess.casing import CaptionState
from mt_torch.preprocess.words import ends_unspaced, starts_unspaced

SubtitleFormat = Literal["srt", "vtt"]
Translate = Callable[..., list[str]]  # as `Translator.translate`

_LONGEST_PAUSE = 3.0  # seconds within a sentence
_LONGEST_SENTENCE = 300  # characters before a comma ends it, and half as many as end it anywhere
_REACH = 12  # how many possible breaks are tried on either side of the proportional place

_TIMES = regex.compile(r"\s*\d+:\d\d[\d:.,]*\s*[-–—]+ ?>|[^<>\p{L}]*-->")
_TAG = r"</?[\p{L}\d][^<>]*>|\{(?:\\|[a-zA-Z]:)[^{}]*\}"
_TAGS = regex.compile(_TAG)
_SPEAKER = r"[-‐–—](?![-\d])|>>+|(?:&gt;){2,}"
_LEADING = regex.compile(rf"(?:{_TAG}|{_SPEAKER}|[\s♪♫\p{{Cf}}]|&(?:lrm|rlm|nbsp);)*+")
_TRAILING = regex.compile(rf"(?r)(?:{_TAG}|[\s♪♫\p{{Cf}}]|&(?:lrm|rlm|nbsp);)*+")
_NEW_TURN = regex.compile(rf"{_SPEAKER}|[♪♫]")
_VOICE = regex.compile(r"<v[\s.][^<>]*>")
_END = r"""[\p{Sentence_Terminal}…]\s?[\p{Pe}\p{Pf}"'“«]*"""
_ENDS_SENTENCE = regex.compile(rf"{_END}$")
_INNER_END = regex.compile(
    rf"(?<={_END})(\s+(?:{_SPEAKER})\s*|\s+(?=[\p{{Lu}}\p{{Lo}}¿¡]))|(?<=[。！？])(?=\p{{L}})"
)
_ABBREVIATION = regex.compile(r"(?<!\w)\p{Lu}(?:[b-df-hj-np-tv-xz]{0,3}|rof)\.$")
_DESCRIPTION = regex.compile(r"[\[(（【].*[\])）】]")  # such as [applause]
_TRAILS_OFF, _RESUMES = regex.compile(r"(?:\.\.\.|…)$"), regex.compile(r"(?:\.\.\.|…)\s*")
_HAS_WORDS = regex.compile(r"[\p{L}\p{N}]")
_PAUSES = regex.compile(r"[\p{Term}\p{Pd}\p{Pe}\p{Pf}…]")
_BAD_BREAK = regex.compile(r"(?<=\d\s)\d{3}(?!\d)|[»%]|(?<=[«\p{Pd}]\s)(?<!\w\s\p{Pd}\s)")


class _Cue(NamedTuple):
    start: float  # seconds
    end: float
    lines: list[int]  # the places of its text among the file's lines


@dataclass
class _Piece:
    """What one line of a cue holds of one sentence, between the marks that are not translated."""

    cue: int
    line: int
    before: str
    text: str
    after: str
    starts_turn: bool
    continues: bool = False  # the sentence of the piece before


def translate_subtitles(translate: Translate, path: StrPath, format: SubtitleFormat) -> list[str]:
    """The lines of the file, with the text of every cue translated."""
    lines = list(stream_lines(path, takes_mac_ends=True))
    cues = _find_cues(lines, format, path)
    pieces = [piece for number, cue in enumerate(cues) for piece in _pieces(number, cue, lines)]
    sentences = list(_sentences(pieces, cues))
    while sentences:
        sentences = list(_translate_sentences(translate, sentences, format))
    written: dict[int, str | None] = {}
    for _, of_cue in groupby(pieces, attrgetter("cue")):
        written |= _write_cue(list(of_cue), format)
    final = (written.get(place, line) for place, line in enumerate(lines))
    return [line for line in final if line is not None]


def _translate_sentences(
    translate: Translate, sentences: list[list[_Piece]], format: SubtitleFormat
) -> Iterator[list[_Piece]]:
    """Change the pieces' texts. Yield, cue by cue, those whose translation was too short."""
    for continues in False, True:
        chosen = [pieces for pieces in sentences if pieces[0].continues == continues]
        sources = [_join(piece.text for piece in pieces) for pieces in chosen]
        if format == "vtt":
            sources = [source.replace("&amp;", "&") for source in sources]
        texts = translate(sources, captions=CaptionState(not continues, follows_on=False))
        for pieces, source, text in zip(chosen, sources, texts, strict=True):
            if not _share_out(text if _HAS_WORDS.search(text) else source, pieces):
                yield from (list(of_cue) for _, of_cue in groupby(pieces, attrgetter("cue")))


def _find_cues(lines: list[str], format: SubtitleFormat, path: StrPath) -> list[_Cue]:
    """The library passes over a damaged cue in silence, so each line of times is accounted for."""
    import webvtt
    from webvtt.errors import MalformedCaptionError, MalformedFileError

    trimmed = "\n".join(line.strip() or line for line in lines).lstrip()
    try:
        parsed = webvtt.from_buffer(io.StringIO(f"{trimmed}\n\n"), format)
    except (MalformedFileError, MalformedCaptionError) as error:
        start = "WEBVTT" if format == "vtt" else "a cue's number and then its times"
        raise InputError(
            f"is not {format.upper()} ({error}); it starts with {start}", path
        ) from None
    captions = [caption for caption in parsed.captions if caption.raw_text.strip()]
    cues: list[_Cue] = []
    for place, line in enumerate(lines):
        if not _TIMES.match(line):
            continue
        caption = captions[len(cues)] if len(cues) < len(captions) else None
        wanted = [text.strip() for text in caption.lines if text.strip()] if caption else []
        filled = (p for p in range(place + 1, len(lines)) if lines[p].strip())
        places = [p for p, _ in zip(filled, wanted, strict=False)]
        is_inside = bool(cues) and place <= cues[-1].lines[-1]
        if caption and not is_inside and [lines[p].strip() for p in places] == wanted:
            cues.append(_Cue(_seconds(caption.start), _seconds(caption.end), places))
        elif is_inside or "".join(lines[place + 1 : place + 2]).strip():
            example = "00:01:02.000 --> 00:01:04.500".replace(".", "," if format == "srt" else ".")
            cause = "its number and then " * (format == "srt") + f"times such as {example}"
            raise InputError(f"this cue cannot be read; it needs {cause}", path, place + 1)
    return cues


def _seconds(time: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(reversed(time.split(":"))))


def _pieces(number: int, cue: _Cue, lines: list[str]) -> Iterator[_Piece]:
    """Tags that enclose whole lines stay there. Those around some words go along with them."""
    text = "\n".join(lines[place] for place in cue.lines)
    spans, start = [], 0  # of each line: its start, its words' start and end, and its end
    for place in cue.lines:
        end = start + len(lines[place])
        first = _LEADING.match(text, start, end).end()
        spans.append((start, first, _TRAILING.match(text, first, end).start(), end))
        start = end + 1
    moving = {
        tag.start(): tag[0]
        for pair in _pairs(text)[0]
        if any(first <= tag.start() < last for tag in pair for _, first, last, _ in spans)
        for tag in pair
    }

    def parted(start: int, end: int) -> tuple[str, str]:
        """What stays of some marks, and the tags among them that go along with the words."""
        staying = _TAGS.sub(
            lambda tag: "" if start + tag.start() in moving else tag[0], text[start:end]
        )
        return staying, "".join(
            tag for place, tag in sorted(moving.items()) if start <= place < end
        )

    for place, (start, first, last, end) in zip(cue.lines, spans, strict=True):
        if not _HAS_WORDS.search(_plain(text[first:last])):
            yield _Piece(number, place, text[start:end], "", "", True)
            continue
        (before, opened), (after, closed) = parted(start, first), parted(last, end)
        rest, done = opened + text[first:last] + closed, 0
        for gap in _INNER_END.finditer(rest):
            head, mark = rest[done : gap.start()], gap[0]
            if not _ABBREVIATION.search(head) and not _pairs(head)[1]:
                yield _Piece(
                    number, place, before, head, "", bool(_NEW_TURN.search(_plain(before)))
                )
                before, done = mark.lstrip(), gap.end()
        yield _Piece(
            number, place, before, rest[done:], after, bool(_NEW_TURN.search(_plain(before)))
        )


def _pairs(text: str) -> tuple[list[tuple[regex.Match[str], ...]], list[regex.Match[str]]]:
    """The tags that pair up, and the others."""
    pairs, unpaired = [], list[regex.Match[str]]()
    for tag in _TAGS.finditer(text):
        openers = [other for other in unpaired if _closing(other[0]) == tag[0].lower()]
        if openers:
            pairs.append((openers[-1], tag))
            unpaired.remove(openers[-1])
        else:
            unpaired.append(tag)
    return pairs, unpaired


def _closing(tag: str) -> str:
    name = regex.match(r"<(\p{L}\w*)", tag)
    return f"</{name[1].lower()}>" if name else ""


def _plain(text: str) -> str:
    return _TAGS.sub("", text)


def _sentences(pieces: Sequence[_Piece], cues: Sequence[_Cue]) -> Iterator[list[_Piece]]:
    # A time stamp or a style that has no end must not wander into another cue.
    closed = set()
    for number, of_cue in groupby(pieces, attrgetter("cue")):
        if _pairs(" ".join(piece.text for piece in of_cue))[1]:
            closed.add(number)
    sentence: list[_Piece] = []
    voice = None
    for piece in (piece for piece in pieces if piece.text):
        earlier_voice, voice = voice, next(iter(_VOICE.findall(piece.before)), voice)
        if sentence:
            last, length = sentence[-1], sum(len(each.text) for each in sentence)
            goes_on = voice == earlier_voice and _goes_on(last, piece)
            piece.continues = goes_on and _plain(piece.text)[0].islower()
            is_apart = last.cue != piece.cue and (
                not -0.1 <= cues[piece.cue].start - cues[last.cue].end <= _LONGEST_PAUSE
                or length > _LONGEST_SENTENCE * (1 if _PAUSES.match(last.text[-1:]) else 2)
                or bool(closed & {last.cue, piece.cue})
            )
            is_inside_tag = last.cue == piece.cue and _pairs(_join(p.text for p in sentence))[1]
            if not is_inside_tag and (is_apart or not goes_on):
                yield sentence
                sentence = []
            elif (dots := _TRAILS_OFF.search(last.text)) and (more := _RESUMES.match(piece.text)):
                last.text, last.after = last.text[: dots.start()], dots[0] + last.after
                piece.before, piece.text = piece.before + more[0], piece.text[more.end() :]
        sentence.append(piece)
    if sentence:
        yield sentence


def _goes_on(last: _Piece, piece: _Piece) -> bool:
    ours, theirs = _plain(last.text).strip(), _plain(piece.text).strip()
    if (
        piece.starts_turn
        or last.line == piece.line
        or any(map(_DESCRIPTION.fullmatch, (ours, theirs)))
    ):
        return False
    if _TRAILS_OFF.search(ours):
        return theirs[0].islower() or bool(_RESUMES.match(theirs))
    return not _ENDS_SENTENCE.search(ours) or bool(_ABBREVIATION.search(ours))


def _join(texts: Iterable[str]) -> str:
    joined = ""
    for text in filter(None, texts):
        is_unspaced = ends_unspaced(_plain(joined[-200:])) and starts_unspaced(_plain(text))
        joined += text if is_unspaced or not joined else f" {text}"
    return joined


def _share_out(translation: str, sentence: list[_Piece]) -> bool:
    """Give each piece its part, unless some cue would get none. A line may be left without."""
    cues = [list(of_cue) for _, of_cue in groupby(sentence, attrgetter("cue"))]
    parts = _cut(translation, [_join(piece.text for piece in of_cue) for of_cue in cues])
    if not all(parts):
        return False
    for of_cue, part in zip(cues, _balanced(parts), strict=True):
        for piece, text in zip(of_cue, _cut(part, [p.text for p in of_cue]), strict=True):
            piece.text = text
    return True


def _cut(text: str, sources: Sequence[str]) -> list[str]:
    """Parts in about the proportions of the sources, which prefer to end at punctuation."""
    breaks = _breaks(text) if len(sources) > 1 else []
    count = min(len(sources), len(breaks) + 1)
    ends = list(accumulate(len(_plain(source)) for source in sources[:count]))
    length = len(_plain(text))
    # For each break that the last cut may take: the least cost so far, and the cuts that have it.
    paths: dict[int, tuple[float, tuple[int, ...]]] = {-1: (0.0, ())}
    for number, (source, end) in enumerate(zip(sources, ends[:-1], strict=False)):
        ideal, latest = length * end / ends[-1], len(breaks) - (count - 1 - number)
        nearest = min(bisect_left(breaks, ideal, key=attrgetter("letters")), latest)
        first = max(nearest - _REACH, min(paths) + 1)
        expects_pause = bool(_PAUSES.match(_plain(source).rstrip()[-1:]))
        following = {}
        for place in range(first, min(first + 2 * _REACH, latest) + 1):
            cost, cuts = min(path for last, path in paths.items() if last < place)
            option = breaks[place]
            cost += abs(option.letters - ideal) * count / length + option.cost
            cost -= option.is_pause * (0.45 if expects_pause else 0.1)
            following[place] = cost, (*cuts, option.place)
        paths = following
    parts = [text[a:b].strip() for a, b in pairwise([0, *min(paths.values())[1], len(text)])]
    return parts + [""] * (len(sources) - count)


class _Break(NamedTuple):
    place: int  # in the text
    letters: int  # before it, without the tags
    is_pause: bool
    cost: float


def _breaks(text: str) -> list[_Break]:
    """Where Unicode lets a line end: at spaces, or in a script without any, between its words."""
    from icu4py.breakers import LineBreaker, WordBreaker

    hidden = {place for tag in _TAGS.finditer(text) for place in range(*tag.span())}
    places = [place for place in range(len(text)) if place not in hidden]
    plain, pairs = _plain(text), _pairs(text)[0]
    word_ends = set(accumulate(map(len, WordBreaker(plain, "und"))))
    breaks = []
    for letters in list(accumulate(map(len, LineBreaker(plain, "und"))))[:-1]:
        head, tail = plain[:letters], plain[letters:]
        is_gap = head[-1] == " " or ends_unspaced(head) or starts_unspaced(tail)
        if (
            is_gap
            and head.strip()
            and letters in word_ends
            and not _BAD_BREAK.match(plain, letters)
        ):
            place = places[letters - 1] + 1
            while text.startswith("</", place) and place in hidden:
                place = text.index(">", place) + 1
            is_enclosed = any(one.start() < place <= other.start() for one, other in pairs)
            # In Japanese, a particle or an ending belongs to the word before it.
            cost = 0.3 * is_enclosed + 0.2 * bool(regex.match(r"\p{Hiragana}", tail))
            breaks.append(_Break(place, letters, bool(_PAUSES.match(head.rstrip()[-1])), cost))
    return breaks


def _balanced(parts: list[str]) -> list[str]:
    """A style that a cut falls into ends with its cue, and starts again in the next."""
    pairs = sorted(_pairs("".join(parts))[0], key=lambda pair: pair[0].start())
    cuts = [0, *accumulate(map(len, parts))]
    spanning = [
        [pair for pair in pairs if pair[0].start() < cut <= pair[1].start()] for cut in cuts
    ]
    return [
        "".join([*(one[0] for one, _ in before), part, *(other[0] for _, other in after[::-1])])
        for part, (before, after) in zip(parts, pairwise(spanning), strict=True)
    ]


def _write_cue(pieces: list[_Piece], format: SubtitleFormat) -> dict[int, str | None]:
    """A line that is left without words goes, and hands its marks to the line before."""
    lines: dict[int, str | None] = {}
    last = None
    for place, group in groupby(pieces, attrgetter("line")):
        of_line = list(group)
        line = _join(piece.before + _escaped(piece.text, format) + piece.after for piece in of_line)
        if last is not None and not any(piece.text or piece.starts_turn for piece in of_line):
            joined = regex.sub(r"<(\w+)[^<>]*></\1>", "", f"{lines[last]}{line.strip()}")
            lines[last], lines[place] = joined, None
        else:
            lines[place], last = line, place
    return lines


def _escaped(text: str, format: SubtitleFormat) -> str:
    if format == "srt":
        return text.replace("-->", "->")
    text = regex.sub(r"&(?!#?\w+;)", "&amp;", text).replace("-->", "--&gt;")
    return regex.sub(rf"({_TAG})|<", lambda found: found[1] or "&lt;", text)
