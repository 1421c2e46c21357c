import bz2
import gzip
import io
import lzma
import sys

import pytest

from mt_torch import InputError
from mt_torch.corpus import tokenized
from mt_torch.corpus.lines import open_output, read_blocks, read_lines, write_lines

CODECS = {"gz": gzip, "xz": lzma, "bz2": bz2}
LINES = ["première ligne", "", "a\rb\u2028c\u0085d", "x" * 100, "中文"]
CLEAN = "".join(line + "\n" for line in LINES).encode()


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize(
    "data", [CLEAN, CLEAN[:-1], b"\xef\xbb\xbf" + CLEAN, CLEAN.replace(b"\n", b"\r\n")]
)
def test_files_and_pipes_give_the_clean_lines(tmp_path, monkeypatch, data, size):
    (tmp_path / "text").write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    for path in (tmp_path / "text", "-"):
        blocks = read_blocks(path, size)
        numbered = [pair for block in blocks for pair in enumerate(block.lines(), block.first_line)]
        assert numbered == list(enumerate(LINES, 1))


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf"])
def test_an_empty_file_has_no_lines(tmp_path, data):
    (tmp_path / "text").write_bytes(data)
    assert read_lines(tmp_path / "text") == []


@pytest.mark.parametrize(
    ("data", "line"), [(CLEAN * 3 + "é".encode("latin-1"), 16), ("a\nb\n".encode("utf-16"), 1)]
)
def test_other_encodings_are_refused_with_the_line(tmp_path, monkeypatch, data, line):
    monkeypatch.setattr(tokenized, "_BLOCK_BYTES", 20)
    (tmp_path / "text").write_bytes(data)
    for read in (read_lines, tokenized.read_text):
        with pytest.raises(InputError, match=f"text, line {line}: is not UTF-8"):
            read(tmp_path / "text")


@pytest.mark.parametrize("ending", CODECS)
def test_compressed_files_are_written_and_read_whole(tmp_path, ending):
    path = tmp_path / f"text.{ending}"
    write_lines(path, LINES)
    assert CODECS[ending].decompress(path.read_bytes()) == CLEAN
    path.write_bytes(path.read_bytes() * 2)  # As `cat` joins them.
    assert read_lines(path) == LINES * 2


@pytest.mark.parametrize("ending", CODECS)
def test_truncated_or_damaged_archives_are_refused(tmp_path, ending):
    path, data = tmp_path / f"text.{ending}", CODECS[ending].compress(CLEAN)
    truncated = [data[:length] for length in range(1, len(data))]
    damaged = [data[:at] + b"\xff\x00\xff" + data[at + 3 :] for at in range(10, len(data) - 4)]
    for broken in truncated + damaged:
        path.write_bytes(broken)
        with pytest.raises(InputError, match=f"text.{ending}"):
            read_lines(path)


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "text"
    write_lines(path, ["old"])
    with pytest.raises(KeyboardInterrupt), open_output(path) as stream:
        stream.write(b"new\n")
        raise KeyboardInterrupt
    assert (read_lines(path), list(tmp_path.iterdir())) == (["old"], [path])


def test_a_file_with_only_carriage_returns_is_not_taken_for_one_line(tmp_path):
    (tmp_path / "old-mac").write_bytes(b"one\rtwo\r")
    with pytest.raises(InputError, match="old-mac: has carriage returns but no line feeds"):
        read_lines(tmp_path / "old-mac")


@pytest.mark.parametrize("wrong", [b"\xe9", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"])
def test_a_large_block_is_checked_as_strictly_as_a_small_one(tmp_path, wrong):
    (tmp_path / "text").write_bytes("déjà 好 😀\n".encode() * 100_000 + wrong + b"\n")
    with pytest.raises(InputError, match="line 100001: is not UTF-8"):
        read_lines(tmp_path / "text")
