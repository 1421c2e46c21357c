"""A phrase table as flat tensors: a trie over source phrases, and their translations."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mt_torch.align.aligner import Aligner
from mt_torch.align.links import are_link_lines, read_links
from mt_torch.corpus.arguments import TextLike
from mt_torch.corpus.tokenized import as_parallel_text
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import load_tensors, save_tensors, stored_kind
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.phrases.moses_reader import read_moses_pairs
from mt_torch.phrases.pairs import BUFFERS, PhrasePairs
from mt_torch.phrases.scores import score_pairs
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.phrases.statistics import count_phrase_pairs
from mt_torch.phrases.trie import TRIE_ROOT, WORD_BITS
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

NATIVE_TABLE = "phrase-table.safetensors"
MOSES_TABLES = "phrase-table.gz", "reordering-table.gz"
_KIND = "phrase table"

Alignment = Ragged | StrPath


class PhraseTable(nn.Module):
    """Source phrases with their translations, scores, word links and reordering scores.

    Pairs are grouped by the trie node of their source phrase. Nodes are numbered breadth first,
    and among siblings by word. The key of node n + 1, `parent << WORD_BITS | word`, is
    `trie_keys[n]`, so the keys ascend.
    """

    trie_keys: Tensor  # [nodes - 1] int64
    pair_offsets: Tensor  # [nodes + 1] int64: the first pair of each node

    def __init__(
        self,
        source_vocabulary: Vocabulary,
        target_vocabulary: Vocabulary,
        trie_keys: Tensor,
        pair_offsets: Tensor,
        pairs: PhrasePairs,
    ) -> None:
        super().__init__()
        self.source_vocabulary = source_vocabulary
        self.target_vocabulary = target_vocabulary
        self.register_buffer("trie_keys", trie_keys)
        self.register_buffer("pair_offsets", pair_offsets)
        for name, tensor in pairs.buffers().items():
            self.register_buffer(name, tensor)

    def __len__(self) -> int:
        return len(self.pairs.stored_scores)

    @property
    def device(self) -> torch.device:
        return self.trie_keys.device

    @property
    def pairs(self) -> PhrasePairs:
        return PhrasePairs.from_buffers({name: getattr(self, name) for name in BUFFERS})

    @property
    def scores(self) -> Tensor:
        """Float32 natural logs [P, K]. A quantized table computes them anew each time."""
        return self.pairs.scores_of(slice(None))

    @property
    def reordering(self) -> Tensor:
        """Likewise the reordering scores [P, 6], or [P, 0] without that model."""
        return self.pairs.reordering_of(slice(None))

    def follow(self, nodes: Tensor, words: Tensor) -> Tensor:
        """Follow words [K] (-1 if unknown) from trie nodes [K]: int64 nodes, or -1 for none."""
        if len(self.trie_keys) == 0:
            return torch.full_like(nodes, -1)
        keys = nodes << WORD_BITS | words.long()
        places = torch.searchsorted(self.trie_keys, keys).clamp_(max=len(self.trie_keys) - 1)
        return torch.where(self.trie_keys[places] == keys, places + 1, -1)

    def translation_counts(self, words: Tensor) -> Tensor:
        """How many translations each source word [K] (-1 if unknown) has on its own: int64 [K]."""
        nodes = self.follow(torch.full_like(words, TRIE_ROOT, dtype=torch.int64), words)
        return (self.pair_offsets[nodes + 1] - self.pair_offsets[nodes]) * (nodes >= 0)

    def respelled(self, respell: Callable[[Vocabulary], Vocabulary]) -> "PhraseTable":
        """The same table, sharing its memory, with both vocabularies spelled anew."""
        source, target = respell(self.source_vocabulary), respell(self.target_vocabulary)
        return PhraseTable(source, target, self.trie_keys, self.pair_offsets, self.pairs)

    @staticmethod
    def fit(
        source: Text | TextLike,
        target: Text | TextLike,
        alignments: Alignment | Sequence[Alignment] | None = None,
        *,
        device: Device = "auto",
        **settings: Any,
    ) -> "PhraseTable":
        """Extract and score the phrase pairs of tokenized text, under any `PhraseSettings`.

        An alignment is a file or list of `0-0 1-2` lines, or what `Aligner.align` returns. Without
        one, the text is aligned first.
        """
        chosen, device = PhraseSettings.of(**settings), choose_device(device)
        texts = as_parallel_text(source, target, device)
        if alignments is None:
            alignments = Aligner.fit_with_posteriors(*texts)[1].links()
        is_one = isinstance(alignments, Ragged | str | PathLike) or are_link_lines(alignments)
        given: Any = [alignments] if is_one else alignments
        links = [each if isinstance(each, Ragged) else read_links(each, *texts) for each in given]
        statistics = count_phrase_pairs(*texts, links, chosen.max_length)
        pairs, _ = score_pairs(statistics, chosen)
        return PhraseTable(statistics.source_vocabulary, statistics.target_vocabulary, *pairs)

    def save(self, path: StrPath, overwrite: bool = True) -> None:
        """Write one safetensors file. `write_moses_table` writes Moses' text."""
        vocabularies = {
            "source_vocabulary": self.source_vocabulary.spellings,
            "target_vocabulary": self.target_vocabulary.spellings,
        }
        save_tensors(path, _KIND, self.state_dict() | vocabularies, {}, overwrite)

    @staticmethod
    def load(path: StrPath, device: Device = "auto", only_for: Text | None = None) -> "PhraseTable":
        """Read what `save` wrote, a folder that `extract` made, or Moses' text.

        With `only_for`, pairs that cannot serve that text may be left out.
        """
        device, reordering = choose_device(device), None
        if Path(path).is_dir():
            path, reordering = _files_in(Path(path))
        if Path(path).suffix != ".safetensors" and not stored_kind(path):
            return PhraseTable(*read_moses_pairs(path, reordering, None, only_for)).to(device)
        stored, _ = load_tensors(path, _KIND)
        source, target = (Vocabulary(stored[f"{side}_vocabulary"]) for side in ("source", "target"))
        index = stored["trie_keys"], stored["pair_offsets"]
        read = _pairs_of_version_1 if "target_offsets" in stored else PhrasePairs.from_buffers
        return PhraseTable(source, target, *index, read(stored)).to(device)


def _pairs_of_version_1(stored: Mapping[str, Tensor]) -> PhrasePairs:
    targets = Ragged(stored["target_words"], stored["target_offsets"])
    links = Ragged(stored["link_points"], stored["link_offsets"])
    return PhrasePairs.of(targets, stored["scores"], stored["reordering"], links)


def _files_in(folder: Path) -> tuple[Path, Path | None]:
    """The table, and Moses' reordering table if it goes with one."""
    native, phrases, reordering = (folder / name for name in (NATIVE_TABLE, *MOSES_TABLES))
    if native.exists():
        return native, None
    if not phrases.exists():
        raise InputError(f"has neither {native.name} nor {phrases.name}; see `extract`", folder)
    return phrases, reordering if reordering.exists() else None
