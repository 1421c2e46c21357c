"""The source's capitals, from its tokens to the finished translation."""

import pytest

from mt_torch import Translator
from mt_torch.preprocess import TextPipeline, TextSettings

PAIRS = [
    ("They help us.", "Ils nous aident."),
    ("They see us.", "Ils nous voient."),
    ("They know us.", "Ils nous connaissent."),
    ("They see the US.", "Ils voient les États-Unis."),
    ("They help the US.", "Ils aident les États-Unis."),
    ("They know who helps.", "Ils connaissent qui aide."),
    ("They see the brown dog.", "Ils voient le chien marron."),
    ("They help the dog.", "Ils aident le chien."),
    ("They see the new stone.", "Ils voient la nouvelle pierre."),
    ("They see the stone.", "Ils voient la pierre."),
    ("They see the city.", "Ils voient la ville."),
    ("They know the city.", "Ils connaissent la ville."),
    ("They know Tom Brown.", "Ils connaissent Tom Brown."),
    ("They know Tom.", "Ils connaissent Tom."),
    ("They see New York.", "Ils voient New York."),
    ("They know English.", "Ils connaissent l'anglais."),
] * 2
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))


def fit_source(tokenizer="unicode"):
    settings = TextSettings("en", tokenizer=tokenizer)
    return TextPipeline.fit(SOURCES, settings, "cpu", translations=TARGETS)


@pytest.fixture(scope="module")
def translator():
    options = {"lm_order": 3, "device": "cpu"}
    return Translator.fit(SOURCES, TARGETS, source_lang="en", target_lang="fr", **options)


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        ("Help us, the US and the WHO.", "help us , the US and the WHO ."),
        ("They see Brown and Tom.", "they see Brown and tom ."),
        ("Brown dogs see Mr. Stone and Tom Stone.", "brown dogs see mr. Stone and tom Stone ."),
        ("They see New York and the English Stone.", "they see new york and the english stone ."),
        ("They SEE the City.", "they see the city ."),
        ("HELP US, BROWN", "help us , brown"),
        ("Tom Helps The Brown Dog", "tom helps the brown dog"),
        ("", ""),
    ],
)
def test_only_acronyms_and_names_that_spell_a_word_keep_their_case(tmp_path, line, tokens):
    fit_source()[0].save(tmp_path / "text")
    assert TextPipeline.load(tmp_path / "text", "cpu").encode([line]) == [tokens]


def test_training_keeps_acronyms_alone_and_moses_tokens_keep_nothing():
    assert [word for word in fit_source()[1].vocabulary.words if word != word.lower()] == ["US"]
    assert fit_source("moses")[0].encode(["the US, Brown"]) == ["the us , brown"]


@pytest.mark.parametrize(
    ("line", "translation"),
    [
        ("They know the US.", "Ils connaissent les États-Unis."),
        ("They see Brown.", "Ils voient Brown."),
        ("They see Tom Stone.", "Ils voient Tom Stone."),
        ("They see the City.", "Ils voient la Ville."),
        ("They SEE the city.", "Ils VOIENT la ville."),
        ("THEY SEE THE CITY.", "ILS VOIENT LA VILLE."),
    ],
)
def test_capitals_reach_the_translation(translator, line, translation):
    assert translator.translate([line, ""]) == [translation, ""]


def test_a_lowercase_source_word_outweighs_a_title_in_the_corpus():
    corpus = ["Voici la Grande Ville."] * 2 + ["Une ville.", "Ma ville.", "Sa ville."]
    corpus += ["Une grande.", "Ma grande.", "Sa grande."]
    target, _ = TextPipeline.fit(corpus, TextSettings("fr", side="target"), "cpu")
    source, tokens, links = ["See the big city"], ["voici la grande ville"], [[(2, 2), (3, 3)]]
    assert target.decode(tokens) == ["Voici la Grande Ville"]
    cues = fit_source()[0].case_cues(source, tokens, links)
    assert target.decode(tokens, source, cues=cues) == ["Voici la grande ville"]


def test_a_line_in_capitals_follows_turkish_spelling():
    target, _ = TextPipeline.fit(["Bu iyi."], TextSettings("tr", side="target"), "cpu")
    sources = ["VERY GOOD", "OK", "看BBC NEWS"]
    assert target.decode(["iyi ılık"] * 3, sources) == ["İYİ ILIK", "İyi ılık", "İyi ılık"]


def test_a_stand_in_starts_a_sentence_and_takes_no_case():
    target, _ = TextPipeline.fit(TARGETS, TextSettings("fr", side="target"), "cpu")
    assert target.decode(["\U000f0000 aide . \U000f0001 aide"]) == [
        "\U000f0000 aide. \U000f0001 aide"
    ]
