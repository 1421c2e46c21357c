"""The tokenizer for every script, and the typography that undoes it."""

import lzma
import unicodedata
from itertools import accumulate

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.preprocess import TextPipeline, TextSettings
from mt_torch.preprocess.detokenizer import detokenize
from mt_torch.preprocess.tokenizer import clean, normalize, tokenize

PIECES = [
    *"  .,'’\"«»“-–…(%5aSé中のก้ំ។་ཀ\u0301\u200c\u200d\xa0\t👍🏽\ufe0f\U000f0000",
    *("Mr", "🇫🇷", "น้ำ", "ស្រ", "क्षि"),
]
LINES = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def fit(lines, language, **more):
    text = TextSettings(language, **{"casing": "keep", **more}, side="target")
    return TextPipeline.fit(lines, text, "cpu")[0]


def round_trip(line, language, corpus=()):
    pipeline = fit(corpus, language)
    return pipeline.decode(pipeline.encode([line]))[0]


@pytest.mark.parametrize(
    ("language", "line", "tokens"),
    [
        ("en", "“Don’t…”\rso\u200b\u2028no\x01", "“ Don 't ... ” so no"),
        ("en", "Mr. Li of the U.S. left. So did I.", "Mr. Li of the U.S. left . So did I ."),
        ("en", "Oh. At 5 p.m.", "Oh . At 5 p.m. ."),
        ("en", "we left. so, 'no' p ||| q", "we left . so , ‘ no ’ p | | | q"),
        ("en", "20,000 5.4% 1.000,50 10:30 (.5) -3.", "20,000 5.4 % 1.000,50 10:30 ( .5 ) -3 ."),
        ("fra", unicodedata.normalize("NFD", "«\xa0L’été\xa0»"), "“ L' été ”"),
        ("fr", "-Va à l'« eau »", "- Va à l' “ eau ”"),
        ("de", "Er sagt »ja« und „nein“.", "Er sagt “ ja ” und “ nein ” ."),
        ("tr", "İstanbul'da mı?", "İstanbul 'da mı ?"),
        ("ko", '"네"라고 말(했)다', "“ 네 ” ⁀ 라고 말 ⁀ ( 했 ) ⁀ 다"),
        ("uk", "Сім'я має м’яч.", "Сім'я має м'яч ."),
        ("zh", "我想预订3.5个 café。", "我 想 预订 3.5 个 ␣ café 。"),
        ("ja", "犬が好きです。", "犬 が 好き です 。"),
        ("th", "น้ำเย็น ครับ", "น้ำ เย็น ␣ ครับ"),
        ("bo", "བཀྲ་ཤིས་བདེ་ལེགས།", "བཀྲ་ ཤིས་ བདེ་ ལེགས །"),
        ("ii", "ꆈꌠꉙ", "ꆈ ꌠ ꉙ"),
        ("en", "a \U000f0001 👨‍👩‍👧🇫🇷", "a \U000f0001 👨‍👩‍👧 🇫🇷"),
        ("en", " \t", ""),
    ],
)
def test_tokens(language, line, tokens):
    assert tokenize([line], language) == [tokens]


def test_a_source_drops_its_spaces_and_optional_distinctions():
    assert tokenize(["น้ำเย็น ครับ"], "th", fold=True) == ["น้ำ เย็น ครับ"]
    assert tokenize(["أَيْنَ ٣؟"], "ar", fold=True) == ["اين 3 ?"]
    assert tokenize(["「你好，Ｔｏｍ？」"], "zh", fold=True) == ["“ 你好 , Tom ? ”"]


