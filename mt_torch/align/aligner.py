"""The word aligner: train it, keep it, and align any text with it."""

from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mt_torch.align.grids import ONE_COUNT, Grid, Grids
from mt_torch.align.lexicon import StemLexicon
from mt_torch.align.links import write_links
from mt_torch.align.settings import (
    DEFAULT_HEURISTIC,
    LOWEST_THRESHOLD,
    AlignerSettings,
    LinkSettings,
)
from mt_torch.align.symmetrize import LinkPosteriors
from mt_torch.align.table import pair_keys
from mt_torch.align.training import Parameters, train
from mt_torch.corpus.arguments import TextLike
from mt_torch.corpus.tokenized import as_parallel_text, read_parallel_text
from mt_torch.errors import StrPath
from mt_torch.jobs.parts import ONE_PROCESS, Job, Tensors, open_job
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.storage import load_tensors, refuse_replacing, save_tensors
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.tensors.hashing import ABSENT, HashIndex
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

_KIND = "word aligner"
_SMALLEST_COUNT = ONE_COUNT // 1000  # Word pairs that are linked less often are forgotten.
_DEFAULTS = AlignerSettings()


class Aligner(nn.Module):
    """A word aligner: two HMMs, one for each direction, that were trained to agree."""

    # V words in a language, and K pairs of words that were linked in training
    source_counts: Tensor  # [V] int64: how often each word occurred
    target_counts: Tensor
    pair_words: Tensor  # [2, K] int32: source words, target words
    pair_counts: Tensor  # [1, K] int64 expected links in fixed point, or [2, K] without agreement
    jumps: Tensor  # [2, 2R + 1] float32

    def __init__(
        self,
        vocabularies: tuple[Vocabulary, Vocabulary],
        buffers: dict[str, Tensor],
        settings: AlignerSettings,
    ) -> None:
        super().__init__()
        self.vocabularies, self.settings = vocabularies, settings
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    @staticmethod
    def fit(
        source: Text | TextLike,
        target: Text | TextLike,
        *,
        device: Device = "auto",
        **settings: Any,
    ) -> "Aligner":
        """Train on tokenized sentence pairs. `settings` are `AlignerSettings`."""
        checked = AlignerSettings.of(**settings)
        return _fit(*as_parallel_text(source, target, choose_device(device)), checked, ONE_PROCESS)[
            0
        ]

    @staticmethod
    def fit_with_posteriors(
        source: Text, target: Text, settings: AlignerSettings = _DEFAULTS, job: Job = ONE_PROCESS
    ) -> tuple["Aligner", LinkPosteriors]:
        """`fit` on the texts' device, and their `posteriors` without laying them out again."""
        aligner, grids, lexicon, counts = _fit(source, target, settings, job)
        parameters = Parameters(lexicon.weights(counts), aligner.jumps)
        del lexicon, counts
        return aligner, _posteriors(grids, parameters)

    def align(
        self,
        source: Text | TextLike,
        target: Text | TextLike,
        heuristic: str = DEFAULT_HEURISTIC,
        threshold: float = LinkSettings.threshold,
    ) -> Ragged:
        """The links of each pair. One with an empty side or over the length limit has none."""
        return self.posteriors(source, target).links(heuristic, threshold)

    def posteriors(
        self, source: Text | TextLike, target: Text | TextLike, job: Job = ONE_PROCESS
    ) -> LinkPosteriors:
        """Score the links of any tokenized sentence pairs, for any heuristic."""
        source, target = as_parallel_text(source, target, self.jumps.device)
        source, source_counts = _with_new_words(source, self.vocabularies[0], self.source_counts)
        target, target_counts = _with_new_words(target, self.vocabularies[1], self.target_counts)
        grids = Grids.build(source, target, self.settings.max_length, job)
        pair_words, counts = self._counts_after(grids.pair_words)
        word_counts = (source_counts, target_counts)
        lexicon = StemLexicon(
            grids.vocabularies, word_counts, pair_words, self.settings.stem_length
        )
        parameters = Parameters(lexicon.weights(list(counts)), self.jumps)
        parameters.weights[grids.pair_count] = 0  # The grids' padding.
        return _posteriors(grids, parameters)

    def save(self, path: StrPath, overwrite: bool = True) -> None:
        """Write one file."""
        source, target = self.vocabularies
        spellings = {"source_words": source.spellings, "target_words": target.spellings}
        save_tensors(path, _KIND, self.state_dict() | spellings, asdict(self.settings), overwrite)

    @staticmethod
    def load(path: StrPath, device: Device = "auto") -> "Aligner":
        """Read what `save` or `mt-torch align --save-model` wrote."""
        tensors, settings = load_tensors(path, _KIND)
        source, target = (Vocabulary(tensors.pop(key)) for key in ("source_words", "target_words"))
        aligner = Aligner((source, target), tensors, AlignerSettings(**settings))
        return aligner.to(choose_device(device))

    def _counts_after(self, text_pairs: Tensor) -> tuple[Tensor, Tensor]:
        """A text's word pairs, then the model's other pairs; and the counts of them all."""
        pair_words, pair_counts = self.pair_words, self.pair_counts
        known = HashIndex.build(pair_keys(*pair_words)).find(pair_keys(*text_pairs))
        in_text = (known != ABSENT).nonzero().squeeze(1)
        is_other = torch.ones_like(pair_words[0], dtype=torch.bool)
        is_other[known[in_text]] = False
        counts = pair_counts.new_zeros((len(pair_counts), len(known)))
        counts[:, in_text] = pair_counts[:, known[in_text]]
        return (
            torch.cat([text_pairs, pair_words[:, is_other]], 1),
            torch.cat([counts, pair_counts[:, is_other]], 1),
        )


