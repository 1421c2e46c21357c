"""Systems whose units are characters."""

import random

import pytest

from mt_torch import InputError, Translator
from mt_torch.preprocess.words import join_characters
from mt_torch.system.settings import TrainingSettings


def old_spelling(word):
    """Some of its rules hold only at an end of the word."""
    word = word.replace("k", "ck").replace("ä", "aͤ").replace("s", "ſ")
    return ("v" + word[1:] if word[0] == "u" else word) + "h" * word.endswith("t")


def test_spelling_rules_are_learned_from_words(cli, tmp_path):
    draw = random.Random(0)
    words = list(dict.fromkeys("".join(draw.choices("uäkstnv", k=5)) for _ in range(500)))
    words = [word for word in words if word[0] != "v"]
    seen, new = words[:-40], words[-40:]
    (tmp_path / "pairs").write_text("".join(f"{old_spelling(w)}\t{w}\n" for w in seen), "utf-8")
    cli(
        *("train", "--units", "characters", "--format", "tsv", "--source", tmp_path / "pairs"),
        *("--source-lang", "de", "--target-lang", "de", "--output", tmp_path / "system"),
    )
    translator = Translator.load(tmp_path / "system")
    assert sum(map(str.__eq__, translator.translate(map(old_spelling, new)), new)) >= 36
    assert translator.translate([f"{old_spelling(new[0])} X9", ""]) == [f"{new[0]} X9", ""]


def test_a_word_list_becomes_a_count_of_the_words_that_it_lacks(tmp_path):
    old, modern = ["ab", "ab", "ba ca", "bc"], ["ab", "eb", "be ca", "bc"]
    listed = ["ebe", "ce"]
    options = {"source_lang": "de", "target_lang": "de", "units": "characters", "device": "cpu"}
    Translator.fit(old, modern, background=[([""] * 2, listed)], **options).save(
        tmp_path / "system"
    )
    lists = Translator.load(tmp_path / "system", "cpu").nbest(["aba ca", "ab aXb bc", "cc aa"], 20)
    spelled = [line.split() for line in join_characters(lists.hypotheses.lines())]
    known = {*" ".join(modern).split(), *listed}
    expected = [sum(word not in known for word in words) for words in spelled]
    assert lists["UnlistedWords0"].flatten().tolist() == expected
    assert {0, 1, 2} <= set(expected)


def test_the_defaults_follow_the_units_unless_they_are_given():
    def of(**more):
        return TrainingSettings.of(source_lang="tr", target_lang="tr", units="characters", **more)

    usual, given = of(), of(lm_order=5, seed=1, unknown="drop", max_phrase_length=7)
    assert (usual.lm_order, usual.phrases.max_length, usual.source_morphology()) == (7, 10, None)
    assert (given.lm_order, given.phrases.max_length) == (5, 7)
    assert {(each.search.distortion_limit, each.tuning.metric) for each in (usual, given)} == {
        (0, "wer")
    }
    with pytest.raises(InputError, match="raw text"):
        of(tokenized=True)
