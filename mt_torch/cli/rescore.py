"""`mt-torch rescore`: train rescoring models, and add their features to n-best lists."""

import typer

from mt_torch.cli.rerank import add_commands

app = typer.Typer(no_args_is_help=True, help="Score and rerank n-best lists from any decoder.")
add_commands(app)