@pytest.mark.parametrize(
    ("language", "line"),
    [
        ("th", "น้ำเย็น มาก (ok) ๆ"),
        ("km", "សួស្តី អ្នកសុខសប្បាយទេ។"),
        ("yo", "Ẹ káàárọ̀, ọ̀rẹ́ mi."),
        ("fa", "می\u200cخواهم کتاب\u200cها را، بخوانم؟"),
        ("ml", "അവന്\u200d വന്നു."),
        ("en", "Go 🇫🇷 👩🏽‍🚀 1️⃣!"),
        ("uk", "Сім'я має м'яч. Пʼять."),
        ("de", "Wie geht's, Ein- und Ausgang?"),
        ("nl", "De auto's van 's-Hertogenbosch."),
        ("pt", "Um copo d'água."),
        ("sw", "Ng'ombe wangu."),
        ("ca", "Una pel·lícula."),
        ("fi", "EU:ssa on 5 maata."),
        ("he", 'צה"ל אמר.'),
        ("hi", "आओ। बैठो।"),
        ("ur", "آؤ۔ بیٹھو۔"),
        ("am", "ሰላም። ና።"),
        ("hy", "Ինչպե՞ս ես։"),
        ("en", 'One,two"three"four f(x).'),
        ("es", "¿Qué? ¡Sí!"),
        ("en", "He is 5'4\" and said, \"It's $5 at 10:30,\" to the Smiths' son (and/or R & D)."),
        ("en", "We left the U.S. for the U.K."),
        ("en", 'and that was all."'),
        ("fr", "Aujourd'hui, l'\"eau\" coûte 5 € par jour à 20°C : qu'en dire à 10:30 ?"),
        ("zh", "他说，我想预订3个房间。"),
        ("en", "We met \U000f0000, and \U000f0001 left."),
        ("en", ""),
    ],
)
def test_text_comes_back_unchanged_without_a_corpus(language, line):
    assert round_trip(line, language) == line


@pytest.mark.parametrize(
    ("language", "corpus", "line"),
    [
        ("de", "Er sagt »ja«.", "Ich rufe »nein« und gehe."),
        ("pl", "Mówi „tak”.", "To „nie” działa."),
        ("fr", "C’est «\xa0l’été\xa0», non\u202f?", "L’eau est «\xa0là\xa0»\u202f?"),
        ("fr", "Pourquoi? Voici: 5%.", "Qui? Lui: 7%."),
        ("en", "Wait—what… no", "He—she… yes"),
        ("hi", "आओ । बैठो ।", "चलो ।"),
        ("tr", "Tam %5 oldu.", "Yine %7 arttı."),
        ("uz", "Ma’no san’at ta’m she’r e’lon o‘n to‘rt qo‘l.", "Bo‘sh ma’lum."),
    ],
)
def test_spacing_and_marks_follow_the_corpus(tmp_path, language, corpus, line):
    fit([corpus], language).save(tmp_path / "text")
    pipeline = TextPipeline.load(tmp_path / "text", "cpu")
    assert pipeline.decode(pipeline.encode([line])) == [line] != [round_trip(line, language)]


@pytest.mark.parametrize("language", ["en", "fr", "th"])
@settings(max_examples=150)
@given(line=LINES)
def test_no_letter_is_lost_and_no_grapheme_is_cut(language, line):
    def letters(text):
        return regex.sub(r"[\s\p{P}]", "", text)

    line = unicodedata.normalize("NFC", line)
    assert letters(round_trip(line, language, [line])) == letters(line)
    for chunk in line.replace("…", "...").split():
        tokens = tokenize([chunk], language, fold=True)[0].split()
        ends = set(accumulate(map(len, regex.findall(r"\X", chunk))))
        assert set(accumulate(map(len, tokens))) <= ends


@given(line=LINES)
def test_characters_come_back_exactly(line):
    pipeline = fit([], "en", tokenizer="characters")
    line = " ".join(unicodedata.normalize("NFC", line).split())
    assert pipeline.decode(pipeline.encode([line])) == [line]


def test_copied_words_are_spaced_as_the_corpus_spaces_its_own():
    assert fit(["We go."], "en").decode(["We 睡 觉 , now"]) == ["We 睡觉, now"]
    assert fit(["我去。"], "zh").decode(["我 和 Tom 去 。"]) == ["我和Tom去。"]


def test_the_phrasebook_survives_a_round_trip():
    corpus = read_phrasebook()
    for language, lines in ("en", corpus.source), ("fr", corpus.target):
        assert detokenize(tokenize(lines, language), language) == lines


def test_stored_pipelines_without_a_tokenizer_keep_moses_tokens():
    pipeline = TextPipeline.read_from("tests/stored/1/stack", "target")
    assert pipeline.encode(['"10:30"']) == ['" 10 : 30 "']


@pytest.mark.parametrize("language", ["de", "ja", "km", "uk", "ur"])
def test_most_real_lines_come_back(real_data, language):
    with lzma.open(real_data / f"data/ntrex/{language}.txt.xz", "rt", encoding="utf-8-sig") as file:
        lines = [" ".join(clean(line).split()) for line in file]
    pipeline, tried = fit(lines[:1100], language), lines[1100:1500]
    restored = pipeline.decode(pipeline.encode(tried))
    assert sum(normalize(a) == normalize(b) for a, b in zip(tried, restored, strict=True)) >= 384
