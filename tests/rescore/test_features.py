"""Each feature against a plain computation of its formula in docs/rescoring.md."""

import math
import statistics
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest
import torch

from mt_torch import NBest
from mt_torch.align.aligner import Aligner
from mt_torch.align.word_pairs import WordPairs
from mt_torch.rescore.language_models import BilingualLMs, ClassLMs
from mt_torch.rescore.word_translation import IBM3
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from tests.align.model3 import log_probability
from tests.lm.oracles import kneser_ney, word_scores
from tests.rescore import toy

SOURCES, LISTS = toy.lists()
PAIRS = [(s.split(), h.split()) for s, row in zip(SOURCES, LISTS, strict=True) for h in row]
CORPUS = toy.corpus()
TRAINING = [(s.split(), t.split()) for s, t in zip(CORPUS.source, CORPUS.target, strict=True)]


@pytest.fixture
def rescorer(device):
    return toy.rescorer(str(device))


def check(rescorer, name, expected, nbest=LISTS):
    found = rescorer.score(SOURCES, nbest, [name], tokenized=True)[name]
    torch.testing.assert_close(
        found, torch.tensor(expected).float().view(len(found), -1), atol=2e-4, rtol=1e-4
    )


def flipped(pairs, inverse):
    return [pair[::-1] for pair in pairs] if inverse else pairs


def alignments(rescorer, pairs, inverse):
    """One sentence pair at a time."""
    model, found = rescorer.model(IBM3).direction(inverse), []
    for given, predicted in flipped(pairs, inverse):
        sides = (
            Text.from_lines([" ".join(words)]).ids_in(vocabulary).to(rescorer.device)
            for words, vocabulary in (
                (given, model.table.given),
                (predicted, model.table.predicted),
            )
        )
        one = WordPairs.build(*sides, torch.tensor([0], device=rescorer.device))
        found.append(model(one.source, one.target)[0].values.tolist())
    return found


@pytest.mark.parametrize("inverse", [False, True])
def test_ibm1(rescorer, inverse):
    table = rescorer.inverse_ibm1 if inverse else rescorer.direct_ibm1
    given_words = [*table.given.words, None]
    t = Counter(
        {
            (given_words[e], table.predicted.words[f]): p
            for (e, f), p in zip(
                table.pair_words.T.tolist(), table.probabilities.tolist(), strict=True
            )
        }
    )
    expected = [
        sum(math.log(max(statistics.mean(t[e, f] for e in [None, *es]), 1e-7)) for f in fs)
        for es, fs in flipped(PAIRS, inverse)
    ]
    check(rescorer, "InverseIBM1" if inverse else "IBM1", expected)


@pytest.mark.parametrize("inverse", [False, True])
def test_ibm3(rescorer, inverse):
    model = rescorer.model(IBM3).direction(inverse)
    links = alignments(rescorer, PAIRS, inverse)
    expected = [
        log_probability(model, *pair, own)
        for pair, own in zip(flipped(PAIRS, inverse), links, strict=True)
    ]
    check(rescorer, "InverseIBM3" if inverse else "IBM3", expected)


@pytest.mark.parametrize("name", ["Hypergeometric", "MutualInformation"])
def test_association(rescorer, name):
    n = len(TRAINING)
    sources, targets = (Counter(w for pair in TRAINING for w in set(pair[s])) for s in (0, 1))
    meetings = Counter((f, e) for fs, es in TRAINING for f in set(fs) for e in set(es))

    def score(f, e):
        a, b, k = sources[f], targets[e], meetings[f, e]
        if k < 2 or k * n <= a * b:
            return 0
        if name == "MutualInformation":
            return math.log(k * n / (a * b))
        return math.log(1 - math.log(math.comb(a, k) * math.comb(n - a, b - k) / math.comb(n, b)))

    expected = [
        [
            sum(max([0, *(score(f, e) for f in fs)]) for e in es),
            sum(max([0, *(score(f, e) for e in es)]) for f in fs),
        ]
        for fs, es in PAIRS
    ]
    check(rescorer, name, expected)


