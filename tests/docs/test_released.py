"""What the last release documented still works, from the modules that it named."""

import re
from pathlib import Path

import pytest

from tests.docs.examples import BLOCK, PAGES, Block, blocks_of
from tests.docs.running import parse_block, run_block, skipping_without_extras

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:(zemberek|antlr4)")

IMPORT = re.compile(r"(?m)^(?:>>> )?(from mt_torch.*)\n")
_, *PARTS = re.split(r"(?m)^## (.*)", Path(__file__).with_name("released.md").read_text("utf-8"))
RELEASED = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
CURRENT = {IMPORT.sub("", block.text) for page in PAGES for block in blocks_of(page)}


@pytest.mark.parametrize("page", RELEASED)
def test_the_released_examples_still_run(page, folder, store):
    blocks, names = [Block(*found) for found in BLOCK.findall(RELEASED[page])], {}
    saved = re.findall(r'\.save\("(.*?)"', RELEASED[page])
    with skipping_without_extras():
        for block in blocks:
            parse_block(block)
            exec("\n".join(IMPORT.findall(block.text)), names)
            for command, _ in block.commands():
                if any(command.endswith(f"--output {name}") for name in saved):
                    run_block(Block("", "sh", command), names, store)  # `save` must replace it.
            is_run_elsewhere = IMPORT.sub("", block.text) in CURRENT
            if block.language.startswith("py") and not (block.needs or is_run_elsewhere):
                run_block(block, names, store)
