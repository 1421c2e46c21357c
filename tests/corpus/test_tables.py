import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import InputError
from mt_torch.corpus.parallel import read_parallel

TMX = """<?xml version="1.0" encoding="{encoding}"?>
<!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="en-US"/><body>
<tu><note>Checked.</note>
  <tuv xml:lang="fr-FR"><seg>Cliquez <bpt i="1">&lt;b></bpt>ici<ept i="1">&lt;/b></ept>.</seg></tuv>
  <tuv xml:lang="de-DE"><seg>Hier klicken.</seg></tuv>
  <tuv xml:lang="EN-US"><prop type="x">y</prop><seg>Click
     <hi>here</hi>.</seg></tuv></tu>
<tu><tuv lang="en"><seg>R&amp;D<ph>&lt;br/></ph>café</seg></tuv></tu>
</body></tmx>
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "pairs"

    def pairs(format, content, columns=()):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        corpus = read_parallel(path, (), format, columns, ("en", "fr"))
        return list(zip(corpus.source, *corpus.references, strict=True))

    return pairs


@pytest.mark.parametrize(
    "content",
    [
        'en,fr,note\n"Yes, 007",1.50,greeting,\n',
        'en,fr,note\n"Yes, 007",1.50\n,,\n',
        '\ufeffFR,EN\r\n1.50,"Yes, 007"\r\n\r\nFR,EN\r\n',
        'en, fr\n"Yes, 007", "1.50"\n',
        "en-GB;fr_FR\nYes, 007;1.50\n",
        'sep=;\n"en";"fr"\n"Yes, 007";1.50',
        "My glossary\n\nen\tfr\nYes, 007\t1.50\n",
        ',en,fr\n0,"Yes,\n007",1.50\n',
    ],
)
def test_csv_as_it_is_saved(read, content):
    assert read("csv", content) == [("Yes, 007", "1.50")]


def test_csv_types_are_never_guessed(read):
    assert read("csv", "en,fr\n" + "a,b\n" * 10_000 + "007,1.50\n" * 10_000)[-1] == ("007", "1.50")


def test_numbered_columns_need_no_header(read):
    for header in "", "en,fr\n":
        assert read("csv", f"{header}Yes,Oui\nNo,Non", ["2", "1"]) == [
            ("Oui", "Yes"),
            ("Non", "No"),
        ]


@pytest.mark.parametrize(
    ("format", "content", "cause"),
    [
        ("csv", "en,fr\nHello, my friend.,Bonjour mon ami.\nYes.,Oui.", "line 2: has 3 columns"),
        ("csv", "en,fr,note\nHello, my friend.,Bonjour.,\n", "line 2: seems to have a ','"),
        ("csv", "en,fr,note\nHello, my friend.,Bonjour.\nYes.,Oui.\n", "line 2: seems to"),
        ("csv", "en,fr,\nHello, my friend.,Bonjour.\n", "line 2: seems to"),
        ("csv", "en,fr\nYes.,Oui.\nNo.", "line 3: has 1 columns"),
        ("csv", 'en,fr\n"a,b\nc,d\ne,f\ng",h\n', "line 2: a quotation mark opens .* line 5"),
        ("csv", 'en,fr\n"a,b\nc,d\ne,f\ng,h"\n', "line 2: a quotation mark opens"),
        ("csv", 'en,fr\na,b\n"Yes" he said,c\n', "line 3: a quotation mark"),
        ("csv", 'en,fr\na,"b\n', "line 2: a quotation mark"),
        ("csv", "en-US,en-GB,fr\n", "en-US and en-GB"),
        ("csv", "Yes,Oui\n", "no column 'en'.* 1,2"),
        ("csv", "", "is empty"),
        ("jsonl", "\n", "is empty"),
        ("jsonl", '{"en": "a", "fr": "b"}\n{"en": "a", "f', "line 2: is not JSON"),
        ("jsonl", '{"src": "a", "tgt": "b"}', "no column 'en'.* src, tgt"),
        ("jsonl", '{"en": "a", "fr": ["b"]}', "line 1: column 'fr' does not hold"),
        ("jsonl", '{"en": "a", "fr": "\\ud83d"}', "surrogate"),
        ("tmx", "", "not well-formed"),
        ("tmx", TMX.format(encoding="UTF-8")[:-12], "not well-formed"),
        ("tmx", "<xliff/>", "<xliff>"),
        ("tmx", TMX.format(encoding="UTF-8").replace("fr-FR", "it"), "no column 'fr'"),
    ],
)
def test_what_is_unclear_is_refused(read, format, content, cause):
    with pytest.raises(InputError, match=cause):
        read(format, content)


@pytest.mark.parametrize(
    ("content", "sources"),
    [
        ('"He said ""yes""."\tx\nNo\tx\n"Well, no"\tx\n', ['He said "yes".', "No", "Well, no"]),
        ('"Two\nlines"\tx\nNo\tx\n', ["Two lines", "No"]),
        ('"Yes"\t"x"\n"No"\t"x"\n', ["Yes", "No"]),
        ('"Yes."\tx\nNo\tx\n', ['"Yes."', "No"]),
        ('"Yes\tx\nNo"\tx\n"Oh," I say\tx\n', ['"Yes', 'No"', '"Oh," I say']),
        ('"A?""B."\tx\nSay "a"\tx\n5"\tx\n', ['"A?""B."', 'Say "a"', '5"']),
        ('"Say ""a"""\tx\n5"\tx\n', ['Say "a"', '5"']),
        ("fr\ten\nx\tYes\n", ["Yes"]),
        ("A title\t\rfr\ten\rx\tYes\r", ["Yes"]),
    ],
)
def test_tsv_loses_only_a_spreadsheets_quotation_marks(read, content, sources):
    assert read("tsv", content) == [(source, "x") for source in sources]


def test_tsv_quotation_marks_that_may_be_either_are_pointed_out(read, caplog):
    assert read("tsv", 'No\tx\n"Well, no."\tx\n')[1][0] == '"Well, no."'
    assert "line 2" in caplog.text


CELLS = st.text('ab0 ,;"\t\\é\u2028', min_size=1, max_size=6).filter(str.strip)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_what_pythons_writers_save_comes_back(read, pairs, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("en", "fr"), *pairs])
    assert read("csv", text.getvalue()) == pairs
    records = [{"en": en, "fr": fr} for en, fr in pairs]
    assert read("jsonl", "\n".join(json.dumps(r, ensure_ascii=False) for r in records)) == pairs
    assert read("jsonl", json.dumps(records, indent=1)) == pairs
    if separator == "\t" and any('"' in cell for pair in pairs for cell in pair):
        assert read("tsv", text.getvalue()) == pairs


def test_json_values_stay_as_they_are_spelled(read):
    rows = [
        '{"translation": {"de": "Ja", "en": "Yes"}}',
        '{"translation": {"en": "No", "fr": "Non", "de": "Nein"}, "id": 7}',
        '{"en": 42, "fr": 1.50}',
        '{"EN": "Two\\nlines", "fr": NaN}',
    ]
    expected = [("Yes", ""), ("No", "Non"), ("42", "1.50"), ("Two lines", "")]
    assert read("jsonl", "\n".join(rows)) == expected
    assert read("jsonl", '["Yes", "Oui"]\n["No", "Non"]', ["1", "2"])[1] == ("No", "Non")


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "ISO-8859-1"])
def test_tmx(read, encoding):
    content = TMX.format(encoding=encoding).encode(encoding)
    assert read("tmx", content) == [("Click here.", "Cliquez ici."), ("R&D café", "")]
