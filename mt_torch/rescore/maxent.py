"""A MaxEnt reordering model as a feature of lists: how likely it finds each hypothesis's order."""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from mt_torch.align.ibm3 import NULL
from mt_torch.align.symmetrize import LinkPosteriors
from mt_torch.errors import InputError
from mt_torch.kernels.devices import BatchSize
from mt_torch.maxent.examples import AlignedCorpus, extract_block_pairs
from mt_torch.maxent.reordering import ReorderingModel
from mt_torch.rescore.batch import ListBatch, Vocabularies
from mt_torch.rescore.model import Model, TrainingPairs
from mt_torch.rescore.word_translation import IBM3
from mt_torch.tensors.batching import split_runs
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys

_SOURCE_TOKENS = BatchSize(1 << 16, 1 << 20, item_bytes=1500)
_CORNERS = [0, 2, 0, 3, 1, 2, 1, 3]  # of a phrase, among its source and target bounds
_POSITION_BITS = 16


class MaxEntOrder(Model):
    """Scores the examples that a hypothesis and its links would give in training."""

    name = "maxent"

    def __init__(self, model: ReorderingModel) -> None:
        super().__init__((model.lexicon.words["source"], model.lexicon.words["target"]), {})
        if model.needs_trees:
            raise InputError(f"a {model.kind} model needs the BTG decoder; train a bound model")
        self.model = model

    @staticmethod
    def fit(corpus: TrainingPairs) -> "MaxEntOrder":
        source, target, _, posteriors = corpus
        links, device = posteriors.links(), source.device
        return MaxEntOrder(ReorderingModel.fit(source, target, links, device=device, held_out=0))

    def save(self, folder: Path) -> None:
        self.model.save(folder / f"{self.name}.safetensors")

    @classmethod
    def load(cls, folder: Path, vocabularies: Vocabularies) -> Self:
        return cls(ReorderingModel.load(folder / f"{cls.name}.safetensors", "cpu"))

    def forward(self, aligner: IBM3 | None, batch: ListBatch) -> Tensor:
        """Weighted log probabilities of straight and of inverted pairs, and all weight: [H, 3]."""
        source, hypotheses = batch.source.select(batch.sentences), batch.nbest.hypotheses
        links, parts = _links(batch, aligner), []
        runs = split_runs(source.ids.lengths, _SOURCE_TOKENS.on(source.device))
        for run in runs or [(0, 0)]:
            corpus = AlignedCorpus(source.slice(*run), hypotheses.slice(*run), links.slice(*run))
            pairs = extract_block_pairs(*corpus[:3], self.model.examples)
            is_own = pairs.labels[:, None] == pairs.labels.new_tensor([0, 1])
            scores = self.model.score_pairs(corpus, pairs).where(is_own, 0)
            values = torch.nn.functional.pad(scores, (0, 1), value=1) * pairs.weights[:, None]
            offsets = offsets_of(pairs.sentences.bincount(minlength=len(corpus.source)))
            parts.append(Ragged(values.double(), offsets).sum())
        return torch.cat(parts)


def _links(batch: ListBatch, aligner: IBM3 | None) -> Ragged:
    """For each list its own links, or else its phrases, or else the links of the aligner."""
    nbest, count = batch.nbest, len(batch.sentences)
    offered = [nbest.alignment, nbest.segmentation and _link_corners(nbest.segmentation)]
    choices = [links for links in offered if links is not None]
    is_usable = [batch.can_use(links) for links in choices]
    lacks_links = torch.ones_like(batch.is_as_given)
    for usable in is_usable:
        lacks_links &= ~usable
    if aligner is not None and lacks_links.any():
        choices.append(_symmetrized(aligner.align(batch, False), aligner.align(batch, True)))
    elif count and (not choices or any(links.lengths[lacks_links].any() for links in choices)):
        raise InputError(
            "a MaxEnt model needs word links or phrase spans that count its own tokens, and these "
            "lists lack them; add rescoring models that were trained on a corpus, which align them"
        )
    else:
        choices.append(
            Ragged(batch.target_ids.values.new_empty(0, 2), nbest.offsets.new_zeros(count + 1))
        )
    first_usable = torch.stack([*is_usable, lacks_links]).byte().argmax(0)
    rows = first_usable * count + torch.arange(count, device=first_usable.device)
    return Ragged.concatenate(choices).select(rows)


def _link_corners(phrases: Ragged) -> Ragged:
    """Links that make each phrase pair one block, which cannot be cut."""
    spans, offsets = phrases.filter(phrases.values[:, 3] > phrases.values[:, 2])
    corners = (spans - spans.new_tensor([0, 1, 0, 1]))[:, _CORNERS]
    return Ragged(corners.reshape(-1, 2), offsets * 4)


def _symmetrized(of_targets: Ragged, of_sources: Ragged) -> Ragged:
    """Join each target word's source position and each source word's target position."""
    keys = []
    for side, shifts in (of_targets, (0, _POSITION_BITS)), (of_sources, (_POSITION_BITS, 0)):
        cells = side.positions() << shifts[0] | side.values.long() << shifts[1]
        keys.append((side.row_ids() << 2 * _POSITION_BITS | cells)[side.values != NULL])
    union = group_keys(torch.cat(keys)).keys
    links = torch.stack([union >> _POSITION_BITS, union], 1) % (1 << _POSITION_BITS)
    counts = (union >> 2 * _POSITION_BITS).bincount(minlength=of_targets.row_count)
    votes = (torch.isin(union, own).float() for own in keys)
    return LinkPosteriors(Ragged(links.int(), offsets_of(counts)), *votes).links()
