from pathlib import Path

import pytest

from tests.docs.examples import ROOT


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder, but for the repository's recipes."""
    monkeypatch.chdir(tmp_path)
    Path("recipes").symlink_to(ROOT / "recipes")
