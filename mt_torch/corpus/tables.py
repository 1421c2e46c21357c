"""Reads files that hold both sides of a corpus: TSV, CSV, JSON Lines and TMX.

Every cell comes out as it was typed. Nothing is cached, and a file's name is never a pattern.
"""

import csv
import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from typing import Any
from xml.etree import ElementTree

from mt_torch.corpus.lines import one_line, open_input, stream_lines
from mt_torch.errors import InputError, StrPath

logger = logging.getLogger(__name__)

Row = list[str]  # a source sentence and its references
_Numbered = tuple[int, list[str]]  # a row's first line, and its cells

_HEADER_LINES = 20  # A title may come first.
_SUBTAGS = re.compile(r"(-([a-z]{2}|[a-z]{4}|\d{3}))+$")  # as in zh-Hant-TW
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_QUOTED_TABLE = re.compile(rf'(?:(?:{_QUOTED.pattern}|[^"\t\n]*+)[\t\n])*+')
_TMX_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


@dataclass(frozen=True)
class Columns:
    """Which columns hold the source and the references: those `chosen`, or else the languages'."""

    chosen: Sequence[str] = ()
    languages: Sequence[str] = ()

    @property
    def wanted(self) -> Sequence[str]:
        return self.chosen or [code for code in self.languages if code]

    @property
    def positions(self) -> list[int] | None:
        """From 0, if the columns were chosen by their numbers from 1."""
        are_numbers = all(re.fullmatch("[1-9][0-9]{0,8}", name) for name in self.chosen)
        return [int(name) - 1 for name in self.chosen] if self.chosen and are_numbers else None

    def among(self, names: Sequence[str], path: StrPath) -> list[int | None]:
        """Where each wanted column is. `EN` and `en-GB` serve for `en`, if nothing fits better."""
        wanted = self.wanted
        if not self.chosen and "en" in wanted and {"english", "non_english"} <= set(names):
            wanted = ["english" if code == "en" else "non_english" for code in wanted]
        places: list[int | None] = []
        for column in wanted:
            distances = [_distance(column, name) for name in names]
            closest = min(distances, default=3)
            if closest < 3 and distances.count(closest) > 1:
                rivals = " and ".join(n for n in names if _distance(column, n) == closest)
                raise InputError(f"has the columns {rivals}, so '{column}' is ambiguous", path)
            places.append(distances.index(closest) if closest < 3 else None)
        found = [place for place in places if place is not None]
        if not self.chosen and len(set(found)) < len(found):  # as for en-US into en-GB
            return [None] * len(places)
        return places

    def require(self, names: Sequence[str], path: StrPath, hint: str = "") -> list[int]:
        places = self.among(names, path)
        if None in places or not places:
            cause = f"has no column '{self.wanted[places.index(None)]}'" if places else "is a table"
            raise InputError(f"{cause}; name the columns, among {', '.join(names)}{hint}", path)
        return [place for place in places if place is not None]


def _distance(wanted: str, name: str) -> int:
    """0 for the same name, 1 for another spelling, 2 for a language's variety, and otherwise 3."""
    if name in (wanted, f"translation.{wanted}"):
        return 0
    ours, theirs = (
        text.strip().casefold().removeprefix("translation.").replace("_", "-")
        for text in (wanted, name)
    )
    if ours == theirs:
        return 1
    return 2 if _SUBTAGS.sub("", theirs) == ours or _SUBTAGS.sub("", ours) == theirs else 3


def read_csv(path: StrPath, columns: Columns) -> Iterator[Row]:
    """The line of column names also shows whether commas, semicolons or tabs separate them."""
    lines = stream_lines(path, takes_mac_ends=True)
    head = list(islice(lines, _HEADER_LINES))
    if not any(line.strip() for line in head):
        raise InputError("is empty", path)
    declared = re.fullmatch(r'"?sep=(.)"?', head[0])  # Excel's way to name the separator
    skipped, separator = (1, declared[1]) if declared else (0, ",")
    for number, line in enumerate(head if columns.wanted and not columns.positions else ()):
        for mark in separator + ";\t|":
            if None not in columns.among([n.strip(' "') for n in line.split(mark)], path):
                _note_title(head[skipped:number], path)
                rest = chain(head[number:], lines)
                rows = _quoted_rows(rest, number + 1, mark, f"{mark} " in line, path)
                return _pick(_filled(rows), columns, path, mark)
    rows = _quoted_rows(chain(head[skipped:], lines), skipped + 1, separator, False, path)
    return _pick(_filled(rows), columns, path, separator)


