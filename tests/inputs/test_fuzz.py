"""Whatever is done to a valid file, its readers give a result that can be used, or an InputError.

To search for longer: `NUMBA_BOUNDSCHECK=1 MT_TORCH_FUZZ=1000 pytest tests/inputs/test_fuzz.py`.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mt_torch import NGramModel, Translator
from mt_torch.errors import InputError
from tests.inputs.samples import FILES, SOURCE, TARGET, readers
from tests.preprocess.test_arabic import treebank_lines

SETTINGS = ["stack/system.json", "btg/system.json", "stack/target.json", "rescorer/rescorer.json"]
NUMBERS = "0 1 -1 7 256 0.5 1e14 -1e30 3e38 1e308 1e999 1e-320 nan -inf 2147483648 ² ٣"
MARKS = "||| ( ) ' \" \\ , - = : # [ ] { } _ <s> </s> <unk> *EPS* -NONE- 0-0 1-0=0 &#124; %s {0}"
ODDITIES = ["", " ", "\t", "\n", "\r", "\0", "\xa0", "9" * 5000, "[" * 3000, "&#" + "9" * 5000]
PIECES = st.sampled_from([*NUMBERS.split(), *MARKS.split(), *ODDITIES])
VALUES = st.sampled_from(
    [None, True, 0, -1, 1.5, -1e30, 1e308, 10**400, 2**63, "", "\0", "\ud800", "btg", [], {}, [[]]]
)
TREEBANK = "\n".join(list(treebank_lines())[:16]) + "\n"
searching = settings(max_examples=int(os.environ.get("MT_TORCH_FUZZ", 12)))


@st.composite
def edits(draw, text):
    """Replace, insert, copy or drop words, numbers, marks or lines."""
    for _ in range(draw(st.integers(1, 3))):
        pattern = draw(st.sampled_from([r"(-?\d[\d.]*)", r"(\w+)", r"(\W)", r"(.*\n)"]))
        parts = re.split(pattern, text)
        place = 2 * draw(st.integers(0, len(parts) // 2)) - 1
        new = draw(PIECES | st.sampled_from(parts))
        parts[place] = new + parts[place] * draw(st.booleans())
        text = "".join(parts)
    return text


def places(content):
    for key in content if isinstance(content, dict) else range(len(content)):
        yield content, key
        if isinstance(content[key], dict | list):
            yield from places(content[key])


def use(run, command, name, text):
    try:
        run(command, {name: text})
    except InputError:
        return
    if Path("out/system.json").exists():
        with suppress(InputError):  # The settings may be past a limit, or not go together.
            lists = Translator.load("out").nbest(SOURCE.splitlines(), 3, alignment=True)
            assert lists.scores.isfinite().all() and lists.sizes.all()
    elif command.startswith("lm") and Path("out").exists():
        assert NGramModel.load("out").score(TARGET.splitlines()).isfinite().all()


@pytest.mark.parametrize("name", [*FILES, "combination.json", "stack/system.json"])
@searching
@given(data=st.data())
def test_edited_files(run, name, data):
    command = data.draw(st.sampled_from(readers(name)))
    use(run, command, name, data.draw(edits(Path(name).read_text("utf-8"))))


@pytest.mark.parametrize("name", [*SETTINGS, "combination.json", "weights.json"])
@searching
@given(data=st.data())
def test_edited_settings(run, name, data):
    content = json.loads(Path(name).read_bytes())
    choices = list(places(content))
    owner, key = choices[data.draw(st.integers(0, len(choices) - 1))]
    owner[key] = data.draw(VALUES)
    with suppress(FileNotFoundError, IsADirectoryError):  # A setting may be the name of a file.
        use(run, data.draw(st.sampled_from(readers(name))), name, json.dumps(content))


@searching
@given(text=edits(TREEBANK))
@example(text=re.sub(r"(?m)^2-3.*\n", r"\g<0>\g<0>", TREEBANK))
def test_edited_treebanks(run, text):
    use(run, "segment --lang ar --treebank trees.conllu --input source.txt", "trees.conllu", text)


@pytest.mark.parametrize("schemes", ["tr ms11 ms15", "de coarse fine"])
@searching
@given(text=edits("oda+Noun+A3sg+P1sg+Loc^DB+Verb+Zero+Pres un++kind+ness .\n"))
def test_edited_analyses(run, schemes, text):
    command = "segment --analysed --input source.txt --lang " + schemes.replace(" ", " --scheme ")
    use(run, command, "source.txt", text)
