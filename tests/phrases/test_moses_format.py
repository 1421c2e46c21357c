import gzip
import math
import random

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx

from mt_torch import InputError
from mt_torch.phrases import moses_reader
from mt_torch.phrases.moses_format import (
    escape,
    needs_escapes,
    read_moses_table,
    unescape,
    write_moses_table,
)
from mt_torch.tensors.vocabulary import Vocabulary
from tests.phrases.tables import by_pair, entries

TABLE = """\
das haus ||| the house ||| 0.8 0.25 ||| 0-0 1-1 ||| 5 4 4 ||| |||
das ||| this ||| 1e-05 2.718 ||| 0-0
haus am see ||| lake house ||| 0 1 ||| 2-0 0-1 ||| 1 1 1 ||| sparse 1 ||| {{Tree x}}
das |||  ||| 0.125 0.5
das ||| this ||| 0.5 0.5 ||| ||| 1 1 1
"""
REORDERING = """\
haus am see ||| lake house ||| 0.1 0.1 0.1 0.1 0.1 0.1
das haus ||| the ||| 0.9 0.9 0.9 0.9 0.9 0.9
das ||| haus the house ||| 0.9 0.9 0.9 0.9 0.9 0.9
das ||| this ||| 0.6 0.2 0.2 0.1 0.2 0.7
haus am see ||| lake house ||| 0.5 0.25 0.25 0.125 0.375 0.5
"""


@pytest.fixture
def read(tmp_path):
    def read_texts(table, reordering=None, score_count=None):
        (tmp_path / "pt").write_text(table)
        (tmp_path / "rt").write_text(reordering or "")
        reordering_path = None if reordering is None else tmp_path / "rt"
        return read_moses_table(tmp_path / "pt", reordering_path, score_count)

    return read_texts


@pytest.fixture(params=[1 << 20, 8], ids=["one block", "many blocks"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(moses_reader, "_BLOCK_BYTES", request.param)


def test_reads_every_field(read, any_blocks, caplog):
    table = read(TABLE, REORDERING)
    this, no_row = approx([0.6, 0.2, 0.2, 0.1, 0.2, 0.7]), [1] * 6
    last_row = approx([0.5, 0.25, 0.25, 0.125, 0.375, 0.5])
    assert entries(table) == [
        ("das", "this", approx([1e-5, 2.718]), this, [(0, 0)]),
        ("das", "", approx([0.125, 0.5]), no_row, []),
        ("das", "this", approx([0.5, 0.5]), this, []),
        ("das haus", "the house", approx([0.8, 0.25]), no_row, [(0, 0), (1, 1)]),
        ("haus am see", "lake house", [math.exp(-100), 1], last_row, [(0, 1), (2, 0)]),
    ]
    assert "no row for 2 of 5 phrase pairs" in caplog.text


def test_without_reordering_rows(read):
    assert read(TABLE).reordering.shape == (5, 0)
    assert read(TABLE, "").reordering.tolist() == [[0] * 6] * 5


def test_layout_of_the_file_makes_no_difference(read, any_blocks, tmp_path):
    untidy = (
        "\ufeff\n ||| x ||| 1 1\n" + TABLE.replace(" ", " \t").replace("\n", "\r\n \r\n").strip()
    )
    (tmp_path / "pt.gz").write_bytes(gzip.compress(untidy.encode()))
    assert entries(read_moses_table(tmp_path / "pt.gz")) == entries(read(TABLE))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a ||| b", "has no scores"),
        ("a\tb\t0.5 0.5", "has no scores"),
        ("a ||| b ||| ||| 0-0", "has no scores"),
        ("a ||| b ||| 0.5", "has 1 scores where 2 are expected"),
        ("a ||| b ||| 0.5 1 1", "has 3 scores where 2 are expected"),
        ("a ||| b ||| 0,5 1", "'0,5' is not a number"),
        ("a ||| b ||| nan 1", "'nan' is not a number"),
        ("a ||| b ||| 1e999 1", "'1e999' is not a number"),
        ("a ||| b ||| (0) ||| (0) ||| 1 1", r"'\(0\)' is not a number"),
        ("a ||| b ||| 1 -2.3", "'-2.3' is negative"),
        *[
            (f"a b ||| c ||| 1 1 ||| 0-0 {link}", f"'{link}' is not a link")
            for link in ["0-1", "2-0", "0", "0-", "-0", "0-0x", "0:0", "9" * 30 + "-0"]
        ],
        ("a " * 300 + "||| b ||| 1 1 ||| 256-0", "'256-0' is not a link"),
    ],
)
def test_malformed_lines(read, any_blocks, line, cause):
    with pytest.raises(InputError, match=f"pt, line 7: {cause}"):
        read(f"{TABLE}\n{line}\n{TABLE}")


def test_other_malformed_files(read, tmp_path):
    with pytest.raises(InputError, match="pt, line 1: has 2 scores where 4"):
        read(TABLE, score_count=4)
    with pytest.raises(InputError, match="rt, line 6: has 3 scores where 6"):
        read(TABLE, REORDERING + "a ||| b ||| 0.2 0.2 0.6\n")
    for empty in ("", "\n\n"):
        with pytest.raises(InputError, match="pt: holds no phrase pairs"):
            read(empty)
    (tmp_path / "cut.gz").write_bytes(gzip.compress(TABLE.encode())[:-12])
    with pytest.raises(InputError, match="truncated"):
        read_moses_table(tmp_path / "cut.gz")


