import gzip

import pytest

from mt_torch import InputError
from mt_torch.corpus.parallel import ParallelCorpus, filter_lengths, read_parallel, read_sentences
from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.tensors.text import Text

XML = """<?xml version="1.0" encoding="UTF-8"?>
<mteval><srcset setid="x">
<doc docid="1">
  <title>A title</title>
<seg id="1">  R&amp;D & more &#233; &copy=1  </seg>
<seg id="2"/><seg id="3">two
lines, 1 < 2</seg>
</doc>
<DOC docid="2"><seg id=1>last</seg></DOC>
</srcset></mteval>
"""


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def test_only_newline_ends_a_line_however_the_file_was_saved(file):
    source = file("s.gz", gzip.compress("\ufeffa\rb\r\n\r\nc\u2028d\x85e".encode()))
    corpus = read_parallel(source, [file("t", "x\ty\n\n|||\n"), file("u", "1\n2\n3\n")])
    assert corpus.source == ["a\rb", "", "c\u2028d\x85e"]
    assert corpus.references == [["x\ty", "", "|||"], ["1", "2", "3"]]


@pytest.mark.parametrize("format", ["text", "iwslt"])
def test_unequal_lengths_give_both_names_and_counts(file, format):
    with pytest.raises(InputError, match=r"one\.en has 1 .*two\.fr has 2"):
        read_parallel(file("one.en", "a\n"), file("two.fr", "a\nb\n"), format)


def test_other_encodings_are_refused_with_the_line(file):
    with pytest.raises(InputError, match="line 2: is not UTF-8"):
        read_parallel(file("s", "a\nb\n"), file("t", "a\né\n".encode("latin-1")))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("s", [], "text"), "needs a target"),
        (("s", ["t"], "tsv"), "both sides"),
        (("s", ["t"], "xml"), "unknown format"),
        (("s", ["t"], "text", ["1"]), "no columns"),
    ],
)
def test_contradictory_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        read_parallel(*arguments)


def test_table_columns_by_position_number_and_name(file):
    path = file("t.tsv", 'en\tfr\tnote\n"Hi\tNULL\tx\n\nb\t\ty\n')
    assert read_parallel(path, (), "tsv", "123").references[1] == ["note", "x", "", "y"]
    assert read_parallel(file("u", "a\tb\t\n"), format="tsv") == ParallelCorpus(["a"], [["b"]])
    assert read_parallel(path, (), "tsv", ["2", "1"]).target == ["en", '"Hi', "", "b"]
    assert read_parallel(path, (), "tsv", ["fr", "en"]) == ParallelCorpus(
        ["NULL", "", ""], [['"Hi', "", "b"]]
    )
    assert read_sentences(path, "tsv") == ["en", '"Hi', "", "b"]
    assert len(read_parallel(file("empty", ""), format="tsv")) == 0


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("a\tb\nc\td\te\n", [], "line 2: has 3 .* line 1 has 2"),
        ("a\tb\tnote\n", [], "choose the columns"),
        ("a,b\n", [], "separated by a tab"),
        ("a\tb\n", ["1", "3"], "no column '3'"),
        ("a\tb\n", ["a", "fr"], "no column 'fr'.* among a, b"),
    ],
)
def test_bad_tables(file, content, columns, message):
    with pytest.raises(InputError, match=message):
        read_parallel(file("t", content), (), "tsv", columns)


def test_iwslt_xml(file):
    corpus = read_parallel(file("s", XML), file("t", XML), "iwslt")
    assert corpus.source == ["R&D & more é &copy=1", "", "two lines, 1 < 2", "last"]
    assert corpus.document_starts == (0, 3)


@pytest.mark.parametrize(("end", "message"), [("lines,", "line 6: this <seg>"), ("</doc>", "doc")])
def test_truncated_xml_is_no_smaller_corpus(file, end, message):
    with pytest.raises(InputError, match=message):
        read_sentences(file("s", XML[: XML.index(end)]), "iwslt")


