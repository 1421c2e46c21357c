"""The BTEC recipes on Tatoeba. Two of the Chinese systems need `$MT_TORCH_PARSER`."""

import os

from tests.benchmarks.measure import print_table
from tests.benchmarks.recipe_runs import COSTS, run_recipe

PLOTS = {
    "arabic": {"table-4": "btec-arabic-tables"},
    "turkish": {"table-3": "btec-turkish-schemes", "the-weight-sweep": "btec-turkish-sweep"},
    "chinese": {"table-4": "btec-chinese-rescoring"},
}


def run(bench):
    parser = os.environ.get("MT_TORCH_PARSER")
    options = {"chinese": [f"training.parser={parser}"] if parser else []}
    rows = [
        run_recipe(bench, name, plots, "qualities=[]", *options.get(name, ()))
        for name, plots in PLOTS.items()
    ]
    print_table("Costs", COSTS, rows)
