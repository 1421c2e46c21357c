"""Stretches of a line whose translation is fixed, and the patterns of those that never change."""

import html
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import regex

from mt_torch.errors import InputError

# The characters of a private plane, which every pipeline passes on as words, stand in for spans.
STAND_IN, MAX_SPANS = "\U000f0000", 0xFFFE
STAND_INS = "[\U000f0000-\U000ffffd]"

# Words and numbers are translated, and join the target's text. The rest comes out as it is written.
Kind = Literal["words", "number", "verbatim", "opening", "closing", "lone"]
TRANSLATED = ("words", "number")
TAGS = ("opening", "closing", "lone")


class Span(NamedTuple):
    """`line[start:end]`, with the translations that it may take, as ordinary text."""

    start: int
    end: int
    kind: Kind
    translations: tuple[str, ...]
    name: str = ""  # of a tag, which pairs with another of that name


_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
# A word, or in a script without spaces one letter with its marks.
WORD = rf"(?:[{_UNSPACED}]\p{{M}}*+|[\p{{L}}\p{{M}}\u200c\u200d--{_UNSPACED}]++)"

_ATTRIBUTES = r"""(?:\s(?:"[^"]*+"|'[^']*+'|[^<>"'/]|/(?!>))*+)?"""
_TAG = rf"""
    <(?<slash>/?)(?:(?<name>[\p{{L}}_][\w:.\-]*+){_ATTRIBUTES}|(?<name>\d[\d:.]*+))(?<empty>/?)>
  | <!--.{{0,2000}}?--> | <[!?]\p{{L}}[^<>]*+>
  | \{{\\[^{{}}]*+\}}                            # the styles of subtitles
  | \\[ntr] | &nbsp;                            # which keep their places and spaces as tags do
"""
_URL_END = r"""
    (?:[^\s<>"“”«»()\[\]，。、；：！？（）「」]|\([^\s()]*+\)|\[[^\s\[\]]*+\])*(?<![.,;:!?'’…])
"""
_ADDRESS = rf"""
    (?<![A-Za-z0-9_.+\-/\\@])(?:
        (?:[A-Za-z][A-Za-z0-9+.\-]*+://|mailto:|www\.){_URL_END}
      | [\w.%+\-'--{_UNSPACED}]{{1,64}}+(?<!^')@[\w\-]++(?:\.[\w\---{_UNSPACED}]++)++
      | (?:[A-Za-z0-9_\-]++\.)+(?<=[A-Za-z0-9]{{2}}\.)[a-z][a-z0-9]{{1,3}}(?![\w--{_UNSPACED}])
        (?:(?::\d++)?/{_URL_END})?               # a domain or a file's name
      | @[A-Za-z_][A-Za-z0-9_]++
      | (?<!\w)(?:[A-Za-z]:\\|~?/[A-Za-z_.][\w.\-]*+/){_URL_END}   # a path
    )
"""
_PLACEHOLDER = r"""
    [$%\#]?(?=\{(?:[{%]|\s*+[\w.$\[\]\-]*+\s*+[,:!}]))(?<braces>\{(?:[^{}]++|(?&braces))*+\})
  | (?<!\d)%(?:\(\w++\)|\d++\$)?[\-+0\#]*+(?:(?:\d++|\*)(?![a-z]{2}))?(?:\.(?:\d++|\*))?
    (?:hh?|ll?|z)?[sdifeEgGxXouc@pr]
  | %% | [\U000f0000-\U000ffffd]
  | &(?!(?:amp|lt|gt|quot|apos|\#(?:39|91|93|124));)(?:[A-Za-z]\w{1,30}|\#x?[0-9A-Fa-f]{1,6});
"""
# Pieces that stand together stay so, with a unit's letters: `{a}/{b}`, `img_{n}.png`, `%dx`.
_VERBATIM = rf"""
    (?:(?<![A-Za-z0-9_])[A-Za-z0-9]++(?:_[A-Za-z0-9]*+)++(?=[{{%$]))?
    (?<piece>{_ADDRESS}|{_PLACEHOLDER})
    (?:[/:_.\-x]?(?&piece))*+
    (?:(?:[a-z]{{1,2}}|\.[a-z]{{2,4}}|_[A-Za-z0-9_]*+)(?![A-Za-z]))?
"""
_FLAGS = regex.VERBOSE | regex.VERSION1
_PROTECTED = regex.compile(rf"(?<tag>{_TAG})|{_VERBATIM}", _FLAGS)
_MAY_BE_PROTECTED = regex.compile(r"[<{%@&\\/\U000f0000-\U000ffffd]|\w[.:][a-z]")
_ESCAPE = regex.compile("&(?:amp|lt|gt);")  # In markup, these must stay escaped.
_MOSES_MARKUP = regex.compile(
    rf"""<(?<name>[\w\-]++)(?=[^<>]*?\stranslation=(?<q>["'])(?<options>.*?)\g<q>){_ATTRIBUTES}>
         (?:[^<]*+</\g<name>>)?
       | <(?<slash>/?)(?<name>zone)> | <(?<name>wall)\s*+/>""",
    _FLAGS,
)
MAX_BRACES = 1000  # in a line; matching unbalanced ones takes their square


def find_protected(line: str) -> list[Span]:
    """Tags, addresses and placeholders."""
    if not _MAY_BE_PROTECTED.search(line):
        return []
    if line.count("{") - line.count("}") > MAX_BRACES:
        raise InputError(f"the input that starts '{line[:50]}' has too many unclosed braces")
    spans = []
    for match in _PROTECTED.finditer(line):
        kind: Kind = "verbatim"
        if match["tag"]:
            is_lone = match["empty"] or not match["name"]
            kind = "lone" if is_lone else "closing" if match["slash"] else "opening"
        name = (match["name"] or "").partition(".")[0].lower()  # Subtitles close <c.red> by </c>.
        spans.append(Span(match.start(), match.end(), kind, (match[0],), name))
    if any(span.kind in TAGS for span in spans):
        spans += (Span(m.start(), m.end(), "verbatim", (m[0],)) for m in _ESCAPE.finditer(line))
    return spans


def find_moses_markup(line: str) -> Iterator[Span]:
    """`<n translation="a||b">words</n>`, and the `<zone>` and `<wall/>` that limit reordering."""
    for match in _MOSES_MARKUP.finditer(line):
        start, end = match.span()
        if match["options"] is None:
            kind: Kind = "closing" if match["slash"] else "opening"
            yield Span(start, end, "lone" if match["name"] == "wall" else kind, ("",), "zone")
        elif not match[0].endswith(f"</{match['name']}>"):
            cause = f"must be followed by plain words and </{match['name']}>"
            raise InputError(f"in the input that starts '{line[:50]}', {match[0]} {cause}")
        else:
            options = html.unescape(match["options"]).split("||")
            yield Span(start, end, "words", tuple(dict.fromkeys(map(str.strip, options))))


def longest_first(spans: Iterable[Span], length: int) -> list[Span]:
    """The spans that no longer one overlaps, from left to right. Of equals, the first one wins."""
    taken, kept = bytearray(length), []
    for span in sorted(spans, key=lambda span: span.start - span.end):
        if taken.find(1, span.start, span.end) < 0:
            taken[span.start : span.end] = b"\1" * (span.end - span.start)
            kept.append(span)
    return sorted(kept)
