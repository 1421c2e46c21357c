"""Turkish: analyses in Oflazer's notation, and the schemes of Bisazza et al. (2010, 1.2)."""
# ruff: noqa: SIM905

import re
from functools import cache, lru_cache
from typing import Any

from mt_torch.jobs.progress import progress
from mt_torch.preprocess.casing import capitalize
from mt_torch.preprocess.morphology.zemberek import (
    BOUNDARY,
    Perceptron,
    Reading,
    load_zemberek,
    require_zemberek,
)
from mt_torch.preprocess.processes import map_lines

# The verbal suffixes that each scheme takes out of the stem, besides all that MS11 splits off.
_EXTRACTED = {
    "ms11": (),
    "ms13": ("Neg",),
    "ms14": ("Neg", "Able"),
    "ms15": ("Neg", "Able", "Pass", "Caus"),
}
_PARTS_OF_SPEECH = frozenset(
    "Noun Verb Adj Adv Adverb Pron Det Num Conj Postp Ques Interj Dup Punc Unknown".split()
)
_SILENT = _PARTS_OF_SPEECH | frozenset(
    "Pnon Nom Pos Zero Pres Prop Abbr Pers PersP Demons DemonsP Quant QuantP QuesP Card "
    "Real Time PCNom PCAcc PCDat PCAbl PCIns PCGen".split()
)
_TENSES = frozenset("Pres Past Narr Fut Aor Prog1 Prog2 Cond Desr Neces Opt Imp".split())
_PERSONS = {"A1sg", "A2sg", "A3sg", "A1pl", "A2pl", "A3pl"}
_SPLIT = {"Dat", "Abl", "Loc", "Ins", "P1sg", "P2sg", "P1pl", "P2pl", "P3pl"}
_DROPPED = {"Acc", "Gen", "P3sg", "Cop"}
_PRONOUNS = ("ben", "sen", "o", "biz", "siz")  # English has cases for these: me, my.
_VOWEL_VARIANTS = {"mı": "mi", "mu": "mi", "mü": "mi"}
_TAG = re.compile(r"(?:\^DB)?\+([A-Z][A-Za-z0-9]*)")

CHARACTERS_PER_PROCESS = 1 << 17
_LONGEST_WORD = 50  # Longer tokens are left as they are.
_REMEMBERED_WORDS = 1 << 19
# The tokenizer writes `Ankara 'da`.
_DETACHED_SUFFIX = re.compile(r"(?<=\w) '(?=[^\W\d])")
# Suffixes follow a name's sound, not its spelling. These nouns stand in for each kind of ending.
_STAND_INS = ("ev", "kız", "yol", "göl", "kedi", "oda", "kutu", "ütü", "diş", "taş", "kuş", "süs")

Readings = dict[Reading, str]  # the analyses that the perceptron can tell apart


def parse_analysis(analysis: str) -> tuple[str, list[str]]:
    """The root and the tags. A token that is not in the notation is all root."""
    first = _TAG.search(analysis, 1)
    if first is None or _TAG.sub("", analysis[first.start() :]):
        return analysis, []
    return analysis[: first.start()], _TAG.findall(analysis, first.start())


def split_turkish(analysis: str, scheme: str) -> list[str]:
    """The segments of one word. The scheme `morph` only drops the default tags."""
    root, tags = parse_analysis(analysis)
    if "Ques" in tags:
        root = _VOWEL_VARIANTS.get(root, root)
    marked = _mark_tags(root, tags)
    if scheme == "morph":
        return [root + "".join(f"+{tag}" for tag, _ in marked)]
    segments, host = [root], 0  # Tags that are not split off join the segment `host`.
    person = []
    for tag, role in marked:
        if role == "person":
            person = [f"+{tag}"]
        elif role == "copula" or tag in _SPLIT:
            host = len(segments)
            segments.append(f"+{tag}")
        elif tag in _EXTRACTED[scheme]:
            segments.append(f"+{tag}")
        elif tag not in _DROPPED or root in _PRONOUNS:
            segments[host] += f"+{tag}"
    return segments + person


def bare_root(segment: str) -> str:
    """What is left of a segment without tags: nothing, if it was split off a word."""
    return "" if _TAG.match(segment) else parse_analysis(segment)[0]


def _mark_tags(root: str, tags: list[str]) -> list[tuple[str, str]]:
    """The tags that say something, each with its role if it is a verb's person or the copula."""
    marked, tense = [], None
    for before, tag in zip(["", *tags], tags, strict=False):
        if (before, tag) == ("Verb", "Zero"):
            marked.append(("Cop", "copula"))
        elif tag in _PERSONS and tense:
            if tense != "Imp" or tag not in ("A2sg", "A2pl"):  # An English order has no subject.
                marked.append((tag, "person"))
        elif tag in _PERSONS:
            marked += [(tag, "")] if tag == "A3pl" else []
        elif tag not in _SILENT and (root, tag) != ("değil", "Neg"):
            marked.append((tag, ""))
        if tag in _TENSES or tag in _PARTS_OF_SPEECH:
            tense = tag if tag in _TENSES else None
    return marked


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
