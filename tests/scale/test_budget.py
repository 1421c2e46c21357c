"""Work in parts gives exactly what one part gives."""

import random

import pytest
import torch

from mt_torch.align import grids, links, symmetrize
from mt_torch.align.aligner import Aligner
from mt_torch.align.settings import AlignerSettings
from mt_torch.jobs import parts
from mt_torch.jobs.parts import ONE_PROCESS, Job
from mt_torch.kernels.devices import BatchSize
from mt_torch.lm import estimation
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.phrases import linked_corpus
from mt_torch.phrases.scores import score_pairs
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.phrases.statistics import count_phrase_pairs
from mt_torch.tensors.text import Text
from tests.phrases.tables import random_corpus, tensors


def random_text(seed, device):
    draw = random.Random(seed)
    words = [f"w{n}" for n in range(30)]
    lines = [" ".join(draw.choices(words, k=draw.randint(0, 8))) for _ in range(150)]
    return Text.from_lines(lines).to(device)


def count_files(folder, name):
    return len(list(folder.rglob(f"{name}-*.safetensors")))


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize(("order", "prune"), [(1, []), (4, []), (3, [0, 1]), (12, [])])
def test_language_model(order, prune, device, tmp_path, monkeypatch):
    text = random_text(0, device)
    whole = estimate_kneser_ney(text, order, prune)
    monkeypatch.setattr(parts, "_RUN_ROWS", 100)
    monkeypatch.setattr(estimation, "_CPU_SHARD_POSITIONS", 64)
    in_parts = estimate_kneser_ney(text, order, prune, job=Job(tmp_path, 25_000))
    assert count_files(tmp_path, "1-grams") > 3
    assert_same(in_parts.rows, whole.rows)


@pytest.mark.parametrize("agreement", [True, False])
def test_alignment(agreement, device, tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "_BATCH_CELLS", BatchSize(1000, 1000))
    sides, settings = (
        (random_text(0, device), random_text(1, device)),
        AlignerSettings(1, 2, agreement),
    )
    aligner, whole = Aligner.fit_with_posteriors(*sides, settings)
    expected = whole.links()
    monkeypatch.setattr(symmetrize, "_RUN_BYTES", 50_000)
    again, in_parts = Aligner.fit_with_posteriors(*sides, settings, Job(tmp_path, 50_000))
    assert count_files(tmp_path, "word-grids") > 1
    assert_same(again.state_dict(), aligner.state_dict())
    assert_same(vars(in_parts), vars(whole))
    assert_same(aligner.posteriors(*sides, Job(tmp_path, 40_000)).links(), expected)
    monkeypatch.setattr(links, "_RUN_LINES", 40)
    links.write_links(tmp_path / "links", in_parts.links())
    assert_same(links.read_links(tmp_path / "links", *sides), expected)


@pytest.mark.parametrize(
    "settings", [PhraseSettings(), PhraseSettings(4, "modified-kneser-ney", 3, "phrases", 2.0)]
)
def test_phrase_table(settings, device, tmp_path, monkeypatch):
    source, target, (alignment,) = tensors(random_corpus(1, sentences=80, words="abcdef"), device)
    sparser = alignment.filter(alignment.values.sum(1) % 3 > 0)

    def build(job):
        counted = count_phrase_pairs(source, target, [alignment, sparser], settings.max_length, job)
        table, counts = score_pairs(counted, settings, with_counts=True)
        return table.trie_keys, table.pair_offsets, table.pairs.buffers(), counts

    whole = build(ONE_PROCESS)
    monkeypatch.setattr(linked_corpus, "_RUN_SENTENCES", 30)
    monkeypatch.setattr(linked_corpus, "_RUN_TOKENS", 200)
    assert_same(build(Job(tmp_path, 50_000)), whole)
    assert count_files(tmp_path, "phrase-scores") > 2