def rule_cases(source, target, links):
    first = {i: min(j for k, j in links if k == i) for i, _ in links}
    for i, pair in enumerate(pairwise([*source, None])):
        following = next((first[k] for k in sorted(first) if k > i), len(target))
        step = following - first.get(i, 0)
        outcome = "inverted" if step < 0 else "adjacent" if step <= 1 else "ahead"
        yield *pair, outcome if i in first else "unlinked"


def rule_scores(links_of_pairs):
    sides = Text.from_lines(CORPUS.source), Text.from_lines(CORPUS.target)
    trained = Aligner.fit(*sides).align(*sides).tolist()
    cases = [c for pair, a in zip(TRAINING, trained, strict=True) for c in rule_cases(*pair, a)]

    def smoothed(outcome, seen, general):
        return (seen.count(outcome) + 4 * general) / (len(seen) + 4)

    def probability(word, follower, outcome):
        overall = smoothed(outcome, [o for *_, o in cases], 1 / 4)
        by_word = smoothed(outcome, [o for w, _, o in cases if w == word], overall)
        by_follower = smoothed(outcome, [o for _, f, o in cases if f == follower], overall)
        seen = [o for w, f, o in cases if (w, f) == (word, follower)]
        return smoothed(outcome, seen, (by_word + by_follower) / 2)

    return [
        [
            sum(
                math.log(probability(*case))
                for case in rule_cases(*pair, links)
                if (case[2] == "inverted") == is_inverted
            )
            for is_inverted in (False, True)
        ]
        for pair, links in zip(PAIRS, links_of_pairs, strict=True)
    ]


