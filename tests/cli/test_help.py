import re
import shlex
import subprocess
import sys

import pytest
from typer.main import get_command

from mt_torch.cli.main import app

ROOT = get_command(app)


def command_paths(command=ROOT, path=()):
    yield path
    for name, child in getattr(command, "commands", {}).items():
        yield from command_paths(child, (*path, name))


def find_command(words):
    """The command that some words start with, and the words after its name."""
    command = ROOT
    while words and hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


@pytest.mark.parametrize("path", list(command_paths()), ids=" ".join)
def test_every_help_has_examples_that_parse(cli, path):
    text = cli(*path, "--help")
    assert not re.search(r"\w\.\.\.$", text.partition("Commands:")[2], re.M), "a summary is cut"
    examples = re.search(r"Examples?:\n(.*?)\n\n", text, re.S)[1].replace("\\\n", " ")
    calls = [shlex.split(call) for call in re.findall(r"mt-torch ([^|<>\n]*)", examples)]
    assert any(tuple(words[: len(path)]) == path for words in calls)
    for words in calls:
        command, arguments = find_command(words)
        command.make_context(command.name, arguments)


def test_no_help_imports_a_heavy_library():
    script = f"""
import sys
from mt_torch.cli.main import app
app(["--help"], standalone_mode=False)
assert "pydantic" not in sys.modules
for path in {list(command_paths())}:
    app([*path, "--help"], standalone_mode=False)
heavy = {{"torch", "numba", "lightning", "datasets", "sacremoses"}}
sys.exit(" ".join(heavy & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
