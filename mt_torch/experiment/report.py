"""What a run found, as `report.md` and as a self-contained `report.html`."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mt_torch.corpus.lines import write_lines
from mt_torch.experiment.document import (
    PAPER,
    Column,
    Heading,
    Paragraph,
    Part,
    Picture,
    Table,
    as_html,
    as_markdown,
)
from mt_torch.experiment.plots import dot_plot, line_plot
from mt_torch.experiment.run_folder import describe_device, file_name, list_result
from mt_torch.experiment.samples import Phrase, choose_samples, draw_phrases, trace_phrases
from mt_torch.experiment.systems import CASELESS, Output, Scoring, full_scores, p_value
from mt_torch.jobs.steps import Record

if TYPE_CHECKING:
    from mt_torch.experiment.run import Run

logger = logging.getLogger(__name__)

Cell = str | float | None

HOW_TO_READ = (
    "Scores are of detokenized text, without regard to case, unless a table says otherwise. For "
    "TER, lower is better. All weights and choices were tuned on dev, so judge by test. p comes "
    "from a paired bootstrap, and 0.001 is its floor."
)

_DECIMALS = {"BLEU": 2, "NIST": 3, "TER": 2}
_NOTHING = "–"
_LEAST_SECONDS_SHOWN = 0.05


class Report:
    """Parts appear in the order of the calls. All text is shown as it is, never as markup."""

    def __init__(self, run: "Run") -> None:
        self._run, self._parts = run, list[Part]()
        self._signatures: dict[str, None] = {}

    def heading(self, text: str) -> None:
        self._parts.append(Heading(text))

    def text(self, text: str) -> None:
        self._parts.append(Paragraph(text))

    def warn(self, text: str) -> None:
        """Like `text`, but also said at once."""
        self.text(text)
        if self._run.fabric.is_global_zero:
            logger.warning("%s", text)

    def table(self, title: str, columns: Sequence[str], rows: Mapping[str, Sequence[Cell]]) -> None:
        """A title such as "Table 1: ..." adds the figures under `paper: Table 1:` in the settings.

        Their rows are matched by name. Floats get two decimals.
        """
        for name, row in rows.items():
            cells = zip(columns, row, strict=True)
            self._log(title, name, {c: v for c, v in cells if isinstance(v, int | float)})
        shown = {name: list(map(_format, row)) for name, row in rows.items()}
        self._add_table(title, list(map(Column, columns)), shown)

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
        if isinstance(baseline, str):
            baseline = {name: baseline for name in rows if name != baseline}
        baselines = baseline or {}
        ways = scoring if isinstance(scoring, Mapping) else dict.fromkeys(rows, scoring)

        def measure(place: tuple[str, str]) -> dict[str, float]:
            name, part = place
            other = rows[baselines[name]].get(part) if name in baselines else None
            return self._measure(rows[name][part], other, ways[name])

        found = self._run.each([(name, part) for name in rows for part in rows[name]], measure)
        parts = list(dict.fromkeys(part for _, part in found))
        metrics = [*_DECIMALS, "p"] if baselines else list(_DECIMALS)
        for (name, part), values in found.items():
            self._log(title, name, {f"{part} {key}": value for key, value in values.items()})
        cells = {
            name: [
                _format(found.get((name, part), {}).get(metric), _DECIMALS.get(metric, 3))
                for part in parts
                for metric in metrics
            ]
            for name in rows
        }
        self._add_table(title, [Column(m, part) for part in parts for m in metrics], cells)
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
        self._add_plot(
            title, (curves, x_label, y_label), lambda: line_plot(curves, x_label, y_label)
        )

    def dot_plot(
        self, name: str, series: Mapping[str, Mapping[str, float]], label: str = "BLEU"
    ) -> None:
        """A picture of the table before it, from what `scores` returned. `name` names the file."""
        self._add_plot(name, (series, label), lambda: dot_plot(series, label))

    def samples(self, title: str, output: Output, count: int = 4) -> None:
        """Sentences from an output of `translate`, with their phrase alignments drawn."""
        numbers, corpus = choose_samples(output, count), output.corpus
        traced = self._run.value(
            f"samples of {output.name}",
            (output, numbers),
            lambda: trace_phrases(output, numbers, self._run.device),
        )
        self.heading(title)
        for number, phrases in zip(numbers, traced, strict=True):
            lines = [
                ("Source", corpus.source[number]),
                ("Translation", output.lines[number]),
                ("Reference", corpus.target[number]),
            ]
            file = f"figures/{file_name(output.name)}-{number + 1}.svg"
            svg = draw_phrases([Phrase(*phrase) for phrase in phrases])
            self._parts.append(Picture(file, f"The phrases of sentence {number + 1}", svg, lines))

    def write(self) -> Path:
        """Returns the HTML file, which appears last."""
        folder, title = self._run.folder, self._run.settings.title
        parts = [*self._parts, *self._times(), Heading("Metric signatures")]
        parts += map(Paragraph, self._signatures)
        for part in parts:
            if isinstance(part, Picture):
                write_lines(list_result(folder, part.file), [part.svg])
        write_lines(folder / "report.md", [as_markdown(title, parts)])
        write_lines(folder / "report.html", [as_html(title, parts)])
        return folder / "report.html"

    def _measure(self, output: Output, baseline: Output | None, way: Scoring) -> dict[str, float]:
        scores = full_scores(self._run, output, way)
        self._signatures |= {
            f"{name}: {found['signature']}": None for name, found in scores.items()
        }
        values = {name: found["value"] for name, found in scores.items()}
        return values | ({"p": p_value(self._run, baseline, output, way)} if baseline else {})

    def _log(self, title: str, row: str, values: Mapping[str, float]) -> None:
        self._run.log({f"{_key(title)}/{row}/{name}": value for name, value in values.items()})

    def _add_table(self, title: str, columns: list[Column], rows: dict[str, list[str]]) -> None:
        if paper := self._run.settings.paper.get(_key(title)):
            ours, theirs = [_NOTHING] * len(columns), [_NOTHING] * len(paper.columns)
            names = [*rows, *paper.rows]
            rows = {name: [*rows.get(name, ours), *paper.rows.get(name, theirs)] for name in names}
            columns = columns + [Column(name, PAPER) for name in paper.columns]
        table = Table([Column("", is_words=True), *columns], [[n, *row] for n, row in rows.items()])
        self._parts += [Heading(title), table]

    def _add_plot(self, title: str, inputs: object, draw: Callable[[], str]) -> None:
        svg = self._run.value("plot", inputs, draw)
        self._parts.append(Picture(f"figures/{file_name(_key(title))}.svg", title, svg))

    def _times(self) -> list[Part]:
        """Steps called "a, b" share the row "a". A stage counts for the first step that used it."""
        counted: set[Path] = set()
        steps: dict[str, Counter[str]] = {}
        for top, name in self._run.used.items():
            pending, (row, _, detail) = [top], name.partition(", ")
            for folder in pending:
                if folder not in counted and folder.is_dir():
                    counted.add(folder)
                    record = Record.read(folder)
                    stage = detail if folder == top else record.name
                    steps.setdefault(row, Counter()).update({stage: record.seconds})
                    pending += [folder.with_name(used) for used in record.uses]
        rows = [[name, f"{stages.total():.1f}", _list(stages)] for name, stages in steps.items()]
        rows.append(["All", f"{sum(stages.total() for stages in steps.values()):.1f}", ""])
        columns = [Column("Step", is_words=True), Column("Seconds"), Column("Of which", "", True)]
        note = (
            "The seconds that each step took when it was made, in this run or an earlier one. A "
            f"shared stage counts once. This run's device: {describe_device(self._run.device)}."
        )
        return [Heading("Time"), Paragraph(note), Table(columns, rows)]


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


def _list(stages: Mapping[str, float]) -> str:
    shown = {name: time for name, time in stages.items() if name and time >= _LEAST_SECONDS_SHOWN}
    return ", ".join(f"{name} {time:.1f}" for name, time in shown.items())
