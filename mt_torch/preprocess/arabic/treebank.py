"""Reads how an Arabic CoNLL-U treebank splits its written words."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.preprocess.arabic.clitics import (
    ARABIC_WORD,
    ARTICLE,
    CONJUNCTIONS,
    FUTURE,
    PREPOSITIONS,
    PRONOUNS,
)
from mt_torch.preprocess.normalization import fold_spelling, normalize
from mt_torch.syntax.conllu import COLUMNS, FORM, ID, UPOS

_LEMMA, _MISC = 2, 9
_PREFIXES = (*CONJUNCTIONS, *PREPOSITIONS, FUTURE)
_LETTERS = re.compile(r"[ء-ي]+")


class Cuts(NamedTuple):
    """Where a word's clitics end, without regard to the article."""

    word: str
    prefix_letters: int
    pronoun_letters: int
    feminine: bool  # The ت before the pronoun stands for ة.


class _Token(NamedTuple):
    form: str
    lemma: str
    tag: str


def read_cuts(path: StrPath) -> Counter[Cuts]:
    """A written word is a multiword range, or a run of tokens with `SpaceAfter=No`."""
    found = Counter(
        _cuts(word, tokens) for word, tokens in _written_words(path) if ARABIC_WORD.fullmatch(word)
    )
    if not any(cuts.prefix_letters or cuts.pronoun_letters for cuts in found):
        raise InputError("splits no Arabic word into clitics; give an Arabic treebank", path)
    return found


def _written_words(path: StrPath) -> Iterator[tuple[str, list[_Token]]]:
    tokens: list[_Token] = []
    word, range_end = "", None
    for number, line in enumerate([*read_lines(path), ""], 1):
        fields = line.split("\t")
        is_token = bool(line.strip()) and not line.startswith("#")
        if is_token and len(fields) != COLUMNS:
            raise InputError(f"CoNLL-U needs {COLUMNS} fields between tabs", path, number)
        if is_token and "." in fields[ID]:
            continue
        form = _fold(fields[FORM]) if is_token else ""
        ends = True
        if is_token and "-" in fields[ID]:
            if tokens:
                yield word, tokens
            word, tokens, range_end = form, [], fields[ID].partition("-")[2]
            continue
        if _LETTERS.fullmatch(form):
            tokens.append(_Token(form, _fold(fields[_LEMMA]), fields[UPOS]))
            word += "" if range_end else form
            ends = fields[ID] == range_end if range_end else "SpaceAfter=No" not in fields[_MISC]
        if ends:
            if tokens:
                yield word, tokens
            word, tokens, range_end = "", [], None


def _cuts(word: str, tokens: list[_Token]) -> Cuts:
    first = 0
    while first < len(tokens) - 1 and tokens[first].form in _PREFIXES:
        first += 1
    last = tokens[-1].form
    if len(tokens) == 1 or last not in PRONOUNS or not word.endswith(last):
        return Cuts(word, first, 0, False)
    host = tokens[-2]
    # Where a treebank leaves the ت, the lemma or the part of speech tells.
    is_noun = host.tag in ("NOUN", "ADJ") and not host.lemma.endswith("ت")
    feminine = host.lemma.endswith("ة") or is_noun
    feminine &= not host.form.endswith("ات") or host.lemma.endswith("اة")
    feminine = word[: -len(last)].endswith("ت") and (feminine or host.form.endswith("ة"))
    return Cuts(word, min(first, len(tokens) - 2), len(last), feminine)


def _fold(text: str) -> str:
    return fold_spelling(normalize(text), "ar")


def cuts_of(word: str, prefixes: tuple[str, ...], stem: str, pronoun: str) -> Cuts:
    letters = sum(prefix != ARTICLE for prefix in prefixes)
    feminine = bool(pronoun) and stem.endswith("ة") and word[: -len(pronoun)].endswith("ت")
    return Cuts(word, letters, len(pronoun), feminine)
