"""`mt-torch maxent`: train, evaluate, predict and export."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from mt_torch.cli.commands import Commands
from mt_torch.cli.options import Hardware
from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.maxent.settings import ReorderingSettings
from mt_torch.settings import Settings, setting

if TYPE_CHECKING:
    from mt_torch.kernels.devices import Device
    from mt_torch.maxent import Classifier, ReorderingModel, Report
    from mt_torch.maxent.examples import AlignedCorpus

app = Commands(
    "Train and use MaxEnt reordering models.",
    "mt-torch maxent export bound.maxent --output weights.tsv",
)

Model = Annotated[str, typer.Argument(help="A model from maxent train.")]
EventsOption = Annotated[str | None, typer.Option(help="Instead of a corpus: a file of events.")]


class AlignedFiles(Settings):
    source: str | None = setting(None, "Tokenized source text.")
    target: str | None = setting(None, "Tokenized target text.")
    alignment: str | None = setting(None, "Their links, as in 0-0 1-2.")
    trees: str | None = setting(None, "Source trees: CoNLL-U or bracketed.")
    head_rules: str | None = setting(None, "Head rules for bracketed trees.")

    @property
    def paths(self) -> list[str]:
        return [path for path in vars(self).values() if path]

    def read(self, device: "Device" = "cpu") -> "AlignedCorpus":
        from mt_torch.maxent.examples import AlignedCorpus

        if not (self.source and self.target and self.alignment):
            raise InputError("a corpus needs all of --source, --target and --alignment")
        parts = self.source, self.target, self.alignment, self.trees
        return AlignedCorpus.gather(*parts, device, self.head_rules)


@app.command()
def train(
    *,
    output: Annotated[str, typer.Option(help="The model file to write.")],
    files: AlignedFiles,
    events: EventsOption = None,
    values: Annotated[
        bool | None, typer.Option(help="Whether events have features like name:0.5.")
    ] = None,
    settings: ReorderingSettings,
    hardware: Hardware,
) -> None:
    """Train a model, and report on held-out sentences.

    \b
    Example:
      mt-torch maxent train --source train.zh --target train.en \\
          --alignment train.align --output bound.maxent
    """
    training = settings.training
    if events and (files.paths or settings != ReorderingSettings(training=training)):
        raise InputError("give either --events, or a corpus with its options, but not both")
    if training.processes > 1 and "-" in (*files.paths, events):
        raise InputError("several processes cannot share standard input; name a file")
    refuse_clashes([*files.paths, events], [output])
    device = hardware.start()
    from mt_torch.jobs.storage import refuse_replacing
    from mt_torch.maxent import classifier, reordering

    refuse_replacing(output, (classifier if events else reordering).FILE_KIND)
    model: Classifier | ReorderingModel
    if events:
        model = classifier.Classifier.fit(events, values=values, device=device, **vars(training))
    else:
        source, target, links, trees = files.read()
        model = reordering.ReorderingModel.fit(
            source, target, links, trees=trees, device=device, **vars(settings)
        )
    if training.processes == 1 or os.environ.get("LOCAL_RANK", "0") == "0":
        model.save(output, overwrite=True)
        _print_reports(model.held_out, "Held out")


@app.command()
def evaluate(
    model: Model, *, files: AlignedFiles, events: EventsOption = None, hardware: Hardware
) -> None:
    """Print log-loss, precision and recall beside a baseline.

    \b
    Example:
      mt-torch maxent evaluate bound.maxent --source dev.zh --target dev.en \\
          --alignment dev.align
    """
    loaded = _load(model, hardware.start())
    from mt_torch.maxent import Classifier

    if isinstance(loaded, Classifier) and events:
        _print_reports(loaded.evaluate(events), "Evaluated")
    elif not (isinstance(loaded, Classifier) or events):
        _print_reports(loaded.evaluate(*files.read()), "Evaluated")
    else:
        needed = "--source, --target and --alignment" if events else "--events"
        raise InputError(f"is evaluated as it was trained, with {needed}", model)


@app.command()
def predict(
    model: Model,
    input_path: Annotated[str, typer.Option("--input", help="Pairs of blocks, or events.")] = "-",
    *,
    files: AlignedFiles,
    hardware: Hardware,
) -> None:
    """Print the probability of inversion for each pair of blocks.

    An input line is 'left source ||| left target ||| right source ||| right target'. Given an
    aligned corpus instead, its examples are listed. A model trained on events reads events.

    \b
    Example:
      echo '在 家 ||| at home ||| 工作 ||| work' | mt-torch maxent predict bound.maxent
    """
    device = hardware.start()
    loaded = _load(model, device)
    from mt_torch.corpus.lines import write_lines
    from mt_torch.maxent import Classifier, reordering

    if files.paths and (isinstance(loaded, Classifier) or input_path != "-"):
        raise InputError("a corpus goes neither with --input nor with a model trained on events")
    if isinstance(loaded, Classifier):
        rows = loaded.predict(input_path)
        write_lines("-", ("\t".join(f"{name}\t{p:.6f}" for name, p in r.items()) for r in rows))
    elif files.paths:
        write_lines("-", reordering.predict_corpus_pairs(loaded, files.read(device)))
    else:
        write_lines("-", reordering.predict_listed_pairs(loaded, input_path))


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
    from mt_torch.maxent.classifier import FILE_KIND, Classifier
    from mt_torch.maxent.reordering import ReorderingModel

    return (Classifier if stored_kind(path) == FILE_KIND else ReorderingModel).load(path, device)


def _print_reports(reports: "dict[str, Report]", title: str) -> None:
    for name, report in reports.items():
        print(f"{title}: {name}\n{report}\n")