def test_50000_translations_with_shuffled_reordering_rows(read, tmp_path):
    numbers = range(1, 50_001)
    lines = "".join(f"a ||| w{n} ||| {n}\n" for n in numbers)
    shuffled = random.Random(0).sample(numbers, len(numbers))
    table = read(lines, "".join(f"a ||| w{n} ||| {n} 1 1 1 1 1\n" for n in shuffled))
    write_moses_table(table, tmp_path / "pt.gz", tmp_path / "rt.gz")
    for each in (table, read_moses_table(tmp_path / "pt.gz", tmp_path / "rt.gz")):
        assert each.target_vocabulary.decode(each.pairs.targets.to_ragged()) == [
            f"w{n}" for n in numbers
        ]
        assert each.scores[:, 0].exp().round().tolist() == list(numbers)
        assert torch.equal(each.reordering[:, 0], each.scores[:, 0])


def test_written_lines(read, tmp_path, device):
    table = read(TABLE, REORDERING).to(device)
    write_moses_table(table, tmp_path / "out", tmp_path / "out-reordering")
    assert (tmp_path / "out").read_text().splitlines() == [
        "das ||| this ||| 1e-05 2.718 ||| 0-0",
        "das |||  ||| 0.125 0.5 |||",
        "das ||| this ||| 0.5 0.5 |||",
        "das haus ||| the house ||| 0.8 0.25 ||| 0-0 1-1",
        "haus am see ||| lake house ||| 0 1 ||| 2-0 0-1",
    ]
    assert (tmp_path / "out-reordering").read_text().splitlines() == [
        *["das ||| this ||| 0.6 0.2 0.2 0.1 0.2 0.7"] * 2,
        "haus am see ||| lake house ||| 0.5 0.25 0.25 0.125 0.375 0.5",
    ]


@given(st.lists(st.floats(-99.5, 700, width=32) | st.floats(-12, 0, width=32), min_size=1))
@example([math.log(value) for value in (0.9999999, 0.1, 1e-4, 9.99999e-5, 10, 1e100)])
def test_numbers_keep_six_digits(tmp_path_factory, logs):
    path = tmp_path_factory.mktemp("numbers") / "pt"
    path.write_text("a ||| b ||| " + "1 " * len(logs))
    table = read_moses_table(path)
    table.scores[0] = torch.tensor(logs)
    write_moses_table(table, path)
    written = [float(word) for word in path.read_text().split("|||")[2].split()]
    assert written == [float(f"{math.exp(log):g}") for log in table.scores[0].tolist()]


def test_refuses_to_write_what_cannot_be_read(read, tmp_path):
    with pytest.raises(InputError, match="no reordering model"):
        write_moses_table(read(TABLE), tmp_path / "out", tmp_path / "out-reordering")
    table = read("a ||| b ||| 1\n")
    table.target_vocabulary = Vocabulary.from_words(["|||"])
    with pytest.raises(InputError, match="escape the vocabulary"):
        write_moses_table(table, tmp_path / "out")
    assert not list(tmp_path.glob("*out*"))


def test_only_what_is_needed_is_escaped():
    plain = Vocabulary.from_words(["&", "R&D", "[", "]", "a[1]", "<s>", "l'", '"', "&apos;", "é"])
    assert not needs_escapes(plain)
    assert escape(plain).words == plain.words
    special = Vocabulary.from_words(["a|b", "[x]", "[]", "&amp;", "a\rb"])
    assert needs_escapes(special)
    assert escape(special).words == [
        "a&#124;b",
        "&#91;x&#93;",
        "&#91;&#93;",
        "&amp;amp;",
        "a&#13;b",
    ]


PIECES = st.sampled_from([*"|[]&;\raé", "|||", "amp;", "&amp;", "#124;", "&#91;", "#93;", "#13;"])


@given(st.lists(st.lists(PIECES, min_size=1, max_size=5).map("".join), min_size=1, unique=True))
def test_any_words_survive_export_and_import(tmp_path_factory, words):
    path = tmp_path_factory.mktemp("escapes") / "pt"
    path.write_text("".join(f"s{n} ||| t{n} ||| 1\n" for n in range(len(words))))
    table = read_moses_table(path)
    table.source_vocabulary = table.target_vocabulary = escape(Vocabulary.from_words(words))
    assert not needs_escapes(table.source_vocabulary)
    write_moses_table(table, path)
    table = read_moses_table(path)
    table.source_vocabulary = unescape(table.source_vocabulary)
    table.target_vocabulary = unescape(table.target_vocabulary)
    assert set(by_pair(table)) == {(word, word) for word in words}


def test_unescaping_never_merges_words():
    with pytest.raises(InputError, match="both '&' and '&amp;'"):
        unescape(Vocabulary.from_words(["&", "&amp;"]))


def test_the_five_score_table_of_moses_regression_suite(real_data):
    folder = real_data / "data/moses-regression/models/lexicalized-reordering"
    paths = folder / "phrase-table.0-0.gz", next(folder.glob("reordering-table*"))
    table = by_pair(read_moses_table(*paths))
    for path, field in zip(paths, ["scores", "reordering"], strict=True):
        for line in gzip.decompress(path.read_bytes()).decode().splitlines()[::7]:
            source, target, numbers = line.split(" ||| ")
            expected = [float(number) for number in numbers.split()]
            assert getattr(table[source, target], field) == approx(expected, rel=1e-5)
