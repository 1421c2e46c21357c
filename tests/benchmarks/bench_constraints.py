"""What the constraints change and cost in English-French. It reads numbers in a way of its own."""

import random
import re
from collections import Counter
from fractions import Fraction

from unicode_rbnf import FormatPurpose, RbnfEngine

from mt_torch import Translator
from mt_torch.corpus import read_lines
from tests.benchmarks.measure import print_table

SCALES = {
    "en": {"thousand million": 10**9, "thousand": 10**3, "million": 10**6, "billion": 10**9}
    | {"trillion": 10**12},
    "fr": {"mille": 10**3, "million": 10**6, "milliard": 10**9, "billion": 10**12},
}
DIGITS = {
    "en": r"(\d{1,3}(?:,\d{3})+|\d{1,3}(?: \d{3})+|\d+)(?!\d)(?:[.,](\d+))?",
    "fr": r"(\d{1,3}(?:[ \u00a0\u202f]\d{3})+|\d+)(?!\d)(?:[.,](\d+))?",
}
SPELLERS = {language: RbnfEngine.for_language(language) for language in SCALES}


def values(line, language):
    scales = SCALES[language]
    found = re.findall(rf"{DIGITS[language]}(?:[ -]?({'|'.join(scales)})s?\b)?", line.lower())
    return Counter(
        Fraction(f"{re.sub('[^0-9]', '', whole)}.{decimals or 0}") * scales.get(scale, 1)
        for whole, decimals, scale in found
    )


def is_spelled(value, line, language):
    def letters(text):
        return re.sub(r"\W|s\b|\b(and|one|un|et)\b", "", text.lower())

    if value.denominator > 1 or value >= 10**15:
        return False
    purposes = FormatPurpose.CARDINAL, FormatPurpose.ORDINAL
    results = (SPELLERS[language].format_number(int(value), purpose) for purpose in purposes)
    return any(letters(t) in letters(line) for r in results for t in r.text_by_ruleset.values())


def changes_a_number(source, target):
    ours, theirs = values(source, "en"), values(target, "fr")
    return not (
        all(is_spelled(value, target, "fr") for value in ours - theirs)
        and all(is_spelled(value, source, "en") for value in theirs - ours)
    )


def with_markup(line, rng):
    words = line.split()
    first = rng.randrange(len(words))
    stop = rng.randint(first + 1, min(first + 4, len(words)))
    return " ".join([*words[:first], f"<b>{' '.join(words[first:stop])}</b>", *words[stop:], "{n}"])


def run(bench):
    ted, news = bench.data("data/ted-en-fr"), bench.data("data/pool-en-fr/news.en.xz")
    train, dev = ((ted / f"{part}.en", ted / f"{part}.fr") for part in ("train", "dev2010"))
    kept = Translator.fit(
        *train, source_lang="en", target_lang="fr", dev=dev, quality="fast", device=bench.device
    )
    loose = kept.replace(search=kept.search.updated(keep_numbers=False, keep_markup=False))
    test, rows = read_lines(ted / "tst2010.en"), []
    for name, lines in ("tst2010", test), ("news", read_lines(news)):
        counts = [sum(map(changes_a_number, lines, t.translate(lines))) for t in (loose, kept)]
        rows.append([name, len(lines), *counts])
    print_table("Lines in which a number changes", ["Text", "Lines", "Without", "With"], rows)

    rng, words = random.Random(0), Counter(re.findall("[a-z]{6,}", " ".join(test)))
    tagged, terms = (
        [with_markup(line, rng) for line in test],
        {word: word.upper() for word in words},
    )
    jobs = {
        "No constraints": lambda: loose.translate(test),
        "The default": lambda: kept.translate(test),
        "A pair of tags and a placeholder in each line": lambda: kept.translate(tagged),
        f"A glossary of {len(terms):,} words": lambda: kept.translate(test, glossary=terms),
    }
    rows = [[name, bench.time_call(job)] for name, job in jobs.items()]
    print_table("Translating tst2010 from Python", ["Input", "Seconds"], rows)
