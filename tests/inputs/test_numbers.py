"""Numbers that nobody means, in every numeric option. The refusal must name that option."""

import inspect
import re

import pytest
import typer

from mt_torch.errors import InputError
from tests.inputs.samples import COMMANDS

BY_NAME = {
    re.match(r"(lm|maxent|rescore|combine|recase|punctuate)? ?\S+", c)[0]: c for c in COMMANDS
}


def numeric_options(command):
    parameters = inspect.signature(command.callback).parameters
    for option in command.params:
        kind = str(getattr(parameters[option.name].annotation, "__origin__", ""))
        if found := re.search(r"\b(int|float)\b", kind):
            yield option.opts[0], found[0]


def test_the_options_are_found(commands):
    found = dict(numeric_options(commands.commands["prune"]))
    assert found == {"--limit": "int", "--min-probability": "float", "--threads": "int"}


@pytest.mark.parametrize("name", BY_NAME)
def test_absurd_numbers_are_refused(run, commands, name):
    for word in name.split():
        commands = commands.commands[word]
    for option, kind in numeric_options(commands):
        huge = [] if option == "--max-ratio" else [10**20]  # That one takes even infinity.
        for value in [*huge, -(10**20), *["nan", "-inf"] * (kind == "float")]:
            with pytest.raises((InputError, typer.BadParameter)) as refusal:
                run(f"{BY_NAME[name]} {option}={value}")
            cause = getattr(refusal.value, "format_message", refusal.value.__str__)()
            assert re.search(f"{option}(': Input should| must) be ", cause), cause


@pytest.mark.parametrize(
    ("name", "option"),
    [("align", "--threads"), ("align", "--hmm-iterations"), ("maxent train", "--processes")],
)
def test_counts_that_would_exhaust_the_machine_are_refused(run, name, option):
    with pytest.raises((InputError, typer.BadParameter), match=r"at most|1024"):
        run(f"{BY_NAME[name]} {option} 2000")


def test_infinity_still_means_no_limit(run):
    assert run(f"{BY_NAME['prepare']} --max-ratio inf") == run(BY_NAME["prepare"])
