"""Tokenized Turkish to one analysis per word, in Oflazer's notation."""

import re
from functools import cache, lru_cache
from typing import Any

from mt_torch.jobs.progress import progress
from mt_torch.preprocess.casing import capitalize
from mt_torch.preprocess.processes import map_lines
from mt_torch.preprocess.turkish.disambiguation import BOUNDARY, Perceptron, Reading
from mt_torch.preprocess.turkish.library import load_zemberek, require_zemberek

CHARACTERS_PER_PROCESS = 1 << 17
_LONGEST_WORD = 50  # Longer tokens are left as they are.
_REMEMBERED_WORDS = 1 << 19
# The tokenizer writes `Ankara 'da`.
_DETACHED_SUFFIX = re.compile(r"(?<=\w) '(?=[^\W\d])")
# Suffixes follow a name's sound, not its spelling. These nouns stand in for each kind of ending.
_STAND_INS = ("ev", "kız", "yol", "göl", "kedi", "oda", "kutu", "ütü", "diş", "taş", "kuş", "süs")

Readings = dict[Reading, str]  # the analyses that the perceptron can tell apart


def analyse_turkish(lines: list[str], processes: int = 1) -> list[str]:
    """A word that Zemberek does not know stays as it is."""
    require_zemberek()
    return map_lines(_analyse_part, lines, processes, CHARACTERS_PER_PROCESS)


def oflazer_tags(analysis: Any) -> str:
    """Such as `+Verb^DB+Verb+Caus^DB+Verb+Able+Neg+Prog1+A1sg`. Pnon, Nom and Pos are left out."""
    text = derivation = ""
    for morpheme in analysis.get_morphemes():
        if morpheme.derivational_:
            derivation = morpheme.id_
        elif derivation:
            text, derivation = f"{text}^DB+{morpheme.id_}+{derivation}", ""
        else:
            text += "^DB+Verb+Able+Neg" if morpheme.id_ == "Unable" else f"+{morpheme.id_}"
    return text


def _analyse_part(lines: list[str]) -> list[str]:
    analysed = []
    with progress("Analysing Turkish", len(lines)) as advance:
        for line in lines:
            words = list(map(_readings, _DETACHED_SUFFIX.sub("'", line).split()))
            chosen = _perceptron().choose(words) if words else []
            analysed.append(" ".join(map(dict.__getitem__, words, chosen)))
            advance(1)
    return analysed


@cache
def _perceptron() -> Perceptron:
    return Perceptron(load_zemberek().ambiguity_resolver.decoder.model)


@lru_cache(_REMEMBERED_WORDS)
def _readings(word: str) -> Readings:
    name, _, suffixes = word.rpartition("'")
    found: Readings = {}
    if name and suffixes:
        lemma = capitalize(name, "tr")
        for analysis in _suffix_analyses(suffixes):
            _, groups, last = _reading(analysis)
            last = f"ProperNoun{last}" if last == groups else last
            reading = Reading(lemma, f"ProperNoun{groups}", last)
            found.setdefault(reading, name + oflazer_tags(analysis))
    else:
        for analysis in _analyses(word):
            found.setdefault(_reading(analysis), _root(analysis, word) + oflazer_tags(analysis))
    return found or {BOUNDARY: word}


def _analyses(word: str) -> list[Any]:
    """Only the lexicon is asked: Zemberek's guesser for other words changes it as it goes."""
    zemberek = load_zemberek()
    if len(word) > _LONGEST_WORD:
        return []
    found = zemberek.analyzer.analyze(zemberek.normalize_for_analysis(word))
    # Zemberek lists roots in the order of a set. Its perceptron sees no tags after a derivation,
    # so there the first reading wins: `olduğunu` should be "that he is", not "that you are".
    return sorted(found, key=lambda each: (each.item.id_, "+P2sg" in oflazer_tags(each)))


@lru_cache(_REMEMBERED_WORDS)
def _suffix_analyses(suffixes: str) -> list[Any]:
    """The readings of what follows an apostrophe. `Tom'un` is "Tom's" rather than "your Tom"."""
    found = [
        analysis
        for noun in _STAND_INS
        for analysis in _analyses(noun + suffixes)
        if analysis.item.id_ == f"{noun}_Noun"
    ]
    return [each for each in found if not re.search(r"\+P\d", oflazer_tags(each))] or found


def _reading(analysis: Any) -> Reading:
    data = load_zemberek().ambiguity_resolver.WordData.from_analysis(analysis)
    return Reading(data.lemma, "+".join(data.igs), data.last_group())


def _root(analysis: Any, word: str) -> str:
    """A name may be copied to the translation, so it keeps the spelling that it came in."""
    if analysis.item.secondary_pos.name in ("ProperNoun", "Abbreviation"):
        return word[: len(analysis.get_stem())] if analysis.get_ending() else word
    return analysis.item.root
