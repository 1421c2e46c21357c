"""The TALK recipe, without its neural rows."""

from tests.benchmarks.measure import print_table
from tests.benchmarks.recipe_runs import COSTS, run_recipe

PLOTS = {"figure-2": "talk-selection", "table-7": "talk-combinations"}


def run(bench):
    print_table("Costs", COSTS, [run_recipe(bench, "talk", PLOTS, "qualities=[fast,standard]")])
