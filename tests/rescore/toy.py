"""A made-up language pair with reordering, fertility and inserted words, and noisy lists."""

import random
from functools import cache

from mt_torch import Rescorer
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.rescore.settings import RescorerSettings

NOUNS = {"dog": "chien", "cat": "chat", "house": "maison", "potato": "pomme terre", "tree": "arbre"}
ADJECTIVES = {"red": "rouge", "blue": "bleu", "tall": "haut"}
VERBS = {"sees": "voit", "likes": "aime", "finds": "trouve"}
SETTINGS = RescorerSettings("en", "fr", classes=(3, 6))


def pair(rng):
    def phrase():
        noun, adjective = rng.choice(list(NOUNS)), rng.choice([None, *ADJECTIVES])
        if adjective is None:
            return f"the {noun}", f"le {NOUNS[noun]}"
        return f"the {adjective} {noun}", f"le {NOUNS[noun]} {ADJECTIVES[adjective]}"

    verb = rng.choice(list(VERBS))
    parts = [phrase(), (verb, VERBS[verb]), phrase()]
    if rng.random() < 0.2:
        parts.insert(1, ("indeed", ""))
    parts = [("", "alors"), *parts, ("?", "?")] if rng.random() < 0.3 else [*parts, (".", ".")]
    return tuple(" ".join(" ".join(side).split()) for side in zip(*parts, strict=True))


def corpus(size=150):
    rng = random.Random(0)
    source, target = zip(*(pair(rng) for _ in range(size)), strict=True)
    return ParallelCorpus(list(source), [list(target)])


def lists(count=6, seed=1):
    """Sources and their hypotheses, with unknown words, empty sentences and an empty list."""
    rng = random.Random(seed)

    def damaged(line):
        words = line.split()
        for _ in range(rng.randrange(4)):
            word = words.pop(rng.randrange(len(words)))
            for added in rng.choice([[], [word], [word, word], ["zèbre"]]):
                words.insert(rng.randrange(len(words) + 1), added)
        return " ".join(words)

    pairs = [pair(rng) for _ in range(count)]
    sources = [source for source, _ in pairs] + ["the zebra sees", "", "the dog", "dog"]
    noisy = [[damaged(target) for _ in range(rng.randrange(2, 6))] for _, target in pairs]
    return sources, [*noisy, ["le zèbre voit", ""], ["le chat", ""], [], ["chien " * 25 + "."]]


@cache
def rescorer(device="cpu"):
    return Rescorer.fit(corpus(), SETTINGS, device=device)
