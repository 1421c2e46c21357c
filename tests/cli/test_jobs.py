"""The benchmarks' table of jobs keeps up with the commands."""

import pkgutil
import re
from importlib import import_module

import pytest
from typer.main import get_command

from mt_torch.cli.main import app
from tests import benchmarks
from tests.benchmarks.job_inputs import find_recipe
from tests.benchmarks.job_peers import PEERS
from tests.benchmarks.jobs import JOBS


def leaves(command, words=()):
    if not hasattr(command, "commands"):
        yield " ".join(words), command
    for name, child in getattr(command, "commands", {}).items():
        yield from leaves(child, (*words, name))


@pytest.fixture(scope="module")
def commands():
    return dict(leaves(get_command(app)))


def test_every_command_has_a_job(commands):
    assert {job.command for job in JOBS} == set(commands), "add one to tests/benchmarks/jobs.py"


def test_every_job_is_a_valid_command_line_over_known_inputs(commands):
    for job in JOBS:
        context = commands[job.command].make_context(job.command, job.arguments.split())
        assert ("device_setting" in context.params) == job.takes_device, job.name
        for name in set(re.findall(r"@(?:large/)?(\S+)", job.arguments)) - {"parser"}:
            assert find_recipe(name)


def test_every_benchmark_still_imports():
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    for name in (name for name in names if name.startswith("bench_")):
        assert callable(import_module(f"tests.benchmarks.{name}").run)


def test_every_peer_belongs_to_a_job():
    assert set(PEERS) <= {job.name for job in JOBS}
