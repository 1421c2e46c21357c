"""The results pages' tables are written by the benchmarks."""

import re

import torch

from tests.benchmarks.measure import Bench
from tests.benchmarks.publishing import PAGES, PLACE, keep_tables, publish


def test_every_table_belongs_to_a_benchmark():
    for page in PAGES.glob("*.md"):
        text = page.read_text("utf-8")
        assert not re.search(r"(?m)^\|", PLACE.sub("", text)), page.name
        for _, name, *_ in PLACE.findall(text):
            assert (PAGES.parents[1] / f"tests/benchmarks/bench_{name}.py").exists()


def test_publishing_replaces_only_what_was_measured(tmp_path):
    (tmp_path / "lm").mkdir()
    other = "<!-- decode: Speed -->\nold\n<!-- end -->\n"
    (page := tmp_path / "page.md").write_text(
        f"Text.\n<!-- lm: Speed -->\nold\n<!-- end -->\n{other}"
    )
    tables = {"Speed on 3 lines": [["Job", "Seconds", "Peer"], ["score", 1234.5, None]]}
    keep_tables(Bench(torch.device("cpu"), 2, 1, tmp_path / "lm"), tables)
    publish(tmp_path, tmp_path)
    table = "| Job | Seconds |\n| --- | --- |\n| score | 1,234 |\n"
    assert page.read_text().startswith(f"Text.\n<!-- lm: Speed -->\n{table}\n<sub>")
    assert page.read_text().endswith(f"</sub>\n<!-- end -->\n{other}")
