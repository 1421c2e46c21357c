"""The parts of a report, each of which can be written as Markdown and as HTML."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby

PAPER = "Paper (different data)"

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 76rem;
  margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; font-size: 1.25rem }
p { max-width: 52rem }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: .92rem; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #d9dee7; text-align: right }
td { white-space: nowrap }
th[colspan] { text-align: center; border-left: 1px solid #d9dee7 }
thead { border-bottom: 2px solid #1c2330 }
.words { text-align: left; white-space: normal }
.words:first-child { white-space: nowrap }
.paper { background: #f6f1e4; color: #5a4a1f }
figure { margin: 1rem 0 }
figure.plot img { max-width: 100% }
.sample { border-top: 1px solid #d9dee7; padding-top: .6rem }
dl { display: grid; grid-template-columns: max-content auto; gap: 0 1rem; margin: 0 0 .5rem }
dt { color: #5d6779 }
dd { margin: 0 }
"""


@dataclass(frozen=True)
class Heading:
    text: str

    def markdown(self) -> str:
        return f"## {_plain(self.text)}"

    def html(self) -> str:
        return f"<h2>{escape(self.text)}</h2>"


@dataclass(frozen=True)
class Paragraph:
    text: str

    def markdown(self) -> str:
        return _plain(self.text)

    def html(self) -> str:
        return f"<p>{escape(self.text)}</p>"


@dataclass(frozen=True)
class Column:
    name: str
    group: str = ""
    is_words: bool = False  # and not figures


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        groups = ["Paper:" if column.group == PAPER else column.group for column in self.columns]
        header = [f"{g} {c.name}".strip() for g, c in zip(groups, self.columns, strict=True)]
        rule = ["---" if column.is_words else "---:" for column in self.columns]
        lines = [list(map(_plain, header)), rule, *(list(map(_plain, row)) for row in self.rows)]
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        return table + "\n\nThe paper's figures are from different data." * ("Paper:" in groups)

    def html(self) -> str:
        head = self._row("th", [column.name for column in self.columns])
        if any(column.group for column in self.columns):
            spans = [(g, len(list(run))) for g, run in groupby(c.group for c in self.columns)]
            cells = (
                f'<th colspan="{width}" class="{"paper" * (group == PAPER)}">{escape(group)}</th>'
                if group
                else "<td></td>" * width
                for group, width in spans
            )
            head = f"<tr>{''.join(cells)}</tr>{head}"
        body = "\n".join(self._row("td", row) for row in self.rows)
        return (
            f'<div class="wide"><table><thead>{head}</thead>\n<tbody>{body}</tbody></table></div>'
        )

    def _row(self, tag: str, cells: Sequence[str]) -> str:
        kinds = ("words" if c.is_words else "paper" * (c.group == PAPER) for c in self.columns)
        marked = (
            f'<{tag} class="{kind}">{escape(cell)}</{tag}>'
            for kind, cell in zip(kinds, cells, strict=True)
        )
        return f"<tr>{''.join(marked)}</tr>"


@dataclass(frozen=True)
class Picture:
    """A plot, or with `lines` the drawing of a sample."""

    file: str  # within the run folder
    description: str
    svg: str
    lines: Sequence[tuple[str, str]] = ()  # labelled sentences

    def markdown(self) -> str:
        # Isolates keep a right-to-left sentence's full stop at its end.
        lines = "".join(
            f"- {_plain(name)}: \u2068{_plain(text)}\u2069\n" for name, text in self.lines
        )
        return f"{lines}\n![{_plain(self.description)}]({self.file})".lstrip()

    def html(self) -> str:
        source = f"data:image/svg+xml;base64,{b64encode(self.svg.encode()).decode()}"
        image = f'<div class="wide"><img alt="{escape(self.description)}" src="{source}"></div>'
        if not self.lines:
            return f'<figure class="plot">{image}</figure>'
        lines = "".join(
            f"<dt>{escape(name)}</dt><dd><bdi>{escape(text)}</bdi></dd>"
            for name, text in self.lines
        )
        return f'<figure class="sample"><dl>{lines}</dl>{image}</figure>'


Part = Heading | Paragraph | Table | Picture


def as_markdown(title: str, parts: Sequence[Part]) -> str:
    return "\n\n".join([f"# {_plain(title)}", *(part.markdown() for part in parts)])


def as_html(title: str, parts: Sequence[Part]) -> str:
    """One file that loads nothing else."""
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
            f"<h1>{escape(title)}</h1>",
            *(part.html() for part in parts),
            "</body>\n</html>",
        ]
    )


def _plain(text: str) -> str:
    """So that Markdown shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))
