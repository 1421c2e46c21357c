import contextlib
import gzip
import shutil
from pathlib import Path

import pytest

from mt_torch.cli.main import app
from tests.inputs.samples import FILES, MODELS


@pytest.fixture(scope="session")
def sample_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs") / "samples"
    shutil.copytree(Path(__file__).parents[1] / "stored" / "1", folder)
    with contextlib.chdir(folder):
        for name, text in FILES.items():
            Path(name).write_bytes(text.encode())
        for name, command in MODELS.items():
            app(command.split(), standalone_mode=False)
            Path("out").rename(name)
    return folder


@pytest.fixture
def run(sample_folder, tmp_path, monkeypatch, cli):
    """Run a command among the samples, of which `changes` replaces some for this run.

    The result is the standard output and the content of `out`.
    """
    shutil.copytree(sample_folder, tmp_path / "samples")
    monkeypatch.chdir(tmp_path / "samples")

    def run(command, changes=(), stdin=""):
        changes, out = dict(changes), Path("out")
        shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
        for name, data in changes.items():
            Path(name).unlink(missing_ok=True)  # A model is read-only.
            Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
        try:
            printed = cli(*command.split(), stdin=stdin)
            return printed, _content(Path("stack/system.json") if command[:4] == "tune" else out)
        finally:
            for name in [*changes, "stack/system.json"]:
                shutil.copyfile(sample_folder / name, name)

    return run


def _content(path):
    if path.is_dir():
        return {file.name: _content(file) for file in path.iterdir()}
    data = path.read_bytes() if path.exists() else b""
    return gzip.decompress(data) if path.suffix == ".gz" else data
