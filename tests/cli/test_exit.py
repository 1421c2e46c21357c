import subprocess
import sys

import pytest

SCRIPT = """
import sys, tempfile
from mt_torch.cli import main
def command(prog_name):
    global kept
    kept = tempfile.TemporaryDirectory(dir=sys.argv[1])
    print("result")
    {ending}
main.app.for_words = lambda words: command
main.main()
"""


@pytest.mark.parametrize(("ending", "status"), [("sys.exit(0)", 0), ("sys.exit(3)", 3), ("1/0", 1)])
def test_leaving_quickly_keeps_the_status_the_output_and_the_tidying(tmp_path, ending, status):
    command = [sys.executable, "-c", SCRIPT.format(ending=ending), tmp_path]
    result = subprocess.run(command, capture_output=True)
    assert (result.returncode, result.stdout) == (status, b"result\n")
    assert not any(tmp_path.iterdir())
