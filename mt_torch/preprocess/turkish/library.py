"""Loads Zemberek quickly, and without its side effects."""

import csv
import gc
import logging
import sys
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from types import SimpleNamespace
from typing import Any

import numpy as np

from mt_torch.errors import require_extra

_ID, _REFERENCE = 0, 7  # columns of the lexicon
# Zemberek and its parser import one name from each of these, which setuptools and Python dropped.
_STAND_INS: dict[str, Any] = {
    "pkg_resources": SimpleNamespace(resource_filename=lambda root, name: str(files(root) / name)),
    "typing.io": typing,
}


def require_zemberek() -> None:
    require_extra("turkish", "give --analysed text, or train with --scheme none")


@cache
def load_zemberek() -> Any:
    """Its `TurkishMorphology`."""
    require_zemberek()
    with _contained():
        from zemberek.morphology import TurkishMorphology

        return TurkishMorphology.builder(_read_lexicon()).build()


def _read_lexicon() -> Any:
    """Zemberek's own reader scans the file anew for each cross-reference, which takes seconds."""
    from zemberek.core.turkish import RootAttribute
    from zemberek.morphology.lexicon.root_lexicon import DictionaryReader, RootLexicon

    text = (files("zemberek") / "resources/lexicon.csv").read_text("utf-8")
    rows = list(csv.reader(text.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
    items = list(map(DictionaryReader.make_dict_item_from_line, rows))
    by_id = {row[_ID]: item for row, item in zip(rows[::-1], items[::-1], strict=True)}
    order = list(RootAttribute).index
    for row, item in zip(rows, items, strict=True):
        if row[_REFERENCE] != "null":
            item.set_reference_item(by_id[row[_REFERENCE]])
        # Sound changes apply in the order of this set, which must not follow Python's hash seed.
        if len(item.attributes) > 1:
            item.attributes = dict.fromkeys(sorted(item.attributes, key=order)).keys()
    return RootLexicon(items)


@contextmanager
def _contained() -> Iterator[None]:
    """The import sends everybody's log messages to standard output, and silences numpy."""
    root, collects = logging.getLogger(), gc.isenabled()
    level, handlers = root.level, root.handlers[:]
    missing = _STAND_INS.keys() - sys.modules.keys()
    sys.modules.update({name: _STAND_INS[name] for name in missing})
    gc.disable()  # It would scan the growing lexicon again and again.
    try:
        with np.errstate():
            yield
    finally:
        for name in missing:
            del sys.modules[name]
        root.setLevel(level)
        root.handlers[:] = handlers
        if collects:
            gc.enable()
