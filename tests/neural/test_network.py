"""The neural model's scores and search, against a plain pass over one pair at a time."""

import random
from itertools import product

import pytest
import torch

from mt_torch.neural import network as networks
from mt_torch.neural import prefixes
from mt_torch.neural.network import END, Network
from mt_torch.neural.prefixes import score_lists, search
from mt_torch.tensors.ragged import offsets_of
from mt_torch.tensors.text import Text


@pytest.fixture
def network(monkeypatch, device):
    """Its five words lie in three bands."""
    monkeypatch.setattr(networks, "_BANDS", (4, 6))
    source, target = (
        Text.from_lines(["house mouse louse 家 a"] * 2),
        Text.from_lines(["v w x y z"] * 2),
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        made = Network.for_corpus(source, target, 8, 0.5)
    return made.eval().requires_grad_(False).to(device)


def plain_score(network, source, target):
    text = Text.from_lines([source]).to(network.device)
    memory = network.encode(text.ids, network.pieces_of(text.vocabulary))
    ids = network.ids_of(Text.from_lines([target])).values.tolist()
    read, expected = (
        torch.tensor(row, device=network.device) for row in ([END, *ids], [*ids, END])
    )
    return float(network.score(network.decode(memory, read[None]).hidden[0], expected).sum())


def test_the_words_of_all_bands_add_up_to_one(network, device):
    words = torch.arange(network.bounds[-1], device=device)
    hidden = torch.linspace(-2, 2, 8, device=device).expand(len(words), -1)
    assert len(network.bounds) == 3
    assert float(network.score(hidden, words).exp().sum()) == pytest.approx(1)


def test_shared_prefixes_score_as_each_pair_alone(network, device):
    draw = random.Random(0)

    def line(words):
        return " ".join(draw.choices(words, k=draw.randrange(5)))

    sources = [line(["house", "grouse", "家", "a", "?"]) for _ in range(8)]
    lists = [[line("vwxz?") for _ in range(size)] for size in (9, 0, 1, 20, 3, 3, 0, 6)]
    ids = network.ids_of(Text.from_lines(line for lines in lists for line in lines))
    offsets = offsets_of(torch.tensor([*map(len, lists)], device=device))
    found = score_lists(network, Text.from_lines(sources).to(device), ids, offsets)
    pairs = [(source, line) for source, lines in zip(sources, lists, strict=True) for line in lines]
    assert found.tolist() == pytest.approx([plain_score(network, *p) for p in pairs], abs=1e-4)


def test_an_unknown_source_word_counts_by_its_pieces(network):
    assert plain_score(network, "grouse", "v") != plain_score(network, "qqqq", "v")
    assert plain_score(network, "jjjj", "v") == plain_score(network, "qqqq", "v")


def test_a_wide_search_finds_every_translation_with_links_into_its_source(
    network, monkeypatch, device
):
    for name, value in ("_MARGIN", 1e3), ("_MOST_GROWTH", 1), ("_MOST_ADDED", 0):
        monkeypatch.setattr(prefixes, name, value)
    source = Text.from_lines(["house a", "", "家"]).to(device)
    text, offsets, links = search(network, source, 300)
    lines, bounds = text.lines(), offsets.tolist()
    for number, length in enumerate((2, -1, 1)):
        every = [" ".join(row) for n in range(length + 1) for row in product("vwxyz", repeat=n)]
        assert sorted(lines[bounds[number] : bounds[number + 1]]) == sorted(every)
        own = links.slice(bounds[number], bounds[number + 1]).values
        assert (own[:, 0] < length).all()
