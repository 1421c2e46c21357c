"""The entry point: gathers the commands and turns expected failures into messages."""

import sys

from mt_torch.cli import combine, corpora, lm, maxent, rescore, systems, tables, text
from mt_torch.cli.commands import Commands
from mt_torch.jobs.program import as_program, quick_exit
from mt_torch.jobs.progress import show_progress_on_terminal

app = Commands(
    "Statistical machine translation as batched tensor programs.",
    "mt-torch demo --output phrasebook",
)
for module in systems, corpora, text, tables, lm:
    app.add_typer(module.app)
app.add_typer(maxent.app, name="maxent")
app.add_typer(rescore.app, name="rescore")
app.add_typer(combine.app, name="combine")


def main() -> None:
    with quick_exit(), as_program():
        show_progress_on_terminal()
        app.for_words(sys.argv)(prog_name="mt-torch")
