"""Phrase extraction and scoring straight from their definitions, with strings and dictionaries."""

from collections import Counter, defaultdict
from itertools import product
from math import prod
from statistics import mean


def spans(length, max_length):
    return [
        range(start, stop)
        for start in range(length)
        for stop in range(start + 1, min(start + max_length, length) + 1)
    ]


def orientation(is_monotone, is_swap):
    return 2 if is_monotone == is_swap else int(is_swap)


def occurrences(corpus, max_length):
    """(source, target) -> a list of (inner links, backward orientation, forward orientation)."""
    found = defaultdict(list)
    for source, target, links in corpus:
        corners = {*links, (-1, -1), (len(source), len(target))}
        for fs, es in product(spans(len(source), max_length), spans(len(target), max_length)):
            inner = frozenset((f - fs[0], e - es[0]) for f, e in links if f in fs and e in es)
            if inner and all((f in fs) == (e in es) for f, e in links):
                left, right, before, after = fs.start - 1, fs.stop, es.start - 1, es.stop
                backward = orientation((left, before) in corners, (right, before) in corners)
                forward = orientation((right, after) in corners, (left, after) in corners)
                pair = " ".join(source[f] for f in fs), " ".join(target[e] for e in es)
                found[pair].append((inner, backward, forward))
    return found


def word_probabilities(corpus):
    """(predicted, given) -> probability, for each direction. None is the null word."""
    events = []
    for source, target, links in corpus:
        if source and target:
            events += [(source[f], target[e]) for f, e in links]
            events += [(w, None) for f, w in enumerate(source) if all(f != i for i, _ in links)]
            events += [(None, w) for e, w in enumerate(target) if all(e != j for _, j in links)]
    tables = []
    for pairs in (events, [event[::-1] for event in events]):
        totals = Counter(given for _, given in pairs)
        tables.append({pair: n / totals[pair[1]] for pair, n in Counter(pairs).items()})
    return tables


def lexical_weight(predicted, given, seen, table):
    """The weight under the most frequent of the links `seen`, and those links."""

    def by_word(links):
        return [sorted(j for i, j in links if i == word) for word in range(len(predicted))]

    counts = Counter(seen)
    best = max(counts, key=lambda links: (counts[links], by_word(links)))
    factors = [
        mean(table[word, given[j]] for j in linked) if linked else table[word, None]
        for word, linked in zip(predicted, by_word(best), strict=True)
    ]
    return prod(factors), best


def moses_table(corpus, max_length):
    """(source, target) -> (four scores, six reordering scores, sorted links)."""
    found, (source_table, target_table) = (
        occurrences(corpus, max_length),
        word_probabilities(corpus),
    )
    source_counts, target_counts = Counter(), Counter()
    for (source, target), seen in found.items():
        source_counts[source] += len(seen)
        target_counts[target] += len(seen)
    table = {}
    for (source, target), seen in found.items():
        links = [inner for inner, _, _ in seen]
        mirrored = [frozenset((e, f) for f, e in inner) for inner in links]
        f_given_e, _ = lexical_weight(source.split(), target.split(), links, source_table)
        e_given_f, best = lexical_weight(target.split(), source.split(), mirrored, target_table)
        count = len(seen)
        scores = [
            count / target_counts[target],
            f_given_e,
            count / source_counts[source],
            e_given_f,
        ]
        reordering = [
            (sum(each[direction] == kind for each in seen) + 0.5) / (count + 1.5)
            for direction in (1, 2)
            for kind in range(3)
        ]
        table[source, target] = scores, reordering, sorted((f, e) for e, f in best)
    return table
