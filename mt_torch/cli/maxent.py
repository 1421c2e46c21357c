"""`mt-torch maxent`: train, evaluate, predict and export."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mt_torch.cli.commands import Commands
from mt_torch.cli.options import Hardware
from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.maxent.settings import ExampleSettings, Kind, TrainingSettings

if TYPE_CHECKING:
    from mt_torch.kernels.devices import Device
    from mt_torch.maxent.aligned import AlignedCorpus
    from mt_torch.maxent.event_files import Classifier
    from mt_torch.maxent.reordering import ReorderingModel
    from mt_torch.maxent.report import Report

app = Commands(
    "Train and use MaxEnt reordering models.",
    "mt-torch maxent export bound.maxent --output weights.tsv",
)

Model = Annotated[str, typer.Argument(help="A model from maxent train.")]
Source = Annotated[str | None, typer.Option(help="Tokenized source text.")]
Target = Annotated[str | None, typer.Option(help="Tokenized target text.")]
Alignment = Annotated[str | None, typer.Option(help="Their links, as in 0-0 1-2.")]
Trees = Annotated[str | None, typer.Option(help="Source trees: CoNLL-U or bracketed.")]
HeadRules = Annotated[str | None, typer.Option(help="Head rules for bracketed trees.")]
Events = Annotated[str | None, typer.Option(help="Instead of a corpus: Zhang Le's event format.")]


@app.command()
def train(
    *,
    output: Annotated[str, typer.Option(help="The model file to write.")],
    source: Source = None,
    target: Target = None,
    alignment: Alignment = None,
    trees: Trees = None,
    head_rules: HeadRules = None,
    kind: Annotated[Kind, typer.Option(help="lar and bracket need --trees.")] = Kind.BOUND,
    window: Annotated[
        int, typer.Option(help="Most source words in a pair of blocks.")
    ] = ExampleSettings.window,
    per_gap: Annotated[
        int, typer.Option(help="Examples per gap between words; 0 for all, unweighted.")
    ] = ExampleSettings.per_gap,
    events: Events = None,
    values: Annotated[
        bool | None, typer.Option(help="Whether events have features like name:0.5.")
    ] = None,
    variance: Annotated[
        float, typer.Option(help="Of the Gaussian prior.")
    ] = TrainingSettings.variance,
    cutoff: Annotated[
        int, typer.Option(help="Drop features seen less often.")
    ] = TrainingSettings.cutoff,
    held_out: Annotated[
        float, typer.Option(help="Share kept out for the report.")
    ] = TrainingSettings.held_out,
    batch_size: Annotated[
        int | None, typer.Option(help="Train on minibatches instead of with L-BFGS.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(help="Most passes, or tens of L-BFGS iterations.")
    ] = None,
    processes: Annotated[int, typer.Option(help="Share the work: one per GPU, or on CPU.")] = 1,
    run_folder: Annotated[
        Path | None, typer.Option(help="For curves, and a checkpoint that a rerun resumes.")
    ] = None,
    hardware: Hardware,
) -> None:
    """Train a model, and report on held-out sentences.

    \b
    Example:
      mt-torch maxent train --source train.zh --target train.en \\
          --alignment train.align --output bound.maxent
    """
    examples = ExampleSettings(window, per_gap)
    training = TrainingSettings(
        variance, cutoff, held_out, batch_size, epochs, processes=processes, run_folder=run_folder
    )
    if events and (source or target or alignment or trees or kind is not Kind.BOUND):
        raise InputError("give either --events, or a corpus with its --kind, but not both")
    if processes > 1 and "-" in (source, target, alignment, trees, events):
        raise InputError("several processes cannot share standard input; name a file")
    refuse_clashes([source, target, alignment, trees, head_rules, events], [output])
    chosen = hardware.start()
    from mt_torch.maxent.event_files import Classifier, EventFile
    from mt_torch.maxent.reordering import ReorderingModel

    model: Classifier | ReorderingModel
    if events:
        model = Classifier.fit(EventFile.read(events, values), chosen, training)
    else:
        corpus = _read_corpus(source, target, alignment, trees, head_rules)
        model = ReorderingModel.fit(
            *corpus[:3], chosen, kind=kind, trees=corpus.trees, examples=examples, training=training
        )
    if processes == 1 or os.environ.get("LOCAL_RANK", "0") == "0":
        model.save(output)
        _print_reports(model.held_out, "Held out")


@app.command()
def evaluate(
    *,
    model: Model,
    source: Source = None,
    target: Target = None,
    alignment: Alignment = None,
    trees: Trees = None,
    head_rules: HeadRules = None,
    events: Events = None,
    hardware: Hardware,
) -> None:
    """Print log-loss, precision and recall beside a baseline.

    \b
    Example:
      mt-torch maxent evaluate bound.maxent --source dev.zh --target dev.en \\
          --alignment dev.align
    """
    loaded = _load(model, hardware.start())
    from mt_torch.maxent.event_files import Classifier, EventFile

    if isinstance(loaded, Classifier) != bool(events):
        needed = "--source, --target and --alignment" if events else "--events"
        raise InputError(f"is evaluated as it was trained, with {needed}", model)
    if isinstance(loaded, Classifier):
        reports = loaded.evaluate(EventFile.read(str(events), loaded.has_values))
    else:
        reports = loaded.evaluate(*_read_corpus(source, target, alignment, trees, head_rules))
    _print_reports(reports, "Evaluated")


@app.command()
def predict(
    *,
    model: Model,
    input_path: Annotated[str, typer.Option("--input", help="Pairs of blocks, or events.")] = "-",
    source: Source = None,
    target: Target = None,
    alignment: Alignment = None,
    trees: Trees = None,
    head_rules: HeadRules = None,
    hardware: Hardware,
) -> None:
    """Print the probability of inversion for each pair of blocks.

    An input line is 'left source ||| left target ||| right source ||| right target'. Given an
    aligned corpus instead, all its pairs are listed. A model trained on events reads events.

    \b
    Example:
      echo '在 家 ||| at home ||| 工作 ||| work' | mt-torch maxent predict bound.maxent
    """
    chosen = hardware.start()
    loaded, has_corpus = _load(model, chosen), bool(source or target or alignment or trees)
    from mt_torch.corpus.lines import write_lines
    from mt_torch.maxent import predictions
    from mt_torch.maxent.event_files import Classifier

    if has_corpus and (isinstance(loaded, Classifier) or input_path != "-"):
        raise InputError("a corpus goes neither with --input nor with a model trained on events")
    if isinstance(loaded, Classifier):
        lines = predictions.predict_events(loaded, input_path)
    elif has_corpus:
        corpus = _read_corpus(source, target, alignment, trees, head_rules, device=chosen)
        lines = predictions.predict_corpus_pairs(loaded, corpus)
    else:
        lines = predictions.predict_listed_pairs(loaded, input_path)
    write_lines("-", lines)


@app.command()
def export(
    model: Model, output: Annotated[str, typer.Option(help="The text file to write.")] = "-"
) -> None:
    """Write a model's weights as lines of feature, class and weight.

    \b
    Example:
      mt-torch maxent export bound.maxent --output weights.tsv
    """
    refuse_clashes([model], [output])
    from mt_torch.corpus.lines import write_lines

    write_lines(output, _load(model, "cpu").weight_lines())


def _load(path: str, device: "Device") -> "Classifier | ReorderingModel":
    from mt_torch.jobs.storage import stored_kind
    from mt_torch.maxent.event_files import FILE_KIND, Classifier
    from mt_torch.maxent.reordering import ReorderingModel

    return (Classifier if stored_kind(path) == FILE_KIND else ReorderingModel).load(path, device)


def _read_corpus(
    source: str | None,
    target: str | None,
    alignment: str | None,
    trees: str | None,
    head_rules: str | None,
    device: "Device" = "cpu",
) -> "AlignedCorpus":
    from mt_torch.maxent.aligned import AlignedCorpus

    if not (source and target and alignment):
        raise InputError("a corpus needs all of --source, --target and --alignment")
    return AlignedCorpus.gather(source, target, alignment, trees, device, head_rules)


def _print_reports(reports: "dict[str, Report]", title: str) -> None:
    for name, report in reports.items():
        print(f"{title}: {name}\n{report}\n")
