"""Runs the BTEC recipes for the tests."""

import json
import runpy
from pathlib import Path

from mt_torch.experiment.launch import parse_command
from mt_torch.experiment.run import run_recipe

RECIPES = Path(__file__).parents[2] / "recipes" / "btec"


def settings_of(language, *arguments):
    script = RECIPES / f"{language}.py"
    return parse_command(runpy.run_path(script)["Settings"], script, [*map(str, arguments)])


def run_toy(language, out, *arguments):
    """In this process. Returns the results."""
    settings = settings_of(language, "--toy", "--out", out, "--accelerator", "cpu", *arguments)
    run_recipe(runpy.run_path(RECIPES / f"{language}.py")["recipe"], settings, f"btec-{language}")
    return results(out)


def results(out):
    return json.loads((out / "results.json").read_text())


def translations(out):
    return {path.name: path.read_bytes() for path in (out / "translations").iterdir()}


def steps(out):
    return {path.name for path in (out / "steps").iterdir() if not path.name.startswith(".")}


def kinds(step_folders):
    return {name.rpartition("-")[0] for name in step_folders}
