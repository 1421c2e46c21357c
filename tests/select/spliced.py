"""Sentence pairs with unrelated clauses spliced in, and how well fragments avoid those."""

import random
import re

import torch

from mt_torch.select.linking import find_fragments
from mt_torch.tensors.text import Text


def splice(lines, rng):
    """Each line with one or two clauses of others at clause borders, and which words are true."""
    clauses = [[part.split() for part in re.split(r"(?<= [,;:]) ", line)] for line in lines]
    spliced, truth = [], []
    for number, own in enumerate(clauses):
        parts = [(clause, True) for clause in own]
        for _ in range(rng.randint(1, 2)):
            other = clauses[(number + rng.randrange(1, len(lines))) % len(lines)]
            parts.insert(rng.randint(0, len(parts)), (rng.choice(other), False))
        spliced.append(" ".join(word for clause, _ in parts for word in clause))
        truth += [is_true for clause, is_true in parts for _ in clause]
    return Text.from_lines(spliced), torch.tensor(truth)


def precision_and_recall(linker, sources, targets, settings, document_size=1):
    """Over the words of both sides. The target sentences of a document are shuffled."""
    rng = random.Random(0)
    sizes = torch.tensor([len(part) for part in torch.arange(len(sources)).split(document_size)])
    shuffled = []
    for first in range(0, len(targets), document_size):
        document = targets[first : first + document_size]
        shuffled += rng.sample(document, len(document))
    (source, true_source), (target, true_target) = splice(sources, rng), splice(shuffled, rng)
    found = find_fragments(linker, source, target, settings, (sizes, sizes))
    kept = [
        truth[start:end]
        for truth, spans in ((true_source, found.source), (true_target, found.target))
        for start, end in zip(spans.starts.tolist(), spans.ends.tolist(), strict=True)
    ]
    right = int(torch.cat(kept).sum())
    return right / sum(map(len, kept)), right / int(true_source.sum() + true_target.sum())
