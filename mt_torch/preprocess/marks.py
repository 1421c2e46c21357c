"""What counts as punctuation in speech. Importing this does not load torch."""

import unicodedata

MIN_PROBABILITY = 0.1  # of a mark that a network offers
MAX_MARKS = 6  # that a model knows: the most frequent ones

_SPOKEN = frozenset("%‰&@#/§")  # Unicode calls them punctuation, but a speaker says them.


def is_mark(token: str) -> bool:
    return all(unicodedata.category(char)[0] == "P" and char not in _SPOKEN for char in token)
