import gzip
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import InputError, NBest
from mt_torch.nbest.formats import read_list_blocks
from mt_torch.nbest.moses_format import format_nbest
from mt_torch.tensors.ragged import Ragged

MOSES = (
    "0 ||| the house  ||| LM0= -9.1 TM0= 0 -2.5 ||| -3.2 ||| 0-1=0-1 ||| 0-0 1-1\n"
    "0 |||   ||| LM0= -1e-07 TM0= 1 2 ||| -4 ||| 0=0--1 1=0--1 ||| \n"
    "1 ||| it is  ||| LM0= -299.492 TM0= 3 4 ||| -100.5 ||| 1=0 0=1 ||| 1-0 0-1\n"
)
PIECES = [
    "|",
    "||",
    "|||",
    "&",
    "amp;",
    "&amp;",
    "&#124;",
    "#124;",
    "a",
    "%d",
    "LM0=",
    "é\u2028\r.",
]


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "lists").write_bytes(text.encode())
        return tmp_path / "lists"

    return write


def test_every_field_is_read_and_written_back(file, device):
    nbest = NBest.read(file(MOSES)).to(device)
    assert nbest.tolist() == [["the house", ""], ["it is"]]
    assert nbest["TM0"].tolist() == [[0, -2.5], [1, 2], [3, 4]]
    assert nbest.scores.tolist() == [-3.2, -4, -100.5]
    assert nbest.segmentation.tolist()[:2] == [[[0, 2, 0, 2]], [[0, 1, 0, 0], [1, 2, 0, 0]]]
    assert nbest.alignment.tolist() == [[[0, 0], [1, 1]], [], [[1, 0], [0, 1]]]
    assert format_nbest(nbest).decode() == MOSES
    assert format_nbest(nbest, first_sentence=7).splitlines()[2].startswith(b"8 ||| it")


def test_the_unknown_word_penalty_shows_only_in_the_total():
    nbest = NBest.from_lists([["a"]]).with_feature("UnknownWordPenalty0", torch.tensor([-100.0]))
    nbest = nbest.with_feature("LM0", torch.tensor([-0.0])).ranked_by(torch.tensor([-100.0]))
    assert format_nbest(nbest) == b"0 ||| a  ||| LM0= 0 ||| -100\n"


@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join), max_size=4))
def test_any_word_survives(tmp_path_factory, words):
    path = tmp_path_factory.getbasetemp() / "words.nbest.gz"
    lists = [[" ".join(words), "||| &#124;&#124;&#124; &amp;#124;|| &#124; &amp;"]]
    NBest.from_lists(lists).write(path)
    assert NBest.read(path).tolist() == lists


def test_nothing_is_a_valid_file(file):
    assert format_nbest(NBest.read(file(""))) == b""
    nothing = Ragged(torch.zeros((0, 2), dtype=torch.int32), torch.tensor([0, 0]))
    written = format_nbest(replace(NBest.from_lists([[""]]), alignment=nothing))
    assert NBest.read(file(written.decode())).tolist() == [[""]]


@pytest.mark.parametrize(
    ("rest", "layout", "values", "total"),
    [
        ("||| d: 0 -1 lm: -2 w: -3 ||| -4", {"d": 2, "lm": 1, "w": 1}, [0, -1, -2, -3], -4),
        ("||| lm: -1 w: -3 lm: -2 ||| -4", {"lm": 2, "w": 1}, [-1, -2, -3], -4),
        ("||| F0= -1 F1= -2 ||| -0.5", {"F0": 1, "F1": 1}, [-1, -2], -0.5),
        ("||| 0-0 1-1 ||| WordScores= -1 0 ||| F0= -1 ||| -2", {"F0": 1}, [-1], -2),
        ("||| Glue=1 LM=-2 ||| 3", {"Glue": 1, "LM": 1}, [1, -2], 3),
        ("||| -1 -2 ||| -3 ||| a free remark", {"Features": 2}, [-1, -2], -3),
        ("||| -1 ||| -3", {"Features": 1}, [-1], -3),
        ("||| LM0= -1", {"LM0": 1}, [-1], 0),
        ("||| -3", {}, [], -3),
        ("", {}, [], 0),
    ],
)
def test_other_decoders_lists_read_and_take_a_feature(file, rest, layout, values, total):
    (block,) = read_list_blocks(file(f"0||| a b {rest}\n"))
    nbest = NBest(**vars(block.lists))
    assert (nbest.best(), nbest.layout) == (["a b"], layout)
    assert (nbest.features.tolist(), nbest.scores.tolist()) == ([values], [total])
    longer = NBest.read(
        file(block.append_features(torch.tensor([[7.0]]), {"New": 1}, "moses").decode())
    )
    assert (longer.best(), longer.layout) == (["a b"], layout | {"New": 1})
    assert (longer.features.tolist(), longer.scores.tolist()) == ([[*values, 7]], [total])