def test_reordering_rules_use_the_lists_links_where_they_fit(rescorer):
    own = [
        [(i, j) for i, j in enumerate(positions) if j >= 0]
        for positions in alignments(rescorer, PAIRS, inverse=True)
    ]
    check(rescorer, "ReorderingRules", rule_scores(own))

    given = [
        [(i, j) for i in range(len(fs)) for j in range(len(es)) if (i + 2 * j) % 5 == 0]
        for fs, es in PAIRS
    ]
    given[0].append((0, 99))  # The whole first list falls back.
    rows = Ragged.from_lists([[n for link in row for n in link] for row in given])
    nbest = replace(
        NBest.from_lists(LISTS), alignment=Ragged(rows.values.view(-1, 2), rows.offsets // 2)
    )
    first = len(LISTS[0])
    check(rescorer, "ReorderingRules", rule_scores(own[:first] + given[first:]), nbest)


def sentence_scorer(training, order):
    """Kneser-Ney in dictionaries, over rows of any symbols."""

    def spelled(row):
        return [str(symbol).replace(" ", "") for symbol in row]

    entries = kneser_ney([" ".join(spelled(row)) for row in training], order, [0] * order)
    return lambda row: (
        math.log(10) * sum(word_scores(entries, order, [*spelled(row), "</s>"], ["<s>"]))
    )


def test_word_lm(rescorer):
    score = sentence_scorer([target for _, target in TRAINING], 6)
    check(rescorer, "WordLM", [score(target) for _, target in PAIRS])


def class_of(classes, vocabulary):
    numbers = dict(zip([*vocabulary.words, None], classes.tolist(), strict=True))
    return lambda word: numbers.get(word, numbers[None])


def test_class_lms(rescorer):
    columns = []
    for classes in rescorer.model(ClassLMs).classes:
        number = class_of(classes, rescorer.vocabularies[1])
        score = sentence_scorer([list(map(number, target)) for _, target in TRAINING], 8)
        columns.append([score(list(map(number, target))) for _, target in PAIRS])
    check(rescorer, "ClassLM", list(zip(*columns, strict=True)))


def test_bilingual_lms(rescorer):
    model = rescorer.model(BilingualLMs)
    source_class = class_of(model.source_classes, rescorer.vocabularies[0])
    target_class = class_of(model.target_classes, rescorer.vocabularies[1])

    def jumps(positions):
        previous = -1
        for position in positions:
            yield None if position < 0 else min(max(position - previous, -2), 3)
            previous = previous if position < 0 else position

    def units(pairs):
        links = alignments(rescorer, pairs, False), alignments(rescorer, pairs, True)
        for (fs, es), direct, inverse in zip(pairs, *links, strict=True):
            partners = [None if i < 0 else fs[i] for i in direct]
            kinds = (
                (partners, es),
                ([f and source_class(f) for f in partners], map(target_class, es)),
                (jumps(direct), map(target_class, es)),
                (jumps(inverse), map(source_class, fs)),
            )
            yield [list(zip(*kind, strict=True)) for kind in kinds]

    scorers = [sentence_scorer(rows, 5) for rows in zip(*units(TRAINING), strict=True)]
    expected = [[f(row) for f, row in zip(scorers, rows, strict=True)] for rows in units(PAIRS)]
    check(rescorer, "BilingualLM", expected)


def test_lengths(rescorer):
    ratio = sum(len(es) for _, es in TRAINING) / sum(len(fs) for fs, _ in TRAINING)
    variance = statistics.mean((len(es) - ratio * len(fs)) ** 2 / len(fs) for fs, es in TRAINING)
    lengths = [(max(len(fs), 1), len(es)) for fs, es in PAIRS]
    expected = [[j / i, -((j - ratio * i) ** 2) / (2 * variance * i)] for i, j in lengths]
    check(rescorer, "LengthRatio", expected)
    check(rescorer, "Length", [j for _, j in lengths])


def test_question(rescorer):
    def opening(asks, words):
        overall = (sum(("?" in fs) == asks for fs, _ in TRAINING) + 1) / (len(TRAINING) + 2)
        seen = ["?" in fs for fs, es in TRAINING if es[:1] == words[:1]]
        return math.log((seen.count(asks) + 2 * overall) / (len(seen) + 2) / overall)

    expected = [[("?" in fs) == ("?" in es), opening("?" in fs, es)] for fs, es in PAIRS]
    assert {row[0] for row in expected} == {False, True}
    check(rescorer, "Question", expected)


def ngrams(words, n):
    return [tuple(words[start : start + n]) for start in range(len(words) - n + 1)]


def test_ngram_frequency(rescorer):
    def frequency(row, line, n):
        shares = [
            statistics.mean(ngram in ngrams(other.split(), n) for other in row)
            for ngram in ngrams(line.split(), n)
        ]
        return statistics.mean(shares or [0])

    expected = [[frequency(row, line, n) for n in (1, 2, 3, 4)] for row in LISTS for line in row]
    check(rescorer, "NGramFrequency", expected)


@pytest.mark.parametrize("has_totals", [False, True])
def test_posteriors(rescorer, has_totals):
    totals = [
        [-1000 - rank**2 if has_totals else -math.log(rank + 1) for rank in range(len(row))]
        for row in LISTS
    ]
    nbest = NBest.from_lists(LISTS)
    if has_totals:
        nbest = replace(nbest, scores=torch.tensor([t for row in totals for t in row]).double())

    def log_share(row, scores, scale, holds):
        spread = statistics.pstdev(scores) or 1
        weights = [math.exp(scale * (score - max(scores)) / spread) for score in scores]
        held = sum(w for w, line in zip(weights, row, strict=True) if holds(line.split()))
        return math.log(max(held / sum(weights), 1e-6))

    by_ngram, by_length = [], []
    for row, scores in zip(LISTS, totals, strict=True):
        for words in map(str.split, row):
            own = [ngram for n in (1, 2, 3, 4) for ngram in ngrams(words, n)]
            for scale in 0.5, 1, 2:
                shares = [
                    log_share(row, scores, scale, lambda other, g=g: g in ngrams(other, len(g)))
                    for g in own
                ]
                by_ngram.append(statistics.mean(shares or [math.log(1e-6)]))
                by_length.append(log_share(row, scores, scale, lambda o, w=words: len(o) == len(w)))
    check(rescorer, "NGramPosterior", by_ngram, nbest)
    check(rescorer, "LengthPosterior", by_length, nbest)
