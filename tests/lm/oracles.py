"""Dictionary versions of the ARPA back-off rule and of modified Kneser-Ney."""

import math
from collections import Counter, defaultdict

# "a b" = -0.3 - 0.2 - (0.1 + 0.5); "a z" = -0.3 - (0.25 + 0.4 + 3) - 0.9; "" = -0.6 - 0.9
SMALL_ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-3\t<unk>
-99\t<s>\t-0.6
-0.9\t</s>
-0.75\ta\t-0.4
-1.25\tb\t-0.35

\\2-grams:
-0.3\t<s> a\t-0.25
-0.45\ta b\t-0.1
-0.5\tb </s>

\\3-grams:
-0.2\t<s> a b

\\end\\
"""
SMALL_LINES, SMALL_SCORES = ["a b", "a z", ""], [-1.1, -4.85, -1.5]


def arpa_text(entries, order):
    """`entries` maps word tuples to a score and a back-off."""
    sections = [[ngram for ngram in entries if len(ngram) == n] for n in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {n}={len(part)}" for n, part in enumerate(sections, 1))]
    for n, part in enumerate(sections, 1):
        lines.append(f"\\{n}-grams:")
        lines += [f"{entries[g][0]} {' '.join(g)} {entries[g][1]}" for g in part]
    return "\n".join([*lines, "\\end\\\n"])


def parse_arpa(text):
    rows = [[*line.split("\t"), "0"] for line in text.split("\n") if "\t" in line]
    return {tuple(row[1].split(" ")): (float(row[0]), float(row[2])) for row in rows}


def word_scores(entries, order, words, history=()):
    def back_off(ngram):
        if ngram in entries:
            return entries[ngram][0]
        return entries.get(ngram[:-1], (0, 0))[1] + back_off(ngram[1:])

    words = (*history, *(word if (word,) in entries else "<unk>" for word in words))
    return [back_off(words[: end + 1][-order:]) for end in range(len(history), len(words))]


def kneser_ney(lines, order, thresholds):
    """Entries as `arpa_text` takes them."""
    raw = Counter()
    for line in lines:
        words = ("<s>", *line.split(), "</s>")
        for n in range(1, order + 1):
            raw.update(words[start : start + n] for start in range(len(words) - n + 1))
    left_words = Counter(ngram[1:] for ngram in raw)
    counts = {g: raw[g] if len(g) == order or g[0] == "<s>" else left_words[g] for g in raw}
    counts["<s>",] = 0
    counts.setdefault(("<unk>",), 0)
    kept = {g for g in raw if raw[g] > thresholds[len(g) - 1]} | {("<s>",), ("</s>",), ("<unk>",)}

    probability, weight = {(): 1 / (sum(len(g) == 1 for g in kept) - 1)}, {}
    for n in range(1, order + 1):
        level = {g: count for g, count in counts.items() if len(g) == n}
        discounts = _discounts(Counter(level.values()))
        own = {g: (count - discounts[min(count, 3)]) * (g in kept) for g, count in level.items()}
        followers = defaultdict(list)
        for ngram in level:
            followers[ngram[:-1]].append(ngram)
        for context, ngrams in followers.items():
            total = sum(level[g] for g in ngrams)
            weight[context] = 1 - sum(own[g] for g in ngrams) / total
            for g in kept.intersection(ngrams):
                probability[g] = own[g] / total + weight[context] * probability[g[1:]]
    probability["<s>",] = 1
    return {g: (math.log10(probability[g]), math.log10(weight.get(g, 1))) for g in kept}


def _discounts(times):
    if times[1] and times[2] and times[3]:
        y = times[1] / (times[1] + 2 * times[2])
        discounts = [k - (k + 1) * y * times[k + 1] / times[k] for k in (1, 2, 3)]
        if min(discounts) > 0:
            return [0, *discounts]
    return [0, 0.5, 1, 1.5]
