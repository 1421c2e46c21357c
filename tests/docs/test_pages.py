"""Runs the examples of the README and the docs, and follows their links."""

import re

import pytest

from tests.cli.test_help import command_paths, find_command
from tests.docs.examples import BLOCK, PAGES, ROOT, blocks_of, run_shell
from tests.docs.running import assert_shown, parse_block, run_block, skipping_without_extras

every_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: str(page.relative_to(ROOT))[:-3].removeprefix("docs/")
)


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))


@every_page
def test_the_examples_run_in_order(page, folder, store):
    assert not re.search(r"(?m)^ *```|^    +(mt-torch|make|python) ", prose_of(page))
    names = {}
    for block in blocks_of(page):
        assert block.language in ("sh", "console", "python", "pycon", "text", "json", "yaml")
        with skipping_without_extras():
            parse_block(block) if block.needs else run_block(block, names, store)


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


def test_the_papers_table_names_real_options():
    commands = [find_command(path)[0] for path in command_paths()]
    known = {name for c in commands for p in c.params for name in (*p.opts, *p.secondary_opts)}
    assert set(re.findall(r"--[a-z][\w-]*", prose_of(ROOT / "docs/papers.md"))) <= known