def read_tsv(path: StrPath, columns: Columns) -> Iterator[Row]:
    """Quotation marks are text, unless they are a spreadsheet's. A blank line is an empty pair."""
    lines = list(stream_lines(path, takes_mac_ends=True))
    rows: list[_Numbered] = [(number, line.split("\t")) for number, line in enumerate(lines, 1)]
    if any('"' in line for line in lines):
        rows = _without_quoting(lines, rows, path)
    names = () if columns.positions else columns.wanted
    start = next(
        (n for n, (_, r) in enumerate(rows[:_HEADER_LINES]) if _is_header(r, names, path)), 0
    )
    _note_title(lines[:start], path)
    rows = rows[start:]
    _, first = next(_filled(rows), (0, []))
    if not first:
        return ([""] * (len(columns.chosen) or 2) for _ in rows)
    if not columns.chosen and not _is_header(first, columns.languages, path):
        if len(first) < 2:
            cause = "needs a source and a target column, separated by a tab"
            raise InputError(f"{cause}; for commas or semicolons, use the csv format", path)
        if any(first[2:]) or any(any(row[2:]) for _, row in rows if len(row) == len(first)):
            raise InputError(f"has {len(first)} columns; choose the columns, such as 1,2", path)
        columns = Columns(("1", "2"))
    return _pick(rows, columns, path, "\t")


def _note_title(lines: Sequence[str], path: StrPath) -> None:
    if title := next((line for line in lines if line.strip(" ,;\t")), None):
        logger.warning("%s: skipping the lines above the column names, from %r on.", path, title)


def _without_quoting(lines: list[str], rows: list[_Numbered], path: StrPath) -> list[_Numbered]:
    """A spreadsheet leaves no mark bare: it quotes the cell, and doubles the marks inside."""
    cells = [(number, cell) for number, row in rows for cell in row if '"' in cell]
    quoted = [(number, cell) for number, cell in cells if _QUOTED.fullmatch(cell)]
    doubtful = doubled = [(number, cell) for number, cell in quoted if '""' in cell[1:-1]]
    if _QUOTED_TABLE.fullmatch("\n".join(lines) + "\n"):
        filled = [row for _, row in _filled(rows)]
        is_all = len(filled) > 1 and len(cells) == sum(bool(cell) for row in filled for cell in row)
        if doubled or is_all or len(set(map(len, filled))) > 1:
            return list(_quoted_rows(lines, 1, "\t", False, path))
        doubtful = quoted if all("," in cell for _, cell in quoted) else []
    elif len(doubled) >= len(cells) - len(quoted):  # A spreadsheet's, with some rows added by hand.
        plain = {cell: cell[1:-1].replace('""', '"') for _, cell in doubled}
        return [(number, [plain.get(cell, cell) for cell in row]) for number, row in rows]
    if doubtful:
        logger.warning(
            "%s, line %d: the quotation marks of %s are kept as text. If a spreadsheet added "
            "them, save the table as CSV.",
            path,
            *doubtful[0],
        )
    return rows


