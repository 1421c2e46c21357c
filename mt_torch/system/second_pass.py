"""The second pass: models that judge whole translations, and so reorder the search's lists.

Their weighted values add to the search's total, so a list's total is still the weighted sum of
its columns. A neural model also proposes translations of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from mt_torch.decode.search import Inputs
from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU, BatchSize
from mt_torch.kernels.threads import map_batches, map_threads
from mt_torch.nbest.features import Layout, Weights, named_weights, weight_vector
from mt_torch.nbest.lists import NBest
from mt_torch.neural.network import UNKNOWN, Network
from mt_torch.neural.prefixes import search
from mt_torch.rescore.batch import ListBatch, Vocabularies, linked_positions, tokens_per_list
from mt_torch.rescore.features import compute_features
from mt_torch.rescore.language_models import BackwardLMs, BilingualLMs
from mt_torch.rescore.model import Model, load_vocabularies, save_vocabularies
from mt_torch.rescore.neural import NeuralModel
from mt_torch.rescore.sentence_form import SentenceForm
from mt_torch.rescore.word_translation import IBM1
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.hashing import hash_rows
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text

LIST_SIZE, NEURAL_LIST_SIZE = 40, 20
PROPOSALS = 5
BILINGUAL, NEURAL, PROPOSED = "BilingualLM0", "Neural0", "Proposed0"

_SMALLEST_LEXICAL = 5e-3
_BACKWARD_CLASSES, _BACKWARD_ORDER = 40, 8
_LONGEST_SOURCE = 200  # in words. The lists of longer ones keep the search's order.
_TOKENS = BatchSize(1 << 17, 1 << 22, item_bytes=1000)
_FAMILIES = BilingualLMs, IBM1, BackwardLMs, SentenceForm
# Each feature's width, and the rescoring features that it consists of.
_FEATURES = {
    BILINGUAL: (4, ["BilingualLM"]),
    "BackwardLM0": (1, ["BackwardLM"]),
    "Lexicon0": (2, ["IBM1", "InverseIBM1"]),
    "SentenceForm0": (5, ["LengthRatio", "Question", "Length"]),
    NEURAL: (2, ["Neural"]),
    PROPOSED: (1, []),
}


class SecondPass(nn.Module):
    """Reorders the search's `size` best translations. Its weights are 0 until they are tuned."""

    def __init__(
        self, vocabularies: Vocabularies, models: Sequence[Model], size: int = LIST_SIZE
    ) -> None:
        super().__init__()
        if not isinstance(size, int) or size < 1:
            raise InputError(f"the second pass needs lists of at least one, not {size!r}")
        self.vocabularies, self.size = vocabularies, size
        self.models = nn.ModuleDict({model.name: model for model in models})
        lacking = () if self.network else (NEURAL, PROPOSED)
        self.layout: Layout = {n: width for n, (width, _) in _FEATURES.items() if n not in lacking}
        self.weights = {name: [0.0] * width for name, width in self.layout.items()}

    @staticmethod
    def fit(source: Text, target: Text, links: Ragged, schemes: int = 1) -> "SecondPass":
        """The count-based models, from pairs that stand once under each scheme, the finest last."""
        vocabularies, count = (source.vocabulary, target.vocabulary), len(source)
        first = count - count // schemes
        finest = source.slice(first, count), target.slice(first, count)
        jobs = [
            lambda: BilingualLMs.fit(
                source, target, *linked_positions(source.ids, target.ids, links), rare=schemes
            ),
            lambda: IBM1.fit(*finest, smallest=_SMALLEST_LEXICAL),
            lambda: BackwardLMs.fit(vocabularies, finest[1], [_BACKWARD_CLASSES], _BACKWARD_ORDER),
            lambda: SentenceForm.fit(*finest),
        ]
        return SecondPass(vocabularies, map_batches(lambda job: job(), jobs, source.device))

    @staticmethod
    def load(
        folder: Path, families: Sequence[type[Model]] = _FAMILIES, size: int = LIST_SIZE
    ) -> "SecondPass":
        vocabularies = load_vocabularies(folder)
        models = map_threads(lambda family: family.load(folder, vocabularies), families)
        return SecondPass(vocabularies, models, size)

    def save(self, folder: Path) -> dict[str, Any]:
        """Write its files among others. Returns what else there is to store."""
        save_vocabularies(folder, self.vocabularies)
        for model in self.parts:
            model.save(folder)
        return {"size": self.size, "models": list(self.models)}

    def copy(self) -> "SecondPass":
        """One with weights of its own, which shares the models."""
        other = SecondPass(self.vocabularies, self.parts, self.size)
        other.weights = self.weights
        return other

    def with_neural(self, model: NeuralModel) -> "SecondPass":
        """An untuned one with this model too, and with shorter lists, since it is slow."""
        return SecondPass(self.vocabularies, [*self.parts, model], NEURAL_LIST_SIZE)

    @property
    def parts(self) -> list[Model]:
        return cast(list[Model], list(self.models.values()))

    @property
    def network(self) -> Network | None:
        return next((part.network for part in self.parts if isinstance(part, NeuralModel)), None)

    @property
    def weights(self) -> Weights:
        return named_weights(self._vector, self.layout)

    @weights.setter
    def weights(self, weights: Mapping[str, Sequence[float]]) -> None:
        self._vector = weight_vector(weights, self.layout, CPU)

    def get_extra_state(self) -> Tensor:
        return self._vector

    def set_extra_state(self, state: Tensor) -> None:
        self.weights = named_weights(state, self.layout)

    def forward(self, nbest: NBest, inputs: Inputs, may_propose: bool) -> NBest:
        """The search's ranked lists, which need their links, with more columns and a new order."""
        source, is_proposed = inputs.source(), torch.zeros_like(nbest.scores)
        if (network := self.network) and source is not None and may_propose:
            nbest, is_proposed = _with_proposals(network, nbest, source, inputs)
        columns = self._score(nbest, source) if source is not None else self._score_paths(nbest)
        if network:
            columns[:, -1] = is_proposed
        totals = nbest.scores + (columns.double() * self._vector.to(nbest.device)).sum(1)
        features = torch.cat([nbest.features, columns], 1)
        widened = replace(nbest, features=features, layout=nbest.layout | self.layout)
        return widened.ranked_by(totals)

    def _score_paths(self, nbest: NBest) -> Tensor:
        """Through a user's lattice, each distinct path is a source with a list of its own."""
        paths, sentences = nbest.source_paths, nbest.sentence_ids()
        assert paths is not None
        groups = group_keys(_hashes(paths, sentences))
        regrouped = nbest.select_rows(groups.order, groups.offsets)
        return self._score(regrouped, paths.select(groups.first))[groups.order.argsort()]

    def _score(self, nbest: NBest, source: Text) -> Tensor:
        """float32 [H, columns], with the one of proposals left at 0."""
        names = [part for name in self.layout for part in _FEATURES[name][1]]
        columns = nbest.features.new_zeros(len(nbest.scores), sum(self.layout.values()))
        is_short = source.ids.lengths <= _LONGEST_SOURCE
        rows = is_short[nbest.sentence_ids()]
        if not is_short.all():
            short = is_short.nonzero().squeeze(1)
            nbest, source = nbest.select_sentences(short), source.select(short)

        def score(first: int, stop: int) -> Tensor:
            lists = nbest.slice(first, stop)
            is_as_given = torch.ones_like(lists.scores, dtype=torch.bool)
            batch = ListBatch(source.slice(first, stop), lists, self.vocabularies, is_as_given)
            return torch.cat([*compute_features(dict(self.models), names, batch).values()], 1)

        if parts := map_runs(score, tokens_per_list(nbest) + 1, _TOKENS.on(nbest.device)):
            columns[rows, : parts[0].shape[1]] = torch.cat(parts)
        return columns


