"""A recipe's command line. Nothing heavy is imported until the settings are known to be good."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_torch.errors import InputError, StrPath
from mt_torch.experiment.settings import Settings, load_settings, recipe_name
from mt_torch.experiment.typed_yaml import dump, merge, parse_override, read_tree
from mt_torch.jobs.program import as_program

if TYPE_CHECKING:
    from mt_torch.experiment.run import Run

_OPTIONS = {
    "data": ("DIR", "your corpus (default: an open one from the Hugging Face Hub)"),
    "out": ("DIR", "the run folder (default: runs/NAME); the same command resumes it"),
    "accelerator": ("KIND", "auto, cpu or cuda"),
    "devices": ("N", "processes that share out the steps, with a GPU each unless on the CPU"),
    "threads": ("N", "CPU threads of each process (default: all cores)"),
    "seed": ("N", "of tuning and of all sampling"),
}


def launch(
    recipe: Callable[["Run", Settings, Any], None], kind: type[Settings], script: StrPath
) -> None:
    """Run `recipe(run, settings, data)` with the YAML file that lies beside `script`."""
    with as_program():
        settings = parse_command(kind, script, sys.argv[1:], sys.modules[recipe.__module__].__doc__)
        from mt_torch.experiment.run import run_recipe

        if run_recipe(recipe, settings, recipe_name(Path(script))):
            print(settings.out / "report.html")


def parse_command(
    kind: type[Settings], script: StrPath, arguments: Sequence[str], description: str | None = None
) -> Settings:
    parser = argparse.ArgumentParser(
        description=description,
        epilog=f"example:\n  python {sys.argv[0]} --data corpus --out run training.lm_order=4",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="name=value", help="any setting")
    for name, (metavar, text) in _OPTIONS.items():
        parser.add_argument(f"--{name}", metavar=metavar, help=text)
    parser.add_argument("--toy", action="store_true", help="a quick run on the phrasebook")
    parser.add_argument("--config", metavar="FILE", help="YAML settings, over the recipe's own")
    parser.add_argument("--show-settings", action="store_true", help="print them all, and stop")
    given = vars(parser.parse_intermixed_args(arguments))
    for name in *_OPTIONS, "config":  # As from an unset variable. It must not start a download.
        if given[name] == "":
            raise InputError(f"--{name} is empty; give it a value, or leave it out")
    changes = [
        read_tree(given["config"]) if given["config"] else {},
        {name: given[name] for name in _OPTIONS if given[name] is not None},
        {"toy": "true"} if given["toy"] else {},
        merge(map(parse_override, given["overrides"])),
    ]
    settings = load_settings(kind, Path(script).with_suffix(".yaml"), changes)
    if given["show_settings"]:
        print(dump(settings))
        parser.exit()
    return settings