def _quoted_rows(
    lines: Iterable[str], number: int, separator: str, is_spaced: bool, path: StrPath
) -> Iterator[_Numbered]:
    """Rows as RFC 4180 has them, from line `number` on. `is_spaced`: spaces follow separators."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line.replace("\r", " ") + "\n"

    csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    remedy = 'put such a cell in quotation marks and double those in it, as in """Yes"", he said."'
    width = 2

    def is_row(line: str) -> bool:
        """In a sentence, a space or the line's end follows each comma."""
        marks = re.findall(
            re.escape(separator) + (" ?" if is_spaced else "") + "(?! )(?=(.?))", line
        )
        return not line.strip() or (len(marks) >= width - 1 and any(marks))

    try:
        for cells in csv.reader(
            feed(), delimiter=separator, skipinitialspace=is_spaced, strict=True
        ):
            # A cell may hold line breaks, but not lines that are rows in their own right.
            if len(taken) > 1 and all(map(is_row, taken)):
                cause = (
                    f"a quotation mark opens here and closes only on line {number + len(taken) - 1}"
                )
                raise InputError(f"{cause}; {remedy}", path, number)
            yield number, list(map(one_line, cells)) if len(taken) > 1 else cells
            number, width = number + len(taken), max(width, len(cells))
            taken.clear()
    except csv.Error as error:
        cause = f"a quotation mark does not enclose its whole cell ({error})"
        raise InputError(f"{cause}; {remedy}", path, number) from None


def _filled(rows: Iterable[_Numbered]) -> Iterator[_Numbered]:
    return ((number, cells) for number, cells in rows if any(map(str.strip, cells)))


def _is_header(cells: Sequence[str], languages: Sequence[str], path: StrPath) -> bool:
    names = list(dict.fromkeys(cells))
    return (
        len(languages) > 1
        and all(languages)
        and None not in Columns((), languages).among(names, path)
    )


def _pick(rows: Iterable[_Numbered], columns: Columns, path: StrPath, mark: str) -> Iterator[Row]:
    """The wanted cells of rows that have the shape of the first, but for empty cells at the end."""
    places, first, first_number, has_header = columns.positions, None, 0, False
    is_uneven, split_line = False, None
    for number, cells in rows:
        if not any(map(str.strip, cells)):
            if places:
                yield [""] * len(places)
            continue
        if first is None or places is None:
            first, first_number, is_uneven = cells, number, not cells[-1]
            has_header = not places or _is_header(cells, columns.languages, path)
            hint = "; or number them, as in 1,2, if the first line is no header"
            places = places or columns.require([name.strip() for name in cells], path, hint)
            if max(places) >= len(cells):
                cause = f"has no column '{max(places) + 1}', only {len(cells)}"
                raise InputError(cause + _semicolon_hint(cells, mark), path, number)
        if len(cells) != len(first):
            is_uneven, extra = (
                True,
                cells[len(first) :] if has_header else cells[len(first) :] + first[len(cells) :],
            )
            if len(cells) <= max(places) or any(map(str.strip, extra)):
                cause = f"has {len(cells)} columns but line {first_number} has {len(first)}"
                hint = (
                    _semicolon_hint(cells, mark) or f"; a cell with '{mark}' needs quotation marks"
                )
                raise InputError(cause + hint * (mark != "\t"), path, number)
        # Where rows differ in length, only the space after it betrays a comma within a sentence.
        if mark != "\t" and len(cells) > max(places) + 1 and not split_line:
            is_split = any(cell[:1] == " " != cell for cell in cells[1 : max(places) + 2])
            split_line = number if is_split else None
        if is_uneven and split_line:
            cause = f"seems to have a '{mark}' inside a cell, which then needs quotation marks"
            raise InputError(cause, path, split_line)
        if not has_header or cells != first:  # Files that were joined repeat the header.
            yield [cells[place] for place in places]


def _semicolon_hint(cells: Row, mark: str) -> str:
    hint = "; if semicolons separate the cells, start the file with the line sep=;"
    return hint if mark == "," and any(";" in cell for cell in cells) else ""


def read_json_lines(path: StrPath, columns: Columns) -> Iterator[Row]:
    """One object a line, or one array of them. Numbers stay as they are spelled."""
    return _pick_fields(((line, _flat(value)) for line, value in _json_values(path)), columns, path)


def _json_values(path: StrPath) -> Iterator[tuple[int | None, Any]]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
    lines = enumerate(stream_lines(path, takes_mac_ends=True), 1)
    for count, (number, line) in enumerate(pair for pair in lines if pair[1].strip()):
        if count == 0 and re.match(r"\s*\[\s*([\[{\]]|$)", line):
            line = "\n".join([line, *(rest for _, rest in lines)])
            is_array = True
        else:
            is_array = False
        try:
            value = decoder.decode(line)
        except json.JSONDecodeError as error:
            cause = f"is not JSON ({error.msg}); each line needs one whole object"
            raise InputError(cause, path, number + error.lineno - 1) from None
        except RecursionError:
            raise InputError("is nested too deeply", path, number) from None
        yield from ((None, item) for item in value) if is_array else [(number, value)]