def _with_proposals(
    network: Network, nbest: NBest, source: Text, inputs: Inputs
) -> tuple[NBest, Tensor]:
    """The lists with the network's own translations at their ends, and which those are: bool [H].

    The search has no scores for a proposal, so it borrows those of the search's best.
    """
    firsts, lattices = nbest.offsets[:-1], inputs.lattices
    is_open = _can_write(network, nbest.hypotheses.select(firsts)) & ~inputs.is_constrained()
    opened = (is_open & (source.ids.lengths <= _LONGEST_SOURCE)).nonzero().squeeze(1)
    text, offsets, links = search(network, source.select(opened), PROPOSALS)
    owners = opened.repeat_interleave(offsets.diff())
    proposals = nbest.select_rows(firsts[owners], offsets_of(owners.bincount(minlength=len(nbest))))
    spans = torch.stack([owners * 0, lattices.lengths[owners], owners * 0, text.ids.lengths], 1)
    one_phrase = Ragged(spans.int(), offsets_of(torch.ones_like(owners)))
    proposals = replace(
        proposals,
        hypotheses=text,
        alignment=links,
        segmentation=None if nbest.segmentation is None else one_phrase,
        bracketing=None,
        source_paths=None if nbest.source_paths is None else source.select(owners),
    )
    both, count = NBest.concatenate([nbest, proposals]), len(nbest.scores)
    sentences = torch.cat([nbest.sentence_ids(), owners])
    is_proposed = torch.arange(len(sentences), device=nbest.device) >= count
    is_kept = ~is_proposed
    is_kept[group_keys(_hashes(both.hypotheses, sentences)).first] = True
    is_kept[count:] &= text.ids.lengths > 0
    if rules := inputs.constraints.rules:
        pairs = zip(source.select(owners).lines(), text.lines(), strict=True)
        is_kept[count:] &= is_kept.new_tensor([rules.agree(*pair) for pair in pairs])
    rows = is_kept.nonzero().squeeze(1)
    rows = rows[sentences[rows].argsort(stable=True)]
    offsets = offsets_of(sentences[rows].bincount(minlength=len(nbest)))
    return both.select_rows(rows, offsets), is_proposed[rows]


def _can_write(network: Network, best: Text) -> Tensor:
    """Whether it knows each word, apart from those in another script. It would garble a name."""
    initials = {word[0] for word in network.words.words}
    unknown = best.ids.filter(network.ids_of(best).values == UNKNOWN)
    used, places = unknown.values.unique(return_inverse=True)
    words = best.vocabulary.select(used).words
    is_native = places.new_tensor([word[0] in initials or word.isascii() for word in words])
    return unknown.filter(is_native[places] > 0).lengths == 0


def _hashes(text: Text, sentences: Tensor) -> Tensor:
    return hash_rows(text.ids, torch.arange(len(text), device=text.device), sentences)