def test_iwslt_tags_keep_talks_and_drop_metadata(file):
    tags = '<url>u</url>\n<title>t</title>\n<3 you\nb\n<reviewer href="x">r</reviewer>\nc\n<url/>\n'
    corpus = read_parallel(file("s", tags), file("t", tags), "iwslt")
    assert (corpus.source, corpus.document_starts) == (["<3 you", "b", "c"], (0, 2))
    with pytest.raises(InputError, match="starts a talk at sentence 2"):
        read_parallel(file("s", tags), file("t", "a\n<url>u</url>\nb\nc\n"), "iwslt")


def test_a_sentence_may_share_its_line_with_iwslts_tags(file):
    talk = (
        "<description>Two\nlines</description><url>u</url><transcript>First.\nLast.</transcript>\n"
    )
    corpus = read_parallel(file("s", talk * 2), file("t", talk * 2), "iwslt")
    assert (corpus.source, corpus.document_starts) == (["First.", "Last."] * 2, (0, 2))


@pytest.mark.parametrize(("root", "cause"), [("tmx", "tmx format"), ("dataset", "<dataset>")])
def test_other_xml_is_not_iwslts(file, root, cause):
    text = f"<?xml version='1.0'?>\n<!-- x -->\n<{root}><seg>Yes</seg><seg>Oui</seg></{root}>"
    with pytest.raises(InputError, match=cause):
        read_parallel(file("s", text), file("t", text), "iwslt")


def test_btec_matches_ids_and_fills_missing_references(file):
    source = file("s", "A_1\\01\\un\n\nA_2\\01\\deux\n")
    target = file("t", "A_2\\01\\two\nA_1\\10\\c:\\one\nA_1\\2\\one\n")
    expected = ParallelCorpus(["un", "deux"], [["one", "two"], ["c:\\one", "two"]])
    assert read_parallel(source, target, "btec") == expected
    assert read_sentences(target, "btec") == ["two", "one"]


@pytest.mark.parametrize(
    ("target", "message"),
    [("B\\1\\x\n", "A is in only one"), ("x\n", "line 1: expected"), ("A\\1\\x\n" * 2, "twice")],
)
def test_bad_btec(file, target, message):
    with pytest.raises(InputError, match=message):
        read_parallel(file("s", "A\\1\\x\n"), file("t", target), "btec")


def test_select_and_concatenate_keep_talks():
    talks = ParallelCorpus(list("abcd"), [list("ABCD")], (0, 2, 3))
    assert talks.select([1, 3]) == ParallelCorpus(["b", "d"], [["B", "D"]], (0, 1))
    joined = ParallelCorpus.concatenate([ParallelCorpus(["z"], [["Z"], ["2"]]), talks])
    assert joined == ParallelCorpus(list("zabcd"), [list("ZABCD"), list("2ABCD")], (0, 1, 3, 4))


def test_length_filter_counts_each_pair_once(device):
    lengths = [(1, 1), (0, 3), (0, 1100), (1100, 1), (100, 100), (1, 10), (9, 1)]
    sides = [Text.from_lines("a " * n for n in side) for side in zip(*lengths, strict=True)]
    result = filter_lengths(sides[0].to(device), sides[1].to(device))
    assert result.keep.tolist() == [True, False, False, False, True, False, True]
    assert str(result).startswith("Kept 3 of 7 pairs; skipped 2 with an empty side, 1 too long")


def test_phrasebook_is_large_and_has_no_duplicates():
    corpus = read_phrasebook()
    assert len(set(corpus.source)) == len(set(corpus.target)) == len(corpus) >= 1500
    assert [line[-1] for line in corpus.source] == [line[-1] for line in corpus.target]


@pytest.mark.parametrize(
    ("tagged", "plain", "talks"),
    [("train.tags.{}.xz", "train.{}", 240), ("tst2010.{}.xml", "tst2010.{}", 11)],
)
def test_official_ted_files_equal_their_plain_text(real_data, tagged, plain, talks):
    def read(name, format):
        paths = [real_data / "data/ted-en-fr" / name.format(code) for code in ("en", "fr")]
        return read_parallel(*paths, format)

    corpus, expected = read(tagged, "iwslt"), read(plain, "text")
    assert (corpus.source, corpus.target) == (expected.source, expected.target)
    assert len(corpus.document_starts) == talks