def _flat(value: Any) -> dict[str, Any]:
    """An object's fields are named as in `translation.en`, and those of an array by number."""
    if not isinstance(value, dict):
        items = value if isinstance(value, list) else [value]
        return {str(number): item for number, item in enumerate(items, 1)}
    fields = {}
    for name, item in value.items():
        fields[name] = item
        if isinstance(item, dict):
            del fields[name]
            fields |= {f"{name}.{inner}": leaf for inner, leaf in item.items()}
    return fields


def read_tmx(path: StrPath, columns: Columns) -> Iterator[Row]:
    """A translation memory, whose languages are its columns. Formatting codes are left out."""
    return _pick_fields(((None, unit) for unit in _tmx_units(path)), columns, path)


def _tmx_units(path: StrPath) -> Iterator[dict[str, str]]:
    with open_input(path) as stream:
        try:
            events = ElementTree.iterparse(stream, ("start", "end"))
            body = next(events)[1]
            if _tag(body) != "tmx":
                raise InputError(f"is not TMX, since it starts with <{_tag(body)}>", path)
            for event, element in events:
                if event == "start" and _tag(element) == "body":
                    body = element
                elif event == "end" and _tag(element) == "tu":
                    unit: dict[str, str] = {}
                    for variant in element.iterfind("{*}tuv"):
                        language = variant.get(_TMX_LANGUAGE) or variant.get("lang", "")
                        text = "".join(map(_tmx_text, variant.iterfind("{*}seg")))
                        unit.setdefault(language, re.sub(r"[ \t\r\n]+", " ", text).strip(" "))
                    yield unit
                    body.clear()
        except InputError:
            raise
        except (ElementTree.ParseError, LookupError, ValueError) as error:  # or a rare encoding
            raise InputError(f"is not well-formed XML ({error})", path) from None


def _tmx_text(element: ElementTree.Element) -> str:
    text = element.text or ""
    for child in element:
        tail = child.tail or ""
        if _tag(child) in ("hi", "g"):
            text += _tmx_text(child)
        elif _tag(child) in ("ph", "x") and text[-1:].strip() and tail[:1].isalnum():
            text += " "  # Such as a line break between two words.
        text += tail
    return text


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _pick_fields(
    records: Iterable[tuple[int | None, dict[str, Any]]], columns: Columns, path: StrPath
) -> Iterator[Row]:
    """A record may lack a field, which is then empty, as long as some record has them all."""
    seen: dict[str, None] = {}
    is_found = False

    @cache
    def names_among(names: tuple[str, ...]) -> list[str | None]:
        seen.update(dict.fromkeys(names))
        return [None if place is None else names[place] for place in columns.among(names, path)]

    for line, record in records:
        names = names_among(tuple(record))
        is_found = is_found or (bool(names) and None not in names)
        if names:
            yield [(name and as_sentence(record[name], name, path, line)) or "" for name in names]
    if not seen:
        raise InputError("is empty", path)
    if not is_found:
        columns.require([name.removeprefix("translation.") for name in seen], path)
        raise InputError(f"has no record with all of {', '.join(columns.wanted)}", path)


def as_sentence(value: Any, column: str, path: StrPath, line: int | None = None) -> str:
    """A field of a record or a data set, which is empty where it is null."""
    if not isinstance(value, str | None):
        name = column.removeprefix("translation.")
        raise InputError(f"column '{name}' does not hold sentences", path, line)
    try:
        (value or "").encode()
    except UnicodeEncodeError:
        raise InputError("holds half of a character (a lone surrogate)", path, line) from None
    return one_line(value or "")


TABLE_READERS = {"tsv": read_tsv, "csv": read_csv, "jsonl": read_json_lines, "tmx": read_tmx}
