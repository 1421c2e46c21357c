"""The segmentation schemes of Bisazza et al. (2010, section 1.2), over Oflazer-style tags."""
# ruff: noqa: SIM905

import re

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
