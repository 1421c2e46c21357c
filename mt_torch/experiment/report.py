"""What a run found, as `report.md`, and rendered from that as a self-contained `report.html`."""

import logging
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from markdown_it import MarkdownIt

from mt_torch.corpus.lines import write_lines
from mt_torch.experiment.figures import Phrase, dot_plot, draw_phrases, line_plot
from mt_torch.experiment.run import Run, file_name
from mt_torch.experiment.systems import CASELESS, Output, Scoring, p_value, score, trace_phrases
from mt_torch.jobs.steps import seconds_of

logger = logging.getLogger(__name__)

Cell = str | float | None

_HOW_TO_READ = (
    "Scores are of detokenized text, without regard to case, unless a table says otherwise. For "
    "TER, lower is better. All weights and choices were tuned on dev, so judge by test. p comes "
    "from a paired bootstrap, and 0.001 is its floor."
)
_DECIMALS = {"BLEU": 2, "NIST": 3, "TER": 2}
_NOTHING = "–"
_READABLE_WORDS = range(6, 15)
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 76rem;
  margin: 2rem auto; padding: 0 1rem }}
h2 {{ margin-top: 2.5rem; font-size: 1.25rem }}
table {{ display: block; overflow-x: auto; border-collapse: collapse; font-size: .92rem;
  font-variant-numeric: tabular-nums }}
