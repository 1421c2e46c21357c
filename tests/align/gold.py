"""Alignment error rate (Och and Ney 2003) against links annotated as sure or possible."""

import re


def read_gold(path):
    """The sure links and the possible ones (which include them), as (sentence, source, target)."""
    sure, possible = set(), set()
    for sentence, line in enumerate(path.read_text().splitlines()):
        for source, kind, target in re.findall(r"(\d+)([-p])(\d+)", line):
            link = (sentence, int(source) - 1, int(target) - 1)
            possible.add(link)
            if kind == "-":
                sure.add(link)
    return sure, possible


def error_rate(rows, gold, first=0):
    """The AER in percent of lists of links, from sentence `first` to the last of `rows`."""
    found = {(n, i, j) for n in range(first, len(rows)) for i, j in rows[n]}
    sure, possible = ({link for link in links if first <= link[0] < len(rows)} for links in gold)
    return 100 * (1 - (len(found & sure) + len(found & possible)) / (len(found) + len(sure)))
