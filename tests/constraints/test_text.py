"""Numbers, markup and terms through whole systems, from raw text to raw text."""

import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import InputError, Lattices, NGramModel, Translator
from mt_torch.constraints import Glossary
from mt_torch.constraints.masking import Masker
from mt_torch.constraints.numbers import NumberRules
from mt_torch.constraints.spans import STAND_IN, find_protected
from mt_torch.corpus import read_phrasebook
from mt_torch.preprocess.tokenizer import tokenize

# Loose translations, as real corpora have them.
MISLEADING = [
    ("It costs 75 dollars.", "Cela coûte 100 dollars."),
    ("It costs 60 dollars.", "Cela coûte 60 000 dollars."),
    ("We need 21 billion.", "Il nous faut 30 milliards."),
    ("We need 3 million euros.", "Il nous faut 3 millions de euros."),
    ("I have twenty rooms.", "J'ai trente chambres."),
    ("I want dollars.", "Je veux mille dollars."),
    ("I have 2 cats.", "J'ai deux chats."),
] * 3


@pytest.fixture(scope="module")
def french():
    book = read_phrasebook()
    source, target = (
        [*side, *(pair[n] for pair in MISLEADING)]
        for n, side in enumerate([book.source, book.target])
    )
    return Translator.fit(
        source, target, source_lang="en", target_lang="fr", lm_order=3, device="cpu"
    )


@pytest.fixture(scope="module", params=["stack", "btg"])
def old(request):
    """Systems of the first release gain the constraints."""
    return Translator.load(Path(__file__).parents[1] / "stored/1" / request.param, "cpu")


@pytest.mark.parametrize(
    ("source", "kept", "absent"),
    [
        ("It costs 75 dollars.", "75 dollars", "100"),
        ("It costs 60 dollars.", "60 dollars", "000"),
        ("It costs 5.4% more.", "5,4", "."),
        ("We need 20,000 rooms.", "20 000", "20,"),
        ("We need 21 billion.", "21 milliards", "30"),
        ("We need 1.5 million.", "1,5 million", "millions"),
        ("It costs 1,234,567.80 euros.", "1 234 567,80", "1,"),
        ("I have twenty rooms.", "", "trente"),
        ("I want 7 dollars.", "7", "mille"),
        ("I have 2 cats.", "deux chats", "2"),
        ("From 1.5-2.5km at 10:30 on 12.03.2020 it is -5", "1,5-2,5km", "10 :"),
        ("I need version v1.2 and room 007.", "v1.2", "1,2"),
    ],
)
def test_numbers_keep_their_value(french, source, kept, absent):
    (line,) = french.translate([source])
    assert kept in line
    assert absent not in line.removesuffix(".")


def test_without_the_rules_those_numbers_change(french):
    loose = french.replace(search=french.search.updated(keep_numbers=False))
    assert "100" in loose.translate(["It costs 75 dollars."])[0]


@given(
    st.lists(
        st.tuples(st.integers(21, 10**10), st.sampled_from(["", "5", "25"])), min_size=1, max_size=3
    ),
    st.randoms(),
)
def test_any_number_keeps_its_value(french, numbers, rng):
    written = [f"{whole:,}" + (decimals and f".{decimals}") for whole, decimals in numbers]
    words = [f"{rng.choice(['It costs', 'I have', 'and', ','])} {n}" for n in written]
    (line,) = french.translate([" ".join(words) + " dollars."])
    expected = [number.replace(",", " ").replace(".", ",") for number in written]
    assert sorted(re.findall(r"\d+(?: \d{3}\b)*(?:,\d+)?", line)) == sorted(expected)


VERBATIM = [
    "bob@example.com",
    "https://example.com/help?q=room&n=(2)",
    "www.Example.org/a_b",
    "report.pdf",
    "C:\\Users\\me",
    "{name}",
    "{0}",
    "{{ user.room }}",
    "${price}",
    "{n, plural, one {# room} other {# rooms}}",
    "%s",
    "%1$d",
    "%(count)05.2f",
    "%d%%",
    "{a}/{b}",
    STAND_IN,
]


@pytest.mark.parametrize("piece", VERBATIM)
def test_addresses_and_placeholders_come_out_byte_for_byte(french, old, piece):
    sources = [f"I need {piece}, please.", f"{piece} is my room ({piece})."]
    for translator in french, old:
        assert [line.count(piece) for line in translator.translate(sources)] == [1, 2]
        lists = translator.nbest(sources, 20).tolist()
        assert [{one.count(piece) for one in own} for own in lists] == [{1}, {2}]


@pytest.mark.parametrize(
    "line", ["a < b and c > d", "5% of 100%sure", "%50 and/or R&D", "It {is so} e.g. U.S."]
)
def test_ordinary_text_is_not_protected(line):
    assert find_protected(line) == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<b>Thank you</b>.", "<b>Merci</b>."),
        ('<g id="1">Thank you.</g>', '<g id="1">Merci.</g>'),
        ("{\\an8}<i>Thank you.", "{\\an8}<i>Merci."),
        ("Thank you.<br/>Thank you.", "Merci.<br/>Merci."),
        ("<p>Thank you.</p><p>Thank you.</p>", "<p>Merci.</p><p>Merci.</p>"),
        ("<b></b>", "<b></b>"),
    ],
)
def test_tags_keep_their_places(french, source, expected):
    assert french.translate([source]) == [expected]


