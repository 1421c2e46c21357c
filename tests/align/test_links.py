import gzip

import pytest

from mt_torch.align.links import read_links, write_links
from mt_torch.errors import InputError
from mt_torch.tensors.text import Text

SOURCE = Text.from_lines(["a b", "", "c", " ".join("d" * 12)])
TARGET = Text.from_lines(["x y z", "x", "y", "z"])
CLEAN = b"0-0 0-2 1-1\n\n0-0\n2-0 11-0\n"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        b"\xef\xbb\xbf1-1  0-2\t0-0 1-1 \r\n\r\n00-0\r\n11-0 2-0",
        gzip.compress(CLEAN, mtime=0),
    ],
)
def test_links_come_back_sorted_and_without_repeats(tmp_path, device, data):
    (tmp_path / "in").write_bytes(data)
    links = read_links(tmp_path / "in", SOURCE.to(device), TARGET.to(device))
    assert links.tolist() == [[[0, 0], [0, 2], [1, 1]], [], [[0, 0]], [[2, 0], [11, 0]]]
    assert links.device == device
    write_links(tmp_path / "out", links)
    assert (tmp_path / "out").read_bytes() == CLEAN


@pytest.mark.parametrize("lines", [0, 4])
def test_an_alignment_without_links(tmp_path, lines):
    (tmp_path / "in").write_text("\n" * lines)
    text = Text.from_lines(["a"] * lines)
    write_links(tmp_path / "out", read_links(tmp_path / "in", text, text))
    assert (tmp_path / "out").read_text() == "\n" * lines


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0-0\n\n0-1\n\n", "line 3: link 0-1 is out of range for 1 source and 1 target"),
        ("0-0\n0-0\n\n\n", "line 2: link 0-0 is out of range"),
        ("\n\n\n12-0\n", "line 4: link 12-0 is out of range"),
        ("0-0 1p1\n\n\n\n", "line 1: '1p1' is not a link"),
        ("\n\n-1-0\n\n", "line 3: '-1-0' is not a link"),
        ("\n\n4294967296-0\n\n", "line 3: '4294967296-0' is not a link"),
        ("0-0\n", "has 1 lines, but the source has 4"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "bad.align").write_text(text)
    with pytest.raises(InputError, match=f"bad.align.*{message}"):
        read_links(tmp_path / "bad.align", SOURCE, TARGET)
