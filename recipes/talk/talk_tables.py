"""The TALK report's tables, and the forms of the translations that they score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mt_torch.experiment.report import Cell, RunReport
from mt_torch.experiment.systems import Output, Scoring
from mt_torch.jobs.steps import Steps, value_step
from mt_torch.preprocess.casing import CaptionState
from mt_torch.preprocess.pipeline import Side
from mt_torch.select.settings import Method
from talk_models import Curve, Fragments, Models, Part, Sizes

TOKENS = Scoring(tokenizer="none")
CASED = Scoring(lowercase=False)
LEGEND = (
    "TED is the talks and ALL every corpus. ALLflt is ALL less the pairs that are too long or "
    "uneven; beside a TED table it holds only the pool. LI mixes one model per corpus linearly, "
    "and LLI gives each a weight of its own, as “&” does. PPsel and CEsel are selected by "
    "perplexity and by cross-entropy difference, at the share below 100% with the best dev BLEU. "
    "FRAG is the parallel fragments of PPsel. “By talk” adapts both models to each talk."
)

Outputs = Mapping[str, Output]  # by set


def report_corpora(report: RunReport, title: str, models: Models) -> None:
    data = models.data

    def count(lines: list[str], side: Side) -> int:
        return sum(len(line.split()) for line in models.encode(lines, side))

    rows = {part.name: list(models.sizes(part)) for part in (*models.each, models.all)}
    rows["ALLflt"] = list(models.sizes(models.all, filtered=True))
    for name, part in ("DEV", "dev"), ("TST", "test"):
        corpus = data.test_sets[part]
        sources = {name: corpus.source, f"{name}(ASR)": data.recognized.get(part)}
        for row, lines in sources.items():
            if lines:
                rows[row] = [len(lines), count(lines, "source"), count(corpus.target, "target")]
    columns = ["Sentences", *(f"{language.upper()} tokens" for language in data.languages)]
    report.table(title, columns, rows)


def report_curves(report: RunReport, title: str, curves: Mapping[Method, Curve], unit: str) -> None:
    """The plot of dev BLEU, and all figures as a table."""
    points = {
        str(method): [(100 * share, point.dev_bleu) for share, point in curve.items()]
        for method, curve in curves.items()
    }
    report.line_plot(title, points, f"% of the pool's {unit} in the LM", "dev BLEU")
    rows = {
        f"{measure}, {method}": [point[number] for point in curve.values()]
        for number, measure in enumerate(("Dev BLEU", "Test BLEU", "Dev perplexity"))
        for method, curve in curves.items()
    }
    columns = [f"{100 * share:g}%" for share in curves["random"]]
    report.table("Selection by share of the pool: Tokenized, case insensitive", columns, rows)


def report_selections(
    report: RunReport, title: str, models: Models, selections: Sequence[Part], fragments: Fragments
) -> None:
    """How much each selection holds, and which corpora its pairs come from.

    The smallest share is listed too, since it shows best what a method favours.
    """

    def row(sizes: Sizes, shares: Sequence[Cell]) -> list[Cell]:
        mean_length = sizes.target_tokens / max(sizes.pairs, 1)
        return [sizes.pairs, sizes.target_tokens, mean_length, *shares]

    pool, rows = models.each[1:], {}
    closest = [replace(part, share=min(models.selection.shares)) for part in selections]
    for part in models.pool, *closest, *selections:
        sizes = models.sizes(part)
        own = [models.sizes(replace(part, corpora=corpus.corpora)).pairs for corpus in pool]
        name = f"{part.name}, {100 * part.share:g}%" if part.method else "The whole pool"
        rows[name] = row(sizes, [100 * pairs / sizes.pairs for pairs in own])
    rows[f"FRAG of {fragments.part.name}"] = row(models.sizes(fragments), [None] * len(pool))
    columns = ["Pairs", "Target tokens", "Mean length", *(f"% {corpus.name}" for corpus in pool)]
    report.table(title, columns, rows)


def report_scored_rows(
    report: RunReport,
    title: str,
    rows: Mapping[str, tuple[Outputs, Scoring]],
    baselines: Mapping[str, str] | None = None,
) -> dict[str, dict[str, float]]:
    """Each row has its own way of scoring. Returns BLEU by set and by row."""
    outputs = {name: found for name, (found, _) in rows.items()}
    scorings = {name: scoring for name, (_, scoring) in rows.items()}
    return report.scores(title, outputs, baselines, scorings)


def as_tokens(models: Models, outputs: Outputs) -> Outputs:
    """The decoder's own output, with references in the same lowercase tokens."""
    return {
        part: Output(output.name, output.tokens, models.tokenized(output.corpus))
        for part, output in outputs.items()
    }


def as_cased_tokens(models: Models, outputs: Outputs) -> Outputs:
    """Recased, but not yet detokenized."""
    return {
        part: Output(
            output.name,
            _recase(models.run, output, models.settings.captions),
            models.tokenized(output.corpus, "keep"),
        )
        for part, output in outputs.items()
    }


@value_step("recased tokens")
def _recase(steps: Steps, output: Output, captions: bool) -> list[str]:
    assert output.system is not None
    _, target = output.system.pipelines(steps.device)
    target = replace(target, settings=replace(target.settings, tokenized=True))
    return target.decode(output.tokens, output.corpus.source, CaptionState() if captions else None)


def report_recovery(
    report: RunReport, bleu: Mapping[str, Mapping[str, float]], best: str, worst: str
) -> None:
    """How much of the way from the `worst` row of a table to the `best` one each other row goes."""

    def share(row: str, scores: Mapping[str, float]) -> float | None:
        lost = scores[best] - scores[worst]
        return 100 * (scores[row] - scores[worst]) / lost if lost > 0 else None

    names = [name for name in bleu["dev"] if name not in (best, worst)]
    rows = {name: [share(name, scores) for scores in bleu.values()] for name in names}
    report.table("Share of the lost BLEU that is won back", [f"{p} %" for p in bleu], rows)
