import subprocess
import sys
import unicodedata
from functools import cache, partial
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacremoses import MosesDetokenizer, MosesTokenizer

from mt_torch import InputError
from mt_torch.corpus.lines import read_lines
from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.preprocess import detokenizer, tokenizer
from mt_torch.preprocess.moses import MosesTypography, moses_detokenize, moses_tokenizer

tokenize = partial(tokenizer.tokenize, tokenizer="moses")
detokenize = partial(detokenizer.detokenize, tokenizer="moses")
PIECES = [*"  ..,,''\"-`as5Xé中(\t\xa0\x01\x1c\r", "Mr", "No", "...", "DOTMULTI", " . ", "' "]


@cache
def plain_tokenizer(language):
    return MosesTokenizer(language)


def assert_equals_sacremoses(line, language):
    expected = plain_tokenizer(language).tokenize(line, escape=False)
    assert moses_tokenizer(language).tokenize(line) == " ".join(expected), repr(line)


@pytest.mark.parametrize("language", ["en", "fr", "de", "zh"])
@settings(max_examples=150)
@given(line=st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text())
def test_any_line_equals_sacremoses(language, line):
    assert_equals_sacremoses(line, language)


@pytest.mark.parametrize("language", ["en", "fr"])
def test_detokenizing_any_tokens_equals_sacremoses(language):
    rules = MosesDetokenizer(language)
    tokens = ["a", "boss", "s", "é'", "'s", "'", '"', "?", "(", "中", "5a", "@-@", "ש"]
    for line in product(tokens, repeat=3):
        expected = rules.detokenize(line, unescape=False)
        assert moses_detokenize(" ".join(line), language) == expected


@pytest.mark.parametrize("language", ["en", "fr"])
def test_every_context_of_a_space_equals_sacremoses(language):
    for a, b, c in product(".,'a5X-(\"", repeat=3):
        assert_equals_sacremoses(f"{a}{b} {c}", language)
        assert_equals_sacremoses(f"a{a} {b}{c} a", language)


@pytest.mark.parametrize("language", ["en", "fr", "de"])
def test_elisions_equal_sacremoses(language):
    for parts in product(["l", "Mr", "DOTMULTI"], "'", ["s", "Mr", "é-", "DOTMULTI"], " .,'"):
        assert_equals_sacremoses(f"a {''.join(parts)} X", language)


@pytest.mark.parametrize(
    "name", ["ted-en-fr/dev2010.en", "ted-en-fr/dev2010.fr", "tatoeba-ar-en/dev.ar"]
)
def test_real_text_equals_sacremoses(real_data, name):
    for line in read_lines(real_data / "data" / name):
        assert_equals_sacremoses(line, name[-2:])


@pytest.mark.parametrize(
    ("language", "line", "tokens"),
    [
        ("en", "p ||| q, see [1] &amp; *EPS*", "p | | | q , see [ 1 ] & amp ; * EPS *"),
        ("en-GB", "“Don’t…”\rso\u200b\u2028no", '" Don \'t ... " so no'),
        ("fra", unicodedata.normalize("NFD", "«\xa0L’été\xa0»"), '" L\' été "'),
        ("tr", "İstanbul'da mı?", "İstanbul 'da mı ?"),
        ("zh-CN", "我想预订房间。", "我 想 预订 房间 。"),
        ("zh", "有3.5个café", "有 3.5 个 café"),
        ("en", " \t", ""),
    ],
)
def test_normalizing_and_language_rules(language, line, tokens):
    assert tokenize([line], language) == [tokens]


def test_folding_drops_optional_distinctions():
    assert tokenize(["أَيْنَ ٣؟"], "ar", fold=True) == ["اين 3 ?"]
    assert tokenize(["你好，Ｔｏｍ？"], "zh", fold=True) == ["你好 , Tom ?"]


def test_a_language_name_is_not_taken_for_a_code():
    with pytest.raises(InputError, match="not a language code"):
        tokenize(["a"], "french")


def test_processes_change_nothing_and_need_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "from mt_torch.preprocess import tokenizer\n"
        "tokenizer.CHARACTERS_PER_PROCESS = 1\n"
        "print(tokenizer.tokenize(['a,', '', 'b!'], 'en', processes=2))\n"
    )
    result = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True)
    assert (result.stdout, result.stderr) == (b"['a ,', '', 'b !']\n", b"")


@pytest.mark.parametrize(
    ("language", "line"),
    [
        ("en", "He said, \"It's $5 at 10:30,\" to the Smiths' son (and/or R & D)."),
        ("en", 'and that was all."'),
        ("fr", "Aujourd'hui, l'\"eau\" coûte 5 € par jour à 20°C : qu'en dire à 10:30 ?"),
        ("tr", "Tom İstanbul'da mı?"),
        ("ar", "نعم، أين هو؟"),
        ("zh", "他说，我想预订3个房间。"),
        ("en", ""),
    ],
)
def test_detokenizing_undoes_tokenizing(language, line):
    assert detokenize(tokenize([line], language), language) == [line]


def test_the_phrasebook_survives_a_round_trip():
    corpus = read_phrasebook()
    for language, lines in ("en", corpus.source), ("fr", corpus.target):
        assert detokenize(tokenize(lines, language), language) == lines


@pytest.mark.parametrize(
    ("language", "line"),
    [
        ("fr", "C’est «\xa0l’été\xa0»."),
        ("fr", "C'est « ici », non ?"),
        ("en", "It’s “here” now."),
        ("de", "Er ist „hier“ und „da“."),
        ("es", "Es «aquí» ya."),
    ],
)
def test_a_corpus_gets_its_own_quotation_marks_back(language, line):
    assert detokenize(
        tokenize([line], language), language, MosesTypography.fit([line], language)
    ) == [line]


def test_entities_are_ordinary_tokens():
    assert detokenize(["a &amp; b"], "en") == ["a &amp; b"]
