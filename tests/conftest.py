import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.kernel_checks"]

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        names = ["cuda"] if metafunc.config.getoption("--kernel-checks") else DEVICES
        metafunc.parametrize("device", names, indirect=True, scope="session")


@pytest.fixture(scope="session")
def device(request):
    """The CPU, and the GPU too where there is one. `--kernel-checks` takes a pretend GPU.

    Commands choose the GPU by default, so their tests need only name this fixture.
    """
    from mt_torch.kernels.devices import choose_device

    return choose_device(request.param)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real corpora and peers' outputs: `data/` and `reference/`."""
    if not os.environ.get("MT_TORCH_DATA"):
        pytest.skip("MT_TORCH_DATA is not set")
    return Path(os.environ["MT_TORCH_DATA"]).resolve()


@pytest.fixture(scope="session")
def commands():
    """Typer would build them all anew for each call."""
    from typer.main import get_command

    from mt_torch.cli.main import app

    return get_command(app)


@pytest.fixture
def cli(commands, capsysbinary, monkeypatch):
    """Run a command in this process and return its standard output. Errors propagate."""
    import io

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        threads = torch.get_num_threads()
        try:
            commands([str(argument) for argument in arguments], standalone_mode=False)
        finally:
            torch.set_num_threads(threads)
        return capsysbinary.readouterr().out.decode()

    return run


@pytest.fixture(scope="session")
def cli_process():
    """Run a command as a process of its own and return the `CompletedProcess`."""

    def run(*arguments, stdin="", env=None):
        command = [Path(sys.executable).with_name("mt-torch"), *map(str, arguments)]
        environment = os.environ | (env or {})
        return subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment)

    return run


@pytest.fixture
def offline(monkeypatch, tmp_path_factory):
    """No data set comes from the Hub, or from an earlier test's cache."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path_factory.mktemp("cache"))
