"""Runs the recipes for the tests, in this process."""

import json
import sys
from importlib import import_module
from pathlib import Path

from mt_torch.experiment.command import parse_command, run_recipe

RECIPES = Path(__file__).parents[2] / "recipes"
sys.path += [str(RECIPES / "btec"), str(RECIPES / "talk")]


def script_of(recipe):
    (script,) = RECIPES.glob(f"*/{recipe}.py")
    return script


def settings_of(recipe, *arguments):
    kind = getattr(import_module(recipe), f"{recipe.title()}Settings")
    return parse_command(kind, script_of(recipe), [*map(str, arguments)])


def load(recipe, *arguments):
    data = import_module(recipe).DataModule(settings_of(recipe, *arguments))
    data.prepare_data()
    data.setup()
    return data


def run_toy(recipe, out, *arguments):
    """Returns the results."""
    settings = settings_of(recipe, "--toy", "--out", out, "--accelerator", "cpu", *arguments)
    run_recipe(script_of(recipe), settings)
    return results(out)


def results(out):
    return json.loads((out / "results.json").read_text())


def translations(out):
    return {path.name: path.read_bytes() for path in (out / "translations").iterdir()}


def steps(out):
    return {path.name for path in (out / "steps").iterdir() if not path.name.startswith(".")}


def kinds(step_folders):
    return {name.rpartition("-")[0] for name in step_folders}
