from collections import Counter, defaultdict

import pytest
import torch

from mt_torch.align.ibm1 import train_ibm1
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.text import Text

SOURCE = ["the house", "the book", "a book", "", "the the small house", "NULL"]
TARGET = ["das haus", "das buch", "ein buch ja", "ja", "das häuschen", "ja ja"]


def textbook_ibm1(givens, predicteds, iterations):
    """t[given, predicted], with None for the null word."""
    table = defaultdict(lambda: 1.0)
    for _ in range(iterations):
        counts, totals = Counter(), Counter()
        for given, predicted in zip(givens, predicteds, strict=True):
            words = [None, *given.split()]
            for f in predicted.split() if given else []:
                for e in words:
                    share = table[e, f] / sum(table[other, f] for other in words)
                    counts[e, f] += share
                    totals[e] += share
        table = {(e, f): count / totals[e] for (e, f), count in counts.items()}
    return table


def test_both_tables_equal_textbook_em(device):
    source, target = (Text.from_lines(lines).to(device) for lines in (SOURCE, TARGET))
    tables = train_ibm1(source, target, iterations=4, min_probability=0)
    for table, sides in zip(tables, [(SOURCE, TARGET), (TARGET, SOURCE)], strict=True):
        expected = textbook_ibm1(*sides, iterations=4)
        given = torch.arange(table.null_word + 1, device=device)
        found = table(given[:, None], torch.arange(len(table.predicted), device=device))
        for e, row in zip([*table.given.words, None], found.tolist(), strict=True):
            wanted = [expected.get((e, f), 0) for f in table.predicted.words]
            assert row == pytest.approx(wanted, abs=1e-5)


def test_pruned_and_unknown_pairs_have_no_probability():
    table, _ = train_ibm1(Text.from_lines(SOURCE), Text.from_lines(TARGET), min_probability=0.3)
    given = table.given.find(["book", "book", "unseen", "book"])
    predicted = table.predicted.find(["buch", "das", "buch", "unseen"])
    assert given[2] == predicted[3] == ABSENT
    assert (table(given, predicted) > 0).tolist() == [True, False, False, False]