th, td {{ padding: .3rem .6rem; border-bottom: 1px solid #d9dee7 }}
td {{ white-space: nowrap }}
thead {{ border-bottom: 2px solid #1c2330 }}
img {{ max-width: 100% }}
</style>
{body}</html>"""


class RunReport:
    """Parts appear in the order of the calls. All text is shown as it is, never as markup."""

    def __init__(self, run: Run, description: str, doubts: Iterable[str] = ()) -> None:
        """`description` and `doubts` are about the data."""
        self.run = run
        self.metrics: dict[str, float] = {}  # every figure, by table, row and column
        self._blocks = [f"# {_literal(run.settings.title)}"]  # of Markdown
        self._figures: dict[str, str] = {}  # SVG, by file
        self._signatures: dict[str, None] = {}
        self.text(description)
        for doubt in doubts:
            self.warn(doubt)
        self.text(_HOW_TO_READ)

    def heading(self, text: str) -> None:
        self._blocks.append(f"## {_literal(text)}")

    def text(self, text: str) -> None:
        # At the start of a paragraph, these too would be markup.
        self._blocks.append(re.sub(r"^([-+]|\d+[.)])", _escape_last, _literal(text)))

    def warn(self, text: str) -> None:
        """Like `text`, but also said at once."""
        self.text(text)
        if self.run.is_first:
            logger.warning("%s", text)

    def table(self, title: str, columns: Sequence[str], rows: Mapping[str, Sequence[Cell]]) -> None:
        """A title such as "Table 1: ..." adds the figures under `paper: Table 1:` in the settings.

        Their rows are matched by name. Floats get two decimals.
        """
        for name, row in rows.items():
            cells = zip(columns, row, strict=True)
            self._log(title, name, {c: v for c, v in cells if isinstance(v, int | float)})
        self._add_table(title, columns, {name: [*map(_format, row)] for name, row in rows.items()})

    def scores(
        self,
        title: str,
        rows: Mapping[str, Mapping[str, Output]],
        baseline: str | Mapping[str, str] | None = None,
        scoring: Scoring | Mapping[str, Scoring] = CASELESS,
    ) -> dict[str, dict[str, float]]:
        """BLEU, NIST and TER of each row's outputs, by test set. Returns BLEU by set and by row.

        `baseline` names the row to test the others against, or one for each row that has any.
        `scoring` may also differ by row. The paper's figures are added as in `table`.
        """
        others = dict.fromkeys(rows, baseline) if isinstance(baseline, str) else baseline or {}
        baselines = {name: other for name, other in others.items() if other != name}
        ways = scoring if isinstance(scoring, Mapping) else dict.fromkeys(rows, scoring)

        def measure(place: tuple[str, str]) -> dict[str, float]:
            name, part = place
            other = rows[baselines[name]].get(part) if name in baselines else None
            return self._measure(rows[name][part], other, ways[name])

        found = self.run.each([(name, part) for name in rows for part in rows[name]], measure)
        for (name, part), values in found.items():
            self._log(title, name, {f"{part} {key}": value for key, value in values.items()})
        parts = list(dict.fromkeys(part for _, part in found))
        columns = [(p, m) for p in parts for m in ([*_DECIMALS, "p"] if baselines else _DECIMALS)]
        cells = {
            name: [
                _format(found.get((name, p), {}).get(m), _DECIMALS.get(m, 3)) for p, m in columns
            ]
            for name in rows
        }
        self._add_table(title, [f"{part} {metric}" for part, metric in columns], cells)
        if baselines:
            self.text(_name_baselines(baselines))
        return {p: {n: found[n, p]["BLEU"] for n in rows if p in rows[n]} for p in parts}

    def line_plot(
        self,
        title: str,
        curves: Mapping[str, Sequence[tuple[float, float]]],
        x_label: str,
        y_label: str = "BLEU",
    ) -> None:
        """One curve of (x, y) points per name, under a heading of its own."""
        self.heading(title)
        for name, points in curves.items():
            self._log(title, name, {f"{x:g}": y for x, y in points})
        self._add_figure(_key(title), title, line_plot(curves, x_label, y_label))

    def dot_plot(
        self, name: str, series: Mapping[str, Mapping[str, float]], label: str = "BLEU"
    ) -> None:
        """A picture of the table before it, from what `scores` returned. `name` names the file."""
        self._add_figure(_key(name), name, dot_plot(series, label))

    def samples(self, title: str, output: Output, count: int = 4) -> None:
        """Sentences from an output of `translate`, with their phrase alignments drawn.

        They are of a readable length, evenly spread, and chosen without regard to their quality.
        """
        corpus, numbers = output.corpus, [n for n, line in enumerate(output.tokens) if line]
        numbers = [
            n for n in numbers if len(corpus.target[n].split()) in _READABLE_WORDS
        ] or numbers
        numbers = numbers[:: max(len(numbers) // count, 1)][:count]
        self.heading(title)
        sides = {"Source": corpus.source, "Translation": output.lines, "Reference": corpus.target}
        for number, phrases in zip(numbers, trace_phrases(self.run, output, numbers), strict=True):
            # Isolates keep a right-to-left sentence's full stop at its end.
            items = (f"- {n}: \u2068{_literal(lines[number])}\u2069" for n, lines in sides.items())
            self._blocks.append("\n".join(items))
            svg = draw_phrases([Phrase(*phrase) for phrase in phrases])
            description = f"The phrases of sentence {number + 1}"
            self._add_figure(f"{output.name}-{number + 1}", description, svg)

    def write(self) -> None:
        """The HTML file appears last."""
        self._add_times()
        self.heading("Metric signatures")
        for signature in self._signatures:
            self.text(signature)
        out, markdown = self.run.out, "\n\n".join(self._blocks)
        self.run.save_metrics(self.metrics)
        for file, svg in self._figures.items():
            write_lines(out / file, [svg])
        write_lines(out / "report.md", [markdown])
        write_lines(out / "report.html", [self._render(markdown)])

    def _render(self, markdown: str) -> str:
        renderer = MarkdownIt("commonmark", {"html": False}).enable("table")
        # The figures go into the page itself.
        renderer.normalizeLink = lambda url: (  # type: ignore[method-assign]
            f"data:image/svg+xml;base64,{b64encode(self._figures[url].encode()).decode()}"
        )
        renderer.validateLink = lambda url: True  # type: ignore[method-assign]
        return _PAGE.format(title=escape(self.run.settings.title), body=renderer.render(markdown))

    def _measure(self, output: Output, baseline: Output | None, way: Scoring) -> dict[str, float]:
        run, references = self.run, output.corpus.references
        scores = score(run, output.lines, references, way)
        self._signatures |= {f"{name}: {each['signature']}": None for name, each in scores.items()}
        values = {name: each["value"] for name, each in scores.items()}
        if baseline is not None:
            both = [baseline.lines, output.lines]
            values["p"] = p_value(run, both, references, way, run.settings.seed)
        return values

    def _log(self, title: str, row: str, values: Mapping[str, float]) -> None:
        self.metrics |= {f"{_key(title)}/{row}/{name}": value for name, value in values.items()}

    def _add_table(self, title: str, columns: Sequence[str], rows: dict[str, list[str]]) -> None:
        if paper := self.run.settings.paper.get(_key(title)):
            ours, theirs = [_NOTHING] * len(columns), [_NOTHING] * len(paper.columns)
            names = [*rows, *paper.rows]
            rows = {name: [*rows.get(name, ours), *paper.rows.get(name, theirs)] for name in names}
            columns = [*columns, *(f"Paper: {name}" for name in paper.columns)]
        lines = [["", *columns], ["---", *["---:"] * len(columns)]]
        lines += [[name, *row] for name, row in rows.items()]
        self.heading(title)
        self._blocks.append("\n".join(f"| {' | '.join(map(_literal, row))} |" for row in lines))
        if paper:
            self.text("The paper's figures are from different data.")

    def _add_figure(self, name: str, description: str, svg: str) -> None:
        self._figures[file := f"figures/{file_name(name)}.svg"] = svg
        self._blocks.append(f"![{_literal(description)}]({file})")

    def _add_times(self) -> None:
        counts, seconds = Counter(self.run.used.values()), Counter[str]()
        for folder, name in self.run.used.items():
            seconds.update({name: seconds_of(folder)})
        rows = {name: [f"{counts[name]}", f"{time:.1f}"] for name, time in seconds.most_common()}
        rows["All"] = [f"{counts.total()}", f"{seconds.total():.1f}"]
        self._add_table("Time", ["Steps", "Seconds"], rows)
        self.text(
            "These are the seconds that the steps took when they were made, in this run or an "
            f"earlier one. This run's device: {self.run.describe_device()}."
        )


def _literal(text: str) -> str:
    """So that Markdown shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>|&~$#]", _escape_last, " ".join(text.split()))


def _escape_last(match: re.Match[str]) -> str:
    return f"{match[0][:-1]}\\{match[0][-1]}"


def _key(title: str) -> str:
    return title.partition(":")[0]


def _format(cell: Cell, decimals: int = 2) -> str:
    if isinstance(cell, float):
        return f"{cell:.{decimals}f}"
    return _NOTHING if cell is None else f"{cell:,}" if isinstance(cell, int) else cell


def _name_baselines(baselines: Mapping[str, str]) -> str:
    against = "; ".join(f"“{name}” against “{other}”" for name, other in baselines.items())
    if len(baselines) > 1 and len(set(baselines.values())) == 1:
        against = f"the rows against “{next(iter(baselines.values()))}”"
    return f"p tests the BLEU of {against}."
