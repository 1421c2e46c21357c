"""A recipe's command line. Nothing heavy is imported until the settings are known to be good."""

import argparse
import ast
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from mt_torch.errors import InputError, StrPath
from mt_torch.experiment.settings import (
    Recipe,
    RecipeSettings,
    dump,
    load_settings,
    merge,
    parse_override,
    read_tree,
    recipe_name,
)
from mt_torch.jobs.program import as_program


def launch(kind: type[RecipeSettings], script: StrPath) -> NoReturn:
    """Run a script as a recipe, with the YAML file that lies beside it, and exit.

    The script defines `DataModule(settings)` and `recipe(settings, data, run, report)`. It is
    loaded anew for that, so it may call this before its heavy imports, to keep `--help` quick.
    """
    with as_program():
        settings = parse_command(kind, Path(script), sys.argv[1:])
        if run_recipe(Path(script), settings):
            print(settings.out / "report.html")
    sys.exit()


def parse_command(kind: type[Recipe], script: Path, arguments: Sequence[str]) -> Recipe:
    parser = argparse.ArgumentParser(
        description=ast.get_docstring(ast.parse(script.read_bytes())),
        epilog=f"example:\n  python {sys.argv[0]} --data corpus --out run training.lm_order=4",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="name=value", help="Any setting.")
    for option in RecipeSettings.options():
        action = "store_true" if option.default is False else "store"
        parser.add_argument(option.flag, action=action, help=option.field.metadata["help"])
    parser.add_argument("--config", metavar="FILE", help="YAML settings, over the recipe's own.")
    parser.add_argument("--show-settings", action="store_true", help="Print them all, and stop.")
    options = vars(parser.parse_intermixed_args(arguments))
    overrides = merge(map(parse_override, options.pop("overrides", ())))
    config, shows = options.pop("config", None), options.pop("show_settings", False)
    if config == "":
        raise InputError("config is empty; give it a value, or leave it out")
    settings = load_settings(
        kind, script, [read_tree(config) if config else {}, options, overrides]
    )
    if shows:
        print(dump(settings))
        parser.exit()
    return settings


def run_recipe(script: Path, settings: RecipeSettings) -> bool:
    """Check the data, start the processes and follow the recipe. True in the one that reports."""
    from mt_torch.experiment.report import RunReport
    from mt_torch.experiment.run import Run

    defined, run = runpy.run_path(str(script)), Run(settings)
    with run.claim_folder(recipe_name(script)):
        data = defined["DataModule"](settings)
        data.prepare_data()
        data.setup()
        with run.started():
            report = RunReport(run, data.describe(), data.doubts())
            defined["recipe"](settings, data, run, report)
            if run.is_first:
                report.write()
    return run.is_first
