"""Finds the code blocks of a page, and runs shell lines with `mt-torch` in this process.

`sh` and `python` blocks are run. So are `console` and `pycon` blocks, whose output must be as
shown, where `...` stands for any text. A block that cannot run here has one of these before it:

    <!-- needs: network -->    <!-- needs: GPU -->    <!-- needs: outside data -->
"""

import io
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch

from mt_torch.cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
RESULTS = ROOT / "docs/results/README.md"
BLOCK = re.compile(
    r"^(?:<!-- needs: (network|GPU|outside data) -->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S
)


class Block(NamedTuple):
    needs: str
    language: str
    text: str

    def commands(self):
        """Each shell command, and the output that is shown for it or else None."""
        text = self.text.replace("\\\n", " ")
        if self.language == "console":
            return [part.partition("\n")[::2] for part in re.split(r"(?m)^\$ ", text)[1:]]
        return [(line, None) for line in text.splitlines() if line and self.language == "sh"]


def blocks_of(page):
    return [Block(*found) for found in BLOCK.findall(page.read_text("utf-8"))]


def stages_of(command):
    """The words of each program in a pipeline."""
    stages = [[]]
    for word in shlex.split(command, comments=True):
        if word == "|":
            stages.append([])
        else:
            stages[-1].append(word)
    return stages


def run_shell(command):
    """The standard output of a pipeline, which may have `< FILE` and `> FILE`."""
    data = b""
    for words in filter(None, stages_of(command)):
        target, source = _take_file(words, ">"), _take_file(words, "<")
        data = source.read_bytes() if source else data
        if words[0] == "mt-torch":
            data = _run_in_process(words[1:], data)
        else:
            data = subprocess.run(words, input=data, stdout=subprocess.PIPE, check=True).stdout
        if target:
            target.write_bytes(data)
            data = b""
    return data.decode()


def _take_file(words, sign):
    if sign not in words:
        return None
    place = words.index(sign)
    del words[place]
    return Path(words.pop(place))


def _run_in_process(arguments, data):
    stdin, stdout = (io.TextIOWrapper(io.BytesIO(start), "utf-8") for start in (data, b""))
    threads = torch.get_num_threads()
    try:
        with patch.multiple(sys, stdin=stdin, stdout=stdout):
            assert not app(arguments, standalone_mode=False)
    finally:
        torch.set_num_threads(threads)
    stdout.flush()
    return stdout.buffer.getvalue()
