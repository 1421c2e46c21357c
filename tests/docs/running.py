"""Runs or parses one code block."""

import doctest
import re
from contextlib import contextmanager

import pytest

from mt_torch.errors import InputError
from tests.cli.test_help import find_command
from tests.docs.examples import run_shell, stages_of
from tests.docs.inputs import provide


def assert_shown(shown, output):
    assert doctest.OutputChecker().check_output(shown, output, doctest.ELLIPSIS), output


def run_block(block, names, store):
    for command, shown in block.commands():
        provide(command, store)
        output = run_shell(command)
        if shown is not None:
            assert_shown(shown, output)
    if block.language in ("python", "pycon"):
        provide(" ".join(re.findall(r'"(.*?)"', block.text)), store)
    if block.language == "python":
        exec(block.text, names)
    if block.language == "pycon":
        test = doctest.DocTestParser().get_doctest(block.text, names, "example", None, 0)
        runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
        assert not runner.run(test, clear_globs=False).failed
        names.update(test.globs)


def parse_block(block):
    for command, _ in block.commands():
        for words in stages_of(re.sub(r" [<>] \S+", "", command)):
            if "mt-torch" in words:
                found, arguments = find_command(words[words.index("mt-torch") + 1 :])
                found.make_context(found.name, arguments)
    if block.language == "python":
        compile(block.text, "example", "exec")


@contextmanager
def skipping_without_extras():
    try:
        yield
    except InputError as error:
        if "pip install 'mt-torch[" not in str(error):
            raise
        pytest.skip(str(error))
