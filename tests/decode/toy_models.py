"""Small random models as plain Python, with an exhaustive search that shares no code with ours."""

import itertools
import math
import random
from dataclasses import dataclass, field
from functools import cache

from mt_torch.features.model import BUILT_IN, LogLinearModel
from mt_torch.features.standard import LanguageModel, TranslationModel
from mt_torch.lattice.batch import Arc
from mt_torch.lm.model import NGramModel
from mt_torch.phrases.moses_format import read_moses_table

SOURCE_WORDS, TARGET_WORDS = "abcd", "wxyz"


@dataclass
class ToyLM:
    order: int
    ngrams: dict  # words -> (log10 probability, back-off)

    @staticmethod
    def random(rng, order):
        words = [*TARGET_WORDS, "a", "</s>"]
        level = [(word,) for word in [*words, "<s>", "<unk>"]]
        ngrams = {}
        for n in range(1, order + 1):
            for gram in level:
                has_backoff = n < order and gram[-1] != "</s>" and rng.random() < 0.7
                ngrams[gram] = (round(-3 * rng.random(), 3), has_backoff * -round(rng.random(), 3))
            contexts = [gram for gram in level if gram[-1] not in ("</s>", "<unk>")]
            level = [(*gram, word) for gram in contexts for word in words if rng.random() < 0.4]
        return ToyLM(max(map(len, ngrams)), ngrams)

    def arpa(self):
        levels = [[g for g in self.ngrams if len(g) == n + 1] for n in range(self.order)]
        lines = ["\\data\\"] + [f"ngram {n + 1}={len(level)}" for n, level in enumerate(levels)]
        for n, level in enumerate(levels, 1):
            lines += ["", f"\\{n}-grams:"]
            for gram in level:
                backoff = f"\t{self.ngrams[gram][1]}" if n < self.order else ""
                lines.append(f"{self.ngrams[gram][0]}\t{' '.join(gram)}{backoff}")
        return "\n".join([*lines, "", "\\end\\", ""])

    def score(self, words, markers=True):
        """A natural log."""
        words = [word if (word,) in self.ngrams else "<unk>" for word in words]
        words = ("<s>", *words, "</s>") if markers else tuple(words)
        contexts = (words[max(0, i + 1 - self.order) : i + 1] for i in range(markers, len(words)))
        return math.log(10) * sum(map(self._probability, contexts))

    def _probability(self, gram):
        if gram in self.ngrams:
            return self.ngrams[gram][0]
        return self.ngrams.get(gram[:-1], (0, 0))[1] + self._probability(gram[1:])


