"""Runs the examples of the README and the docs, and follows their links."""

import doctest
import re
from pathlib import Path

import pytest

from mt_torch.errors import InputError
from tests.cli.test_help import command_paths, find_command
from tests.docs.examples import BLOCK, PAGES, ROOT, blocks_of, run_shell, stages_of
from tests.docs.inputs import provide

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:(zemberek|antlr4)")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder, but for the repository's recipes."""
    monkeypatch.chdir(tmp_path)
    Path("recipes").symlink_to(ROOT / "recipes")


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))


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


@every_page
def test_the_examples_run_in_order(page, folder, store):
    assert not re.search(r"(?m)^ *```|^    +(mt-torch|make|python) ", prose_of(page))
    names = {}
    for block in blocks_of(page):
        assert block.language in ("sh", "console", "python", "pycon", "text", "json", "yaml")
        try:
            parse_block(block) if block.needs else run_block(block, names, store)
        except InputError as error:
            if "pip install 'mt-torch[" not in str(error):
                raise
            pytest.skip(str(error))


def test_the_readme_shows_what_make_demo_prints(folder):
    command, shown = blocks_of(PAGES[0])[0].commands()[0]
    assert command.startswith("make demo")
    recipe = re.search(r"mt-torch demo .*", (ROOT / "Makefile").read_text())[0]
    assert_shown(shown, run_shell(recipe))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_to_their_files_headings_and_names(page):
    for text, link in re.findall(r"\[([^\[\]]*)\]\((?!http)([^()\s]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link
        if target.suffix == ".py" and re.fullmatch(r"`\w+`", text):
            defined = rf"(?m)^ *((def|class) {text[1:-1]}\b|{text[1:-1]}(:| =))"
            assert re.search(defined, target.read_text("utf-8")), text


def test_the_readme_links_every_page():
    assert all(f"({page.relative_to(ROOT)}" in prose_of(PAGES[0]) for page in PAGES[1:])


def test_the_papers_table_names_real_options():
    commands = [find_command(path)[0] for path in command_paths()]
    known = {name for c in commands for p in c.params for name in (*p.opts, *p.secondary_opts)}
    assert set(re.findall(r"--[a-z][\w-]*", prose_of(ROOT / "docs/papers.md"))) <= known
