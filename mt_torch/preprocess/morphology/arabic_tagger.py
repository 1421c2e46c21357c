"""AMIRA's method (Diab 2009): a treebank trains a tagger of the gaps between a word's letters."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU, Device
from mt_torch.maxent.keyed import KeyedExamples, KeyedModel
from mt_torch.maxent.settings import MaxEntSettings
from mt_torch.preprocess.morphology.arabic import (
    ARABIC_WORD,
    ARTICLE,
    CONJUNCTIONS,
    FUTURE,
    PREPOSITIONS,
    PRONOUNS,
    Split,
    possible_splits,
)
from mt_torch.preprocess.tokenizer import fold_spelling, normalize
from mt_torch.syntax.conllu import COLUMNS, FORM, ID, UPOS
from mt_torch.tensors.ragged import Ragged

CLASSES = ("inside", "prefix", "pronoun", "feminine")  # the last: a pronoun, after ة written as ت
_INSIDE, _PREFIX, _PRONOUN, _FEMININE = range(len(CLASSES))
_REACH = 9  # letters on either side of a gap
_LETTER_BITS = 6
_FIRST_LETTER = ord("ء")
# A feature is the letters from one distance to another. Stored keys depend on this order.
_WINDOWS = (
    *((start, stop) for start in range(-4, 4) for stop in range(start + 1, min(start + 6, 5))),
    (-_REACH, 0),
    (0, _REACH),
    (-1, _REACH - 1),
    (1 - _REACH, 1),
)
_TRAINING = MaxEntSettings(variance=10.0, tolerance=1e-3)
_SHORTEST_DEFINITE_STEM = 2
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


@dataclass(frozen=True)
class CliticTagger:
    """Of the readings that the grammar allows, it takes the one with the likeliest tags."""

    model: KeyedModel

    @staticmethod
    def fit(examples: Mapping[Cuts, int], device: Device = "cpu") -> "CliticTagger":
        """`examples` counts the words of a treebank."""
        tags = Ragged.from_lists([_tags(cuts) for cuts in examples], torch.int64, device)
        counts = torch.tensor(list(examples.values()), dtype=torch.float32, device=device)
        features = _features([cuts.word for cuts in examples], device)
        gaps = KeyedExamples(features, tags.values, counts[tags.row_ids()], CLASSES)
        none_held_out = torch.zeros_like(tags.values, dtype=torch.bool)
        model, _ = KeyedModel.fit(gaps, none_held_out, _TRAINING, device)
        return CliticTagger(model.to(CPU))

    def split(self, words: Sequence[str]) -> list[Split]:
        if not words:
            return []
        scores = self.model(_features(words, CPU)).tolist()
        firsts = accumulate((len(word) - 1 for word in words), initial=0)
        return [
            _best_split(word, scores[first : first + len(word) - 1])
            for word, first in zip(words, firsts, strict=False)
        ]

    def state(self) -> dict[str, Tensor]:
        return self.model.state_dict()

    @staticmethod
    def from_state(state: Mapping[str, Tensor]) -> "CliticTagger":
        return CliticTagger(KeyedModel.from_state(CLASSES, state, ""))


def _best_split(word: str, scores: list[list[float]]) -> Split:
    """Treebanks leave the article attached, so it is split off wherever it can be."""

    def rank(split: Split) -> tuple[float, bool]:
        tags = _tags(cuts_of(word, *split))
        is_definite = ARTICLE in split.prefixes and len(split.stem) > _SHORTEST_DEFINITE_STEM
        return sum(map(list.__getitem__, scores, tags)), is_definite

    return max(possible_splits(word), key=rank)


def _tags(cuts: Cuts) -> list[int]:
    gaps = len(cuts.word) - 1
    tags = [_PREFIX if gap < cuts.prefix_letters else _INSIDE for gap in range(gaps)]
    if 0 < cuts.pronoun_letters <= gaps:
        tags[-cuts.pronoun_letters] = _FEMININE if cuts.feminine else _PRONOUN
    return tags


def _features(words: Sequence[str], device: Device) -> Iterator[Tensor]:
    """One int64 key per window and gap [N]. Letters count from 1, and beyond a word lies 0."""
    margin = chr(_FIRST_LETTER - 1) * _REACH
    codes = list(map(ord, margin.join(words)))
    letters = torch.tensor(codes, dtype=torch.int64, device=device) - (_FIRST_LETTER - 1)
    letters = functional.pad(letters, (_REACH, _REACH))
    gaps = ((letters[:-1] > 0) & (letters[1:] > 0)).nonzero().squeeze(1) + 1
    for number, (start, stop) in enumerate(_WINDOWS):
        keys = torch.full_like(gaps, number << _LETTER_BITS * _REACH)
        for place in range(stop - start):
            keys |= letters[gaps + start + place] << _LETTER_BITS * place
        yield keys