@dataclass
class ToyModel:
    tables: dict  # name -> source words -> [(target words, probabilities)]
    reordering: dict  # (source words, target words) -> six probabilities
    lms: dict
    weights: dict
    extras: dict = field(default_factory=dict)  # name -> function of the spans and their targets

    @staticmethod
    def random(seed, table_count=1, lm_count=1, translations=2):
        rng = random.Random(seed)

        def numbers(count):
            return [round(rng.uniform(0.05, 1), 3) for _ in range(count)]

        def target():
            return tuple(rng.choices(TARGET_WORDS, k=rng.choice([1, 1, 2, 3])))

        phrases = [p for n in (1, 2, 3) for p in itertools.product(SOURCE_WORDS, repeat=n)]
        tables = {
            f"TM{number}": {
                source: [
                    (target(), numbers(2 + number)) for _ in range(rng.randint(1, translations))
                ]
                for source in phrases
                if rng.random() < 0.7 / len(source)
            }
            for number in range(table_count)
        }
        pairs = [(s, t) for table in tables.values() for s in table for t, _ in table[s]]
        reordering = {pair: numbers(6) for pair in pairs if rng.random() < 0.8}
        lms = {f"LM{number}": ToyLM.random(rng, 3 - number) for number in range(lm_count)}
        widths = {"LexicalReordering0": 6, **{name: 2 + n for n, name in enumerate(tables)}}
        for name in [*lms, "Distortion0", "WordPenalty0", "PhrasePenalty0", "InputFeature0"]:
            widths[name] = 1
        weights = {name: [rng.uniform(-0.3, 1) for _ in range(n)] for name, n in widths.items()}
        return ToyModel(tables, reordering, lms, weights | {"UnknownWordPenalty0": [0.1]})

    def write(self, folder):
        """Moses' text files, named for the features."""

        def row(source, target, numbers):
            return f"{' '.join(source)} ||| {' '.join(target)} ||| {' '.join(map(str, numbers))}"

        for name, table in self.tables.items():
            rows = [f"{row(s, t, p)} ||| 0-{len(t) - 1}\n" for s in table for t, p in table[s]]
            (folder / name).write_text("".join(rows))
        rows = [row(*pair, numbers) + "\n" for pair, numbers in self.reordering.items()]
        (folder / "reordering").write_text("".join(reversed(rows)))
        for name, lm in self.lms.items():
            (folder / name).write_text(lm.arpa())

    def build(self, folder, table_limit=None, others=()):
        self.write(folder)
        tables = {n: read_moses_table(folder / n, folder / "reordering") for n in self.tables}
        lms = {name: NGramModel.load(folder / name, "cpu") for name in self.lms}
        features = [TranslationModel(table, name) for name, table in tables.items()]
        features += [*(LanguageModel(lm, name) for name, lm in lms.items()), *others]
        named = {feature.name for feature in features}
        features += [BUILT_IN[name[:-1]]() for name in self.weights if name not in named]
        return LogLinearModel(features, self.weights, dict.fromkeys(tables, table_limit))

    def total(self, features):
        values = (
            (w, v) for n in features for w, v in zip(self.weights[n], features[n], strict=True)
        )
        return sum(weight * value for weight, value in values)

    def options(self, words, table_limit=None, drop_unknown=False):
        """The target words, own features and reordering scores of each option for a phrase."""

        def in_isolation(option):
            target, features, _ = option
            lms = {name: [lm.score(target, markers=False)] for name, lm in self.lms.items()}
            return self.total(features | lms | {"WordPenalty0": [-len(target)]})

        found = []
        for name, table in self.tables.items():
            rows = [
                (t, {name: list(map(math.log, p))}, self.reordering.get((words, t), [1] * 6))
                for t, p in table.get(words, [])
            ]
            found += sorted(rows, key=in_isolation, reverse=True)[:table_limit]
        if not found and len(words) == 1:
            kept = not drop_unknown or any(map(str.isdigit, words[0]))
            found = [(words * kept, {"UnknownWordPenalty0": [-100]}, [1] * 6)]
        return found

    def derivations(self, lattice, search, table_limit=None, among=None, allows=None):
        """(score, string, features) of every derivation that Moses' rules allow, best first."""
        found = []
        for path in paths(lattice) if among is None else among:
            for spans in filter(allows or (lambda _: True), orderings(lattice, path, search)):
                choices = [
                    self.options(tuple(a.word for _, a in span), table_limit, search.drop_unknown)
                    for span in spans
                ]
                for chosen in itertools.product(*choices):
                    words = [word for target, _, _ in chosen for word in target]
                    features = self._features(lattice, spans, chosen, words)
                    found.append((self.total(features), " ".join(words), features))
        return sorted(found, key=lambda derivation: -derivation[0])

    def _features(self, lattice, spans, chosen, words):
        features = {"Distortion0": [0.0], "LexicalReordering0": [0.0] * 6}
        features |= {name: [0.0] * len(values) for name, values in self.weights.items()}
        features |= {name: [lm.score(words) if spans else 0] for name, lm in self.lms.items()}
        features["WordPenalty0"], features["PhrasePenalty0"] = [-len(words)], [len(spans)]
        features["InputFeature0"] = [sum(arc.score for span in spans for _, arc in span)]
        previous, previous_scores = (None, 0), [1] * 6
        for span, (_, own, scores) in zip(spans, chosen, strict=True):
            start, end = bounds(span)
            for name, values in own.items():
                features[name] = [a + b for a, b in zip(features[name], values, strict=True)]
            features["Distortion0"][0] -= arcs_between(lattice, previous[1], start)
            turn = 0 if start == previous[1] else 1 if end == previous[0] else 2
            features["LexicalReordering0"][turn] += math.log(scores[turn])
            features["LexicalReordering0"][3 + turn] += math.log(previous_scores[3 + turn])
            previous, previous_scores = (start, end), scores
        targets = [target for target, _, _ in chosen]
        features |= {name: compute(spans, targets) for name, compute in self.extras.items()}
        return {name: features[name] for name in self.weights}


def chain(sentence):
    return tuple((Arc(word),) for word in sentence.split())


def random_lattice(rng, size):
    def arc(room):
        return Arc(rng.choice(SOURCE_WORDS + "u"), -rng.randrange(8) / 4, rng.randint(1, room))

    rooms = [min(3, size - node) for node in range(size)]
    return tuple(tuple({arc(room)[::2]: arc(room) for _ in range(2)}.values()) for room in rooms)


def paths(lattice, node=0):
    """Each path as its (start node, arc) pairs."""
    if node == len(lattice):
        return [()]
    arcs = lattice[node]
    return [((node, arc), *rest) for arc in arcs for rest in paths(lattice, node + arc.distance)]


def bounds(span):
    return span[0][0], span[-1][0] + span[-1][1].distance


@cache
def arcs_between(lattice, one, other):
    start, end = sorted((one, other))
    if start == end:
        return 0
    steps = [start + arc.distance for arc in lattice[start] if start + arc.distance <= end]
    return 1 + min((arcs_between(lattice, step, end) for step in steps), default=math.inf)


def orderings(lattice, path, search, covered=frozenset(), last_end=0):
    """Each allowed sequence of spans that covers a path."""
    free = [i for i in range(len(path)) if i not in covered]
    if not free:
        yield ()
    limit = math.inf if search.distortion_limit is None else search.distortion_limit
    for first in free:
        skipped = sum(path[i][1].distance for i in free if i < first)
        if search.ibm_window and skipped >= search.ibm_window:
            break
        for stop in range(first + 1, min(first + min(3, search.max_phrase_length), len(path)) + 1):
            if stop - 1 in covered:
                break
            start, end = bounds(path[first:stop])
            jump = arcs_between(lattice, last_end, start)
            way_back = arcs_between(lattice, path[free[0]][0], end)
            if first == free[0] or max(jump, way_back) <= limit:
                for rest in orderings(lattice, path, search, covered | {*range(first, stop)}, end):
                    yield (path[first:stop], *rest)
