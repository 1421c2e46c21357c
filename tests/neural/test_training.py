"""Training the neural model: what it learns, when it stops, and how it resumes."""

import random

import pytest
import torch

from mt_torch import Rescorer
from mt_torch.kernels.devices import CPU
from mt_torch.neural.prefixes import search
from mt_torch.neural.settings import NetworkSettings
from mt_torch.neural.training import NetworkModule, Pairs, _orthogonalized, train_network
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text

TINY = NetworkSettings(width=32, epochs=2, batch_words=100, dropout=0, learning_rate=0.04)


def reversals(count, seed):
    draw = random.Random(seed)
    rows = [draw.sample("abcdefgh", draw.randint(2, 4)) for _ in range(count)]
    links = [[(i, len(row) - 1 - i) for i in range(len(row))] for row in rows]
    flat = torch.tensor([link for row in links for link in row], dtype=torch.int32)
    source = Text.from_lines(map(" ".join, rows))
    target = Text.from_lines(" ".join(reversed(row)).upper() for row in rows)
    return Pairs(source, target, Ragged(flat, source.ids.offsets))


def test_it_learns_to_reverse_and_where_to_look():
    test = reversals(30, 1)
    network = train_network(*reversals(600, 0).hold_out(), TINY.updated(epochs=6), CPU)
    found = search(network, test.source, 1)
    assert sum(map(str.__eq__, found.text.lines(), test.target.lines())) >= 28
    rows = zip(found.links.tolist(), test.links.tolist(), strict=True)
    assert sum(sorted(ours) == true for ours, true in rows) >= 28


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    corpus, state = reversals(100, 0), torch.get_rng_state()
    whole = train_network(corpus, None, TINY, CPU)
    assert torch.get_rng_state().equal(state)

    def fail(module):
        if module.current_epoch == 1:
            raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(NetworkModule, "on_train_epoch_start", fail)
        train_network(corpus, None, TINY, CPU, tmp_path)
    epochs = []
    monkeypatch.setattr(
        NetworkModule, "on_train_epoch_start", lambda m: epochs.append(m.current_epoch)
    )
    resumed = train_network(corpus, None, TINY, CPU, tmp_path)
    assert epochs == [1]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("minutes", "most_epochs"), [(1e-9, 1), (1e9, 12)])
def test_the_budget_or_a_worse_dev_loss_ends_it_early(minutes, most_epochs, monkeypatch):
    losses = []
    monkeypatch.setattr(NetworkModule, "dev_loss", lambda _: losses.append(1) or len(losses))
    corpus = reversals(20, 0)
    train_network(corpus, corpus, TINY.updated(epochs=1000, minutes=minutes), CPU)
    assert 1 <= len(losses) <= most_epochs


def test_two_processes_learn_too():
    corpus = reversals(600, 0)
    network = train_network(
        corpus, corpus, TINY.updated(epochs=6, processes=2, batch_words=50), CPU
    )
    lines = search(network, corpus.source, 1).text.lines()
    assert sum(map(str.__eq__, lines, corpus.target.lines())) >= 550


def test_muon_keeps_the_directions_and_evens_their_sizes():
    matrix = torch.randn(12, 30, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ _orthogonalized(matrix) @ right.T
    assert (sizes - sizes.diag().diag()).abs().max() < 1e-3
    assert ((sizes.diag() - 0.95).abs() < 0.3).all()


def test_it_scores_another_decoders_lists(tmp_path):
    source, target, _ = reversals(600, 0)
    options = {"source_lang": "en", "target_lang": "de", "tokenized": True, "classes": [4]}
    network = {"width": 32, "epochs": 6, "batch_words": 100, "learning_rate": 0.04}
    rescorer = Rescorer.fit(source.lines(), target.lines(), neural=True, network=network, **options)
    rescorer.save(tmp_path / "models")
    lists = ["a b c"], [["A B C", "C B A", "C B Q"]]
    scores = Rescorer.load(tmp_path / "models", features=["Neural"]).score(*lists, ["Neural"])
    assert scores["Neural"][:, 0].argmax() == 1
    assert scores["Neural"][:, 1].tolist() == [0, 0, 1]
    assert scores["Neural"].equal(rescorer.score(*lists)["Neural"])
