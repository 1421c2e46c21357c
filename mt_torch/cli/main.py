"""The entry point: gathers the commands and turns expected failures into messages."""

from mt_torch.cli.align import align
from mt_torch.cli.cluster import cluster
from mt_torch.cli.combine import app as combine_app
from mt_torch.cli.commands import Commands
from mt_torch.cli.demo import demo
from mt_torch.cli.detokenize import detokenize
from mt_torch.cli.evaluate import evaluate
from mt_torch.cli.extract import extract
from mt_torch.cli.fragments import fragments
from mt_torch.cli.lattice import lattice
from mt_torch.cli.lm import app as lm_app
from mt_torch.cli.maxent import app as maxent_app
from mt_torch.cli.mixtures import add_models, mix_tables
from mt_torch.cli.moses import export_moses, import_moses
from mt_torch.cli.parse import parse
from mt_torch.cli.prepare import prepare
from mt_torch.cli.prune import prune
from mt_torch.cli.punctuate import app as punctuate_app
from mt_torch.cli.recase import app as recase_app
from mt_torch.cli.rescore import app as rescore_app
from mt_torch.cli.segment import segment
from mt_torch.cli.select import select
from mt_torch.cli.tokenize import tokenize
from mt_torch.cli.train import train
from mt_torch.cli.translate import translate
from mt_torch.cli.tune import tune
from mt_torch.jobs.program import as_program, quick_exit
from mt_torch.jobs.progress import show_progress_on_terminal

app = Commands(
    "Statistical machine translation as batched tensor programs.",
    "mt-torch demo --output phrasebook",
)
app.command()(demo)
app.command()(train)
app.command()(translate)
app.command()(tune)
app.command()(import_moses)
app.command()(export_moses)
app.command()(align)
app.command()(extract)
app.command()(prune)
app.command()(select)
app.command()(fragments)
app.command()(mix_tables)
app.command()(add_models)
app.command()(prepare)
app.command()(tokenize)
app.command()(detokenize)
app.command()(segment)
app.command()(lattice)
app.add_typer(recase_app, name="recase")
app.add_typer(punctuate_app, name="punctuate")
app.command()(evaluate)
app.add_typer(lm_app, name="lm")
app.command()(cluster)
app.add_typer(maxent_app, name="maxent")
app.add_typer(rescore_app, name="rescore")
app.add_typer(combine_app, name="combine")
app.command()(parse)


def main() -> None:
    with quick_exit(), as_program():
        show_progress_on_terminal()
        app(prog_name="mt-torch")
