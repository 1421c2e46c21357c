import pytest

from mt_torch.align.links import parse_links
from mt_torch.errors import InputError
from mt_torch.tensors.text import Text

ENGLISH, FRENCH = ["red 2", "NULL"], ["la 2 rouge", "ne pas"]
A3 = """\
# Sentence pair (1) source length 2 target length 3 alignment score : 0.01
la 2 rouge
NULL ({ 1 }) red ({ 3 }) 2 ({ 2 })
# Sentence pair (2) source length 1 target length 2 alignment score : 1e-05
ne pas
NULL ({ }) NULL ({ 2 1 })"""


def read(text, source, target, device="cpu"):
    sides = (Text.from_lines(lines).to(device) for lines in (source, target))
    return parse_links(Text.from_lines(text.split("\n")), *sides, "A3").tolist()


def test_either_direction_gives_links_from_source_to_target(device):
    assert read(A3, ENGLISH, FRENCH, device) == [[[0, 2], [1, 1]], [[0, 0], [0, 1]]]
    assert read(A3, FRENCH, ENGLISH, device) == [[[1, 1], [2, 0]], [[0, 0], [1, 0]]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ne pas\n", "", "has 5 lines, but GIZA.. writes three for each of 2 pairs"),
        ("ne pas", "ne plus", "line 5: is not this pair's source or target"),
        ("({ 3 })", "({ 4 })", "line 3: should list NULL and each word"),
        ("({ 3 })", "({ 3", "line 3: should list"),
        ("2 1 })", "2 1 }) x ({ })", "line 6: should list"),
    ],
)
def test_a_file_that_does_not_fit_the_corpus(old, new, message):
    with pytest.raises(InputError, match=message):
        read(A3.replace(old, new), ENGLISH, FRENCH)
