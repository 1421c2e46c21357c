import pkgutil
from importlib import import_module

import pytest

import mt_torch

PACKAGES = ["mt_torch"] + [
    each.name for each in pkgutil.iter_modules(mt_torch.__path__, "mt_torch.") if each.ispkg
]


@pytest.mark.parametrize("name", PACKAGES)
def test_every_export_exists_and_is_listed(name):
    package = import_module(name)
    modules = {each.name for each in pkgutil.iter_modules(package.__path__)}
    for export in getattr(package, "__all__", ()):
        assert export in dir(package)
        assert export not in modules, "importing that module would hide the export"
        getattr(package, export)
    assert not hasattr(package, "nothing")
