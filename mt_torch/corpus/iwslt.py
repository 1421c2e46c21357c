"""The files of the IWSLT campaigns: TED's XML and `train.tags` text, and BTEC's numbered lines."""

import html
import re
from typing import NamedTuple

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath

_METADATA = "url|keywords|speaker|talkid|title|description|reviewer|translator"
_CONTAINERS = "mteval|srcset|refset|tstset|doc|transcript|p|hl"
_ATTRIBUTES = r"(?:\s[^<>]*)?"
_CONTAINER = rf"</?(?:\?xml|!doctype|{_CONTAINERS}){_ATTRIBUTES}/?>"
# Metadata reaches to its end tag, or else to the end of the line.
_OPENING = re.compile(
    rf"(?:\s*(?:{_CONTAINER}|</(?:{_METADATA})>|<({_METADATA}){_ATTRIBUTES}(?:/>|>.*?(?:</\1>|$))))*",
    re.IGNORECASE,
)
_CLOSING = re.compile(rf"(?:</(?:{_CONTAINERS})>\s*){{1,9}}$", re.IGNORECASE)
_LONG_METADATA = re.compile(rf"<({_METADATA}){_ATTRIBUTES}>[^<\n]*\n[^<]*</\1>", re.IGNORECASE)
_ROOT = re.compile(r"\s*(?:(<\?xml)[^>]*>\s*)?(?:<!(?:--.*?--|[^>]*)>\s*)*<([\w:]+)", re.DOTALL)
_SEGMENT_START = re.compile(r"<seg[\s/>]", re.IGNORECASE)
_SEGMENT = re.compile(r"<seg(?:\s[^<>]*?)?(?:/>|>(.*)</seg>)", re.IGNORECASE | re.DOTALL)
_XML_PART = re.compile(r"(?=<(?:seg|doc)[\s/>])", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,40};")


class Talks(NamedTuple):
    sentences: list[str]
    starts: tuple[int, ...]  # the first sentence of each talk


def read_talks(path: StrPath) -> Talks:
    """Read the sentences, without the metadata."""
    text = "".join(f"{line}\n" for line in read_lines(path))
    if root := _ROOT.match(text):
        if root[2] == "tmx":
            raise InputError("is a translation memory; read it in the tmx format", path)
        is_foreign = root[1] or _SEGMENT_START.search(text)
        if is_foreign and not re.fullmatch(f"{_CONTAINERS}|{_METADATA}|seg", root[2].lower()):
            raise InputError(f"is not IWSLT's XML, since it starts with <{root[2]}>", path)
    is_xml = root and _SEGMENT_START.search(text)
    sentences, starts = _read_segments(text, path) if is_xml else _read_tagged_lines(text)
    return Talks(sentences, tuple(sorted({0, *starts} - {len(sentences)})))


def _plain_text(escaped: str) -> str:
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), escaped)
    return text.replace("\n", " ").strip(" \t")


def _read_tagged_lines(text: str) -> tuple[list[str], list[int]]:
    """A sentence may share its line with the tags before and after it."""
    sentences: list[str] = []
    starts = []
    for line in _LONG_METADATA.sub("<url/>", text).split("\n")[:-1]:
        opening = _OPENING.match(line)
        rest, closings = _CLOSING.subn("", line[opening.end() if opening else 0 :])
        if opening and opening.end():
            starts.append(len(sentences))
        if rest.strip() or rest == line:
            sentences.append(_plain_text(rest))
        if closings:
            starts.append(len(sentences))
    return sentences, starts


def _read_segments(text: str, path: StrPath) -> tuple[list[str], list[int]]:
    """Many official files hold a bare `&` or `<`, which an XML parser would refuse."""
    sentences: list[str] = []
    starts, line = [], 1
    for part in _XML_PART.split(text):
        if segment := _SEGMENT.match(part):
            sentences.append(_plain_text(segment[1] or ""))
        elif _SEGMENT_START.match(part):
            raise InputError("this <seg> is never closed; is the file truncated?", path, line)
        else:
            starts.append(len(sentences))
        line += part.count("\n")
    if starts[1:] and "</doc>" not in part.lower():
        raise InputError("the last <doc> is never closed; is the file truncated?", path, line)
    return sentences, starts


def read_versions(path: StrPath) -> dict[str, list[str]]:
    """BTEC's `id\\number\\text` lines: each id's texts, in the order of their numbers."""
    versions: dict[str, dict[int, str]] = {}
    for line_number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        fields = [field.strip(" \t") for field in line.split("\\", 2)]
        if len(fields) < 3 or not fields[1].isdecimal() or len(fields[1]) > 99:
            raise InputError("expected BTEC's id\\number\\text", path, line_number)
        name, number, text = fields
        numbered = versions.setdefault(name, {})
        if int(number) in numbered:
            raise InputError(f"{name}\\{number} occurs twice", path, line_number)
        numbered[int(number)] = text
    return {name: [texts[key] for key in sorted(texts)] for name, texts in versions.items()}
