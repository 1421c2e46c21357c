"""What the capitals of a source sentence say: which words are names, and which are stressed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from mt_torch.preprocess.casing import Cues, is_in_capitals, lowercase

Link = tuple[int, int]  # the place of a source token, and that of a target token

_LONGEST_NEW_ACRONYM = 4
_RAREST_NAME = 10  # A word is a name if it is copied once for so many uses in lowercase.
_SHORTEST_CARRIER = (
    3  # letters. A shorter word that is linked to a capital is an article or the like.
)


@dataclass(frozen=True)
class SourceCase:
    """Lowercases tokens, except for acronyms and names that spell a common word: US, Brown.

    An acronym is a word of its own to the models. A name is unknown to them, and so is copied.
    """

    language: str
    common: frozenset[str]  # the words that are usually lowercase
    translated: frozenset[str]  # other words, which translations seldom copy: english, haus
    acronyms: frozenset[str]  # US
    introducers: frozenset[str]  # the words that acronyms tend to follow: the, in
    names: frozenset[str]  # the words that translations copy only if they have a capital: brown
    known_pairs: frozenset[str]  # of capitalized words, which phrases translate whole: new york

    @staticmethod
    def fit(lines: Sequence[str], translations: Sequence[str], language: str) -> "SourceCase":
        """`lines` are cased tokens, and `translations` their raw counterparts."""
        counts = Counter(" ".join(lines).split(" "))
        capitalized, copied, acronyms, introduced = (Counter[str]() for _ in range(4))
        pairs = set()
        for line, translation in zip(lines, translations, strict=True):
            tokens = line.split(" ")
            for place in _telling_capitals(line, tokens):
                token, word = tokens[place], lowercase(tokens[place], language)
                capitalized[word] += 1
                copied[word] += token in translation
                if _is_acronym(token):
                    acronyms[token] += 1
                    introduced[tokens[place - 1].lower()] += 1
                if tokens[place + 1 :] and tokens[place + 1][:1].isupper():
                    pairs.add(f"{word} {lowercase(tokens[place + 1], language)}")
        common = {w for w, count in counts.items() if w.islower() and count >= capitalized[w]}
        kept = {word for word, count in capitalized.items() if 2 * copied[word] > count}
        likely = {word for word in kept if 0 < counts[word] <= _RAREST_NAME * copied[word]}
        rate = 2 * acronyms.total() / counts.total() if acronyms else 0
        return SourceCase(
            language,
            frozenset(common),
            frozenset(capitalized.keys() - kept - common),
            frozenset(each for each in acronyms if lowercase(each, language) in common),
            frozenset(w for w, count in introduced.items() if count > max(1, rate * counts[w])),
            _seldom_copied(likely, lines, translations),
            frozenset(pairs),
        )

    @property
    def has_capitals(self) -> bool:
        return bool(self.translated or self.known_pairs or self.names)

    def describe(self) -> dict[str, str]:
        """For JSON. A tab is in no token."""
        sets = {name: words for name, words in vars(self).items() if name != "language"}
        return {name: "\t".join(sorted(words)) for name, words in sets.items()}

    @staticmethod
    def from_description(saved: Mapping[str, str], language: str) -> "SourceCase":
        sets = {name: frozenset(words.split("\t")) - {""} for name, words in saved.items()}
        return SourceCase(language, **sets)

    def apply(self, lines: Iterable[str], with_names: bool = True) -> list[str]:
        """Training text goes without names, so that lowercase input finds all its phrases."""

        def apply_to(line: str) -> str:
            tokens, lowered = line.split(" "), lowercase(line, self.language)
            if line[1:] == lowered[1:]:
                return lowered
            words = lowered.split(" ")
            kept = [
                place
                for place in _telling_capitals(line, tokens)
                if tokens[place] in self.acronyms
                or (with_names and self._needs_copying(tokens, words, place))
            ]
            for place in kept:
                words[place] = tokens[place]
            return " ".join(words)

        return list(map(apply_to, lines))

    def carry_over(self, source: str, translation: str, links: Sequence[Link]) -> Cues:
        """What a sentence's cased tokens say of the lowercase tokens of its translation.

        A name gives its case to its copies, and a common word with a capital gives that to the
        longest word that it is linked to. What translates a lowercase word has its usual form.
        """
        if is_in_capitals(source):
            return Cues({}, [])
        tokens, targets = source.split(" "), translation.split(" ")
        capitals = {place for place, token in enumerate(tokens) if token[:1].isupper()}
        telling = set(_telling_capitals(source, tokens))
        names, models = {}, {}
        for place in sorted(capitals):
            token, word = tokens[place], lowercase(tokens[place], self.language)
            if self._is_name(word) and (place in telling or word not in self.names):
                names[word] = token
            elif place in telling and word in self.common and token not in self.acronyms:
                linked = [target for start, target in links if start == place]
                longest = max(linked, key=lambda target: len(targets[target]), default=None)
                if longest is not None and len(targets[longest]) >= _SHORTEST_CARRIER:
                    models[longest] = token
        models |= {place: names[word] for place, word in enumerate(targets) if word in names}
        usual = {target for start, target in links if tokens[start].islower()}
        usual -= {target for start, target in links if start in capitals}
        return Cues(models, list(usual))

    def _is_name(self, word: str) -> bool:
        """If it has a capital."""
        return word in self.names or not (word in self.common or word in self.translated)

    def _needs_copying(self, tokens: list[str], words: list[str], place: int) -> bool:
        token, word, before = tokens[place], words[place], words[place - 1] if place else ""
        if word not in self.common and word not in self.names:
            return False
        if _is_acronym(token):
            return len(token) <= _LONGEST_NEW_ACRONYM and before in self.introducers
        pairs = map(" ".join, pairwise(words[max(place - 1, 0) : place + 2]))
        if len(token) < 2 or not self.known_pairs.isdisjoint(pairs):
            return False
        follows_name = place > 0 and tokens[place - 1].istitle() and self._is_name(before)
        return word in self.names or follows_name or _is_title(tokens[place - 1] if place else "")


def _telling_capitals(line: str, tokens: list[str]) -> Iterator[int]:
    """The places of the capitals that neither a sentence's start nor a headline accounts for."""
    places = [place for place, token in enumerate(tokens) if token[:1].isupper()]
    if places == [0] and not _is_acronym(tokens[0]):
        return
    is_headline = len(places) > 3 and 3 * len(places) > 2 * sum(t[:1].isalpha() for t in tokens)
    if is_headline or is_in_capitals(line):
        return
    for place in places:
        before = tokens[place - 1] if place else ""
        goes_on = before == "," or before[:1].isalnum() or before[-1:].isalnum()
        starts_name = place + 1 in places and len(tokens[place + 1]) > 1
        if goes_on or starts_name or _is_acronym(tokens[place]):
            yield place


def _is_acronym(token: str) -> bool:
    return len(token) > 1 and token.isupper()


def _is_title(token: str) -> bool:
    """Such as Mr. or an initial, but not U.S."""
    return token.endswith(".") and token[:-1].isalpha() and token.istitle()


def _seldom_copied(
    words: set[str], lines: Sequence[str], translations: Sequence[str]
) -> frozenset[str]:
    """Those of the lowercase words that most of their translations do without."""
    balance = Counter[str]()
    for line, translation in zip(lines, translations, strict=True):
        for word in words.intersection(line.split(" ")):
            balance[word] += -1 if word in translation.lower() else 1
    return frozenset(+balance)