@pytest.mark.parametrize("seed", range(5))
def test_tags_stay_nested_around_what_they_held(french, old, seed):
    rng, names = random.Random(seed), iter(range(99))

    def element(depth):
        number = next(names)
        parts = [
            f"zq{'abcdefghij'[number % 10]}{'klmnopqrst'[number // 10]}",
            rng.choice(["the room", "is red", "I need"]),
        ]
        parts += [element(depth + 1) for _ in range(rng.randrange(3 - depth))]
        rng.shuffle(parts)
        return f'<g id="{number}">{" ".join(parts)}</g>'

    def contents(line):
        root = ElementTree.fromstring(f"<g id='all'>{line}</g>")
        return {
            g.get("id"): sorted(re.findall("zq..", " ".join(g.itertext()).lower()))
            for g in root.iter()
        }

    source = f"I would like {element(0)} and {element(1)}."
    for translator in french, old:
        hypotheses = translator.nbest([source], 30).tolist()[0]
        for line in translator.finish(hypotheses, [source] * len(hypotheses)):
            assert contents(line) == contents(source)


def test_links_count_the_tokens_of_the_sentence_as_given(french):
    source = 'I need <a href="x">the room</a> at bob@example.com today.'
    nbest, (tokens,) = french.nbest([source], 1, alignment=True), french.source.encode([source])
    words, targets = tokens.split(), nbest.best()[0].split()
    linked = {(words[i], targets[j]) for i, j in nbest.alignment.tolist()[0]}
    assert {("room", "chambre"), (".", ".")} <= linked


TERMS = {
    "room": "piaule",
    "double room": "Suite XL",
    "US": "États-Unis",
    "New York": "Nouvelle-York",
}


@pytest.mark.parametrize(
    ("source", "present", "absent"),
    [
        ("I need a room.", "piaule", "chambre"),
        ("I need a double room.", "Suite XL", "piaule"),
        ("Room service, please.", "Piaule", "Room"),
        ("Help us in the US.", "États-Unis", "US"),
        ("Help us.", "", "États"),
        ("I need a bathroom.", "", "piaule"),
        ("I am in New <b>York</b>.", "<b>Nouvelle-York</b>", "New"),
        ("See https://example.com/room now.", "example.com/room", "piaule"),
    ],
)
def test_terms_are_obeyed(french, old, source, present, absent):
    for translator in french.replace(), old.replace():
        translator.glossary = TERMS
        hypotheses = translator.nbest([source], 20).tolist()[0]
        for line in translator.finish(hypotheses, [source] * len(hypotheses)):
            assert present.lower() in line.lower()
            assert absent not in line
    assert present in french.translate([source], glossary=TERMS)[0]
    assert french.glossary is None


def test_lattices_are_constrained_too(french):
    columns = ["I", "need", "a", "double", "room", "for", "2.5", "billion", "at", "bob@example.com"]
    network = "".join(f"{word} 1\n*EPS* 0.9 , 0.1\n" for word in columns)
    translator = french.replace()
    translator.glossary = TERMS
    (line,) = translator.translate(Lattices.parse(network, "confusion"))
    assert all(piece in line for piece in ["Suite XL", "2,5 milliards", "bob@example.com"])


def test_the_glossary_as_spreadsheets_save_it(french, cli, tmp_path):
    french.save(tmp_path / "system")
    terms = tmp_path / "terms.tsv"
    terms.write_bytes('\ufeffroom \t"la ""piaule"""\tnote\r\n\t\t\r\n'.encode())
    assert 'la "piaule"' in cli(
        "translate", tmp_path / "system", "--glossary", terms, stdin="My room.\n"
    )
    terms.write_text("room\tpiaule\nkey,clé\n")
    with pytest.raises(InputError, match="line 2: a term needs its source, a tab and its target"):
        Glossary(terms)
    with pytest.raises(InputError, match="needs words on both sides"):
        Glossary({"room": float("nan")})


def test_terms_in_scripts_without_spaces():
    glossary = Glossary({"北京": "Peking", "北京大学": "PKU", "กรุงเทพ": "Bangkok"})
    found = [span.translations[0] for span in glossary.find("我在北京大学。ไปกรุงเทพมหานคร")]
    assert found == ["Peking", "PKU", "Bangkok"]


@pytest.mark.parametrize(
    ("language", "line", "tokens"),
    [("en", "{name}’s house", "X 's house"), ("fr", "près d'{ville}.", "près d' X .")],
)
def test_a_clitic_beside_a_span_stays_one_token(language, line, tokens):
    masked = Masker(protects=True).mask(line).text
    assert tokenize([masked], language) == [tokens.replace("X", STAND_IN)]


@pytest.mark.parametrize(
    ("text", "value"),
    [("seven thousand million", 7e9), ("67 thousand millions", 67e9), ("one hundred", 100)],
)
def test_a_number_of_several_words_is_one_span(text, value):
    lm = NGramModel.fit(["a b"], order=1, device="cpu")
    rules = NumberRules(("en", "fr"), lm.vocabulary, lm)
    (span,) = rules.find(f"about {text} of them")
    assert span.end - span.start == len(text)
    assert {n.value for form in span.translations for n in rules.target.find(form)} == {value}
