"""Tables and corpora as plain Python values."""

import random
from typing import NamedTuple

import torch

from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text


class Entry(NamedTuple):
    source: str
    target: str
    scores: list  # probabilities
    reordering: list
    links: list


def entries(table):
    """The pairs in the table's order, read by the layout that `PhraseTable` documents."""
    words, phrases = table.source_vocabulary.words, [""]
    keys = table.trie_keys.tolist()
    assert keys == sorted(set(keys))
    for key in keys:
        phrases.append(f"{phrases[key >> 32]} {words[key & 0xFFFFFFFF]}".lstrip(" "))
    sizes = table.pair_offsets.diff().tolist()
    columns = [
        [phrase for phrase, size in zip(phrases, sizes, strict=True) for _ in range(size)],
        table.target_vocabulary.decode(table.pairs.targets.to_ragged()),
        table.scores.double().exp().tolist(),
        table.reordering.double().exp().tolist(),
        [sorted(map(tuple, links)) for links in table.pairs.links.to_ragged().tolist()],
    ]
    return [Entry(*row) for row in zip(*columns, strict=True)]


def by_pair(table):
    found = {entry[:2]: entry for entry in entries(table)}
    assert len(found) == len(table)
    return found


def random_corpus(seed, sentences=12, words="abc", longest=6):
    """Few words and nearly diagonal links, so that pairs recur with different inner links."""
    draw, corpus = random.Random(seed), [(["a"], ["A"], [(0, 0)])]
    for _ in range(sentences):
        source = draw.choices(words, k=draw.randint(0, longest))
        target = draw.choices(words.upper(), k=draw.randint(0, longest))
        links = [
            (f, e)
            for f in range(len(source))
            for e in range(len(target))
            if draw.random() < (0.6, 0.2, 0.04)[min(abs(f - e), 2)]
        ]
        corpus.append((source, target, links))
    return corpus


def tensors(corpus, device="cpu"):
    """The source text, the target text, and a list of one alignment."""
    sources, targets, links = zip(*corpus, strict=True)
    source, target = (
        Text.from_lines(map(" ".join, side)).to(device) for side in (sources, targets)
    )
    alignment = Ragged.from_lists(links, torch.int32, device)
    return source, target, [alignment.with_values(alignment.values.view(-1, 2))]
