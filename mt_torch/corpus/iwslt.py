"""IWSLT's TED files: the XML of its test sets, and the `train.tags` text of its training sets."""

import html
import re
from typing import NamedTuple

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath

_ELEMENT = re.compile(
    r"\s*</?(?:\?xml|!doctype|mteval|srcset|refset|tstset|doc|url|keywords|speaker|talkid|title"
    r"|description|reviewer|translator|transcript|p|hl)(?:\s[^<>]*)?/?>",
    re.IGNORECASE,
)
_SEGMENT_START = re.compile(r"<seg[\s/>]", re.IGNORECASE)
_SEGMENT = re.compile(r"<seg(?:\s[^<>]*?)?(?:/>|>(.*)</seg>)", re.IGNORECASE | re.DOTALL)
_XML_PART = re.compile(r"(?=<(?:seg|doc)[\s/>])", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,40};")


class Talks(NamedTuple):
    sentences: list[str]
    starts: tuple[int, ...]  # the first sentence of each talk


def read_talks(path: StrPath) -> Talks:
    """Read the sentences, without the metadata."""
    lines = read_lines(path)
    text = "\n".join(lines)
    is_xml = text.lstrip().startswith("<") and _SEGMENT_START.search(text)
    sentences, starts = _read_segments(text, path) if is_xml else _read_tagged_lines(lines)
    return Talks(sentences, tuple(sorted({0, *starts} - {len(sentences)})))


def _plain_text(escaped: str) -> str:
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), escaped)
    return text.replace("\n", " ").strip(" \t")


def _read_tagged_lines(lines: list[str]) -> tuple[list[str], list[int]]:
    sentences: list[str] = []
    starts = []
    for line in lines:
        if _ELEMENT.match(line):
            starts.append(len(sentences))
        else:
            sentences.append(_plain_text(line))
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