def _fit(
    source: Text, target: Text, settings: AlignerSettings, job: Job
) -> tuple[Aligner, Grids, StemLexicon, list[Tensor]]:
    grids = Grids.build(source, target, settings.max_length, job)
    grids.require_pairs()
    word_counts = grids.word_counts()
    lexicon = StemLexicon(grids.vocabularies, word_counts, grids.pair_words, settings.stem_length)
    counts, jumps = train(grids, lexicon, settings)
    is_kept = (counts[0] >= _SMALLEST_COUNT) | (counts[-1] >= _SMALLEST_COUNT)
    kept = is_kept.nonzero().squeeze(1)
    buffers = {
        "source_counts": word_counts[0],
        "target_counts": word_counts[1],
        "pair_words": grids.pair_words[:, kept],
        "pair_counts": torch.stack([table[kept] for table in counts]),
        "jumps": jumps,
    }
    aligner = Aligner(grids.vocabularies, buffers, settings)
    return aligner, grids, lexicon, [table.where(is_kept, 0) for table in counts]


def _with_new_words(text: Text, known: Vocabulary, counts: Tensor) -> tuple[Text, Tensor]:
    """The text with its new words numbered after the known ones, and all words' counts."""
    vocabulary, _ = Vocabulary.union([known, text.vocabulary])
    counts = nn.functional.pad(counts, (0, len(vocabulary) - len(known)))
    return Text(vocabulary, text.ids_in(vocabulary)), counts


def _posteriors(grids: Grids, parameters: Parameters) -> LinkPosteriors:
    def find(part: tuple[int, int]) -> Tensors:
        found = grids.map(partial(_likely_links, parameters), slice(*part))
        return {name: torch.cat([each.pop(name) for each in found]) for name in list(found[0])}

    task = grids.task.given(*parameters)
    parts = list(task.map("word links", find, grids.parts))
    task.dismiss_others()
    starts, lengths = torch.zeros((2, grids.sentence_count), dtype=torch.int64, device=grids.device)
    if not parts:
        nothing = parameters.weights[:0]
        return LinkPosteriors(Ragged(nothing.int(), offsets_of(lengths)), *nothing.T)

    def joined(name: str) -> Tensor:
        return task.concatenate([part.pop(name) for part in parts]).to(grids.device)

    sentences = torch.cat([grid.sentences for grid in grids.batches])
    lengths[sentences] = joined("lengths")
    starts[sentences] = offsets_of(lengths[sentences])[:-1]
    links, forward, reverse = (
        Ragged.from_slices(joined(name), starts, lengths)
        for name in ("links", "forward", "reverse")
    )
    return LinkPosteriors(links, forward.values, reverse.values)


def _likely_links(parameters: Parameters, grid: Grid) -> Tensors:
    """The links [N, 2] by sentence, how many each sentence has [B], and both posteriors [N]."""
    forward, reverse, _ = parameters.expect(grid)
    places = (torch.maximum(reverse, forward) > LOWEST_THRESHOLD).nonzero()
    places = places.index_select(0, sort_keys(places[:, 2].contiguous())[1])
    cells = places.unbind(1)
    return {
        "links": places[:, :2].int(),
        "lengths": torch.bincount(cells[2], minlength=len(grid.sentences)),
        "forward": forward[cells],
        "reverse": reverse[cells],
    }


def align_files(
    source_path: StrPath,
    target_path: StrPath,
    output: StrPath,
    model: AlignerSettings | StrPath,
    links: LinkSettings,
    save_model: StrPath | None = None,
    device: Device = "auto",
    resources: Resources = ALL_MEMORY,
) -> None:
    """Write the links. `model` is a saved aligner, or the settings to train one on these files."""
    device = choose_device(device)
    saved = None if isinstance(model, AlignerSettings) else model
    refuse_clashes([source_path, target_path, saved], [output, save_model])
    if save_model is not None:
        refuse_replacing(save_model, _KIND)
    with open_job(output, resources) as job:
        source, target = (text.to(device) for text in read_parallel_text(source_path, target_path))
        if isinstance(model, AlignerSettings):
            aligner, posteriors = Aligner.fit_with_posteriors(source, target, model, job)
        else:
            aligner = Aligner.load(model, device)
            posteriors = aligner.posteriors(source, target, job)
        if save_model is not None:
            aligner.save(save_model)
        write_links(output, posteriors.links(links.heuristic, links.threshold))