def test_appending_keeps_the_rest_of_the_line(file):
    (block,) = read_list_blocks(file("0|||a   b ||| lm: -1.123456789  ||| 2.50 ||| 0-0 ||| x\n"))
    appended = block.append_features(torch.tensor([[1.0, 0.5]]), {"IBM": 2}, "moses")
    assert appended == b"0|||a   b ||| lm: -1.123456789 IBM= 1 0.5  ||| 2.50 ||| 0-0 ||| x\n"
    with pytest.raises(InputError, match="already"):
        block.append_features(torch.zeros(1, 1), {"lm": 1}, "moses")


def test_a_skipped_id_is_reported_and_shifts_nothing(file, caplog):
    path = file("1 ||| b\n3 ||| d\n")
    assert NBest.read(path, sentences=5).best() == ["", "b", "", "d", ""]
    assert "3 of 5 sentences (the first is id 0)" in caplog.text
    with pytest.raises(InputError, match=r"line 2: .* there are 3 sentences"):
        NBest.read(path, sentences=3)


@pytest.mark.parametrize("size", [1, 70, 160])
def test_blocks_hold_whole_sentences(file, size):
    text = MOSES + MOSES.replace("\n1 ", "\n4 ").replace("\n0 ", "\n3 ").replace("0 ", "3 ", 1)
    blocks = list(read_list_blocks(file(text), block_bytes=size))
    assert len(blocks) > 1
    assert b"".join(format_nbest(b.lists, b.first_sentence) for b in blocks).decode() == text
    assert (
        format_nbest(NBest.concatenate(list(NBest.stream(file(text), block_bytes=size)))).decode()
        == text
    )


def test_how_the_file_was_saved_makes_no_difference(file):
    saved = "\ufeff" + MOSES.replace("\n", "\r\n\r\n").rstrip()
    assert format_nbest(NBest.read(file(saved))).decode() == MOSES


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plain text", "sentence id"),
        ("-1 ||| a ||| F= 1 ||| 1 ||| 0-0", "sentence id"),
        ("0 ||| a ||| F= 1 ||| 1 ||| 0-0", "comes after 1"),
        ("99999999999 ||| a ||| F= 1 ||| 1 ||| 0-0", "skips"),
        ("2 ||| a ||| F= 1", "3 fields, but line 1 has 5"),
        ("2 ||| p ||| q ||| F= 1 ||| 1 ||| 0-0", "holds '[|]"),
        ("2 ||| a ||| F= 1 2 ||| 1 ||| 0-0", "same features"),
        ("2 ||| a ||| G= 1 ||| 1 ||| 0-0", "same features"),
        ("2 ||| a ||| F= 1,5 ||| 1 ||| 0-0", "'1,5' where a finite number"),
        ("2 ||| a ||| F= 1e99 ||| 1 ||| 0-0", "finite"),
        ("2 ||| a ||| F= 1 ||| nan ||| 0-0", "finite"),
        ("2 ||| a ||| F= 1 |||  ||| 0-0", "total"),
        ("2 ||| a ||| F= 1 ||| 1 ||| 0-", "'0-' where a link"),
    ],
)
def test_a_bad_line_is_named(file, line, message, size):
    path = file(f"1 ||| a ||| F= 1 ||| 1 ||| 0-0\n{line}\n")
    with pytest.raises(InputError, match=f"lists, line 2: .*{message}"):
        list(read_list_blocks(path, block_bytes=size))


def test_moses_own_files(real_data):
    path = real_data / "reference/ted-moses/short.nbest"
    assert format_nbest(NBest.read(path)) == path.read_bytes()
    old = real_data / "data/moses-regression/tests/mert.extractor-txt/data/nbest.1.gz"
    nbest = NBest.read(old)
    assert nbest.layout == {"d": 7, "lm": 1, "tm": 5, "w": 1}
    lines = gzip.decompress(old.read_bytes()).splitlines()
    assert nbest.scores.tolist() == [float(line.split(b"|||")[3]) for line in lines]


def test_appending_keeps_odd_spacing_bars_and_order(file, device):
    (block,) = read_list_blocks(file("\n 0\t|||a || b|||x= 1  \n \n0 |||| c ||| x= 2\n"))
    assert block.lists.hypotheses.lines() == ["a || b", "| c"]
    added = block.append_features(torch.tensor([[3.0], [4.0]], device=device), {"y": 1}, "moses")
    assert added == b" 0\t|||a || b|||x= 1 y= 3  \n0 |||| c ||| x= 2 y= 4\n"
