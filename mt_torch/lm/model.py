"""The n-gram language model that users hold: loading, saving and batched scoring."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.kernels.devices import BatchSize, Device, choose_device
from mt_torch.kernels.threads import map_batches
from mt_torch.lm.arpa_reading import read_arpa
from mt_torch.lm.arpa_writing import write_arpa
from mt_torch.lm.automaton import Automaton
from mt_torch.lm.compilation import compile_automaton, decompile_automaton
from mt_torch.lm.ngrams import END, START, UNKNOWN, NGramTable
from mt_torch.lm.scoring import score_rows
from mt_torch.tensors.batching import halving_lines
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.tokens import Tokens, byte_tensor, join_lines
from mt_torch.tensors.vocabulary import Vocabulary

_KIND = "language model"
_COMPRESSED = (".gz", ".xz", ".bz2")
_LINES = BatchSize(1 << 13, 1 << 20)


class NGramModel(nn.Module):
    """A back-off model of any order. Its vocabulary always has `<s>`, `</s>` and `<unk>`."""

    rows: Tensor

    def __init__(self, vocabulary: Vocabulary, rows: Tensor, order: int) -> None:
        """`rows` is laid out as `lm.automaton` describes."""
        super().__init__()
        self.vocabulary, self.order = vocabulary, order
        self.register_buffer("rows", rows)
        markers = vocabulary.find([UNKNOWN, START, END]).tolist()
        if ABSENT in markers:
            raise InputError(f"a language model needs the words {UNKNOWN}, {START} and {END}")
        self.unknown_word, self.start_word, self.end_word = markers
        self._start_state = int(rows[1 + self.start_word, 2])

    @staticmethod
    def from_table(table: NGramTable) -> "NGramModel":
        """A model on the table's device."""
        return NGramModel(table.vocabulary, compile_automaton(table), len(table.orders))

    @staticmethod
    def load(path: StrPath, device: Device = "cpu") -> "NGramModel":
        """Read an ARPA file, compressed or not, or map a native file into memory."""
        chosen = choose_device(device)
        if not _is_native(path):
            return NGramModel.from_table(read_arpa(path)).to(chosen)
        tensors, settings = load_tensors(path, _KIND)
        model = NGramModel(Vocabulary(tensors["words"]), tensors["rows"], settings["order"])
        return model.to(chosen)

    def save(self, path: StrPath) -> None:
        """Write ARPA if the name says so (see `names_arpa`), and else the native format."""
        if names_arpa(path):
            write_arpa(self.table(), path)
        else:
            tensors = {"words": self.vocabulary.spellings, "rows": self.rows}
            save_tensors(path, _KIND, tensors, {"order": self.order})

    @property
    def device(self) -> torch.device:
        return self.rows.device

    @property
    def automaton(self) -> Automaton:
        return Automaton(self.rows, self._start_state, self.end_word)

    def table(self) -> NGramTable:
        """The model's n-grams, listed anew on each call."""
        return decompile_automaton(self.rows, self.vocabulary, self.order)

    def respelled(self, vocabulary: Vocabulary) -> "NGramModel":
        """The same model, sharing its memory, with word i spelled as word i of `vocabulary`."""
        if len(vocabulary) != len(self.vocabulary):
            raise ValueError(f"expected {len(self.vocabulary)} words, not {len(vocabulary)}")
        return NGramModel(vocabulary, self.rows, self.order)

    def encode(self, data: bytes) -> Ragged:
        """The int32 ids of UTF-8 lines, on the model's device. Other words become `<unk>`."""
        tokens = Tokens.split(byte_tensor(data).to(self.device))
        ids = self.vocabulary.index_on(self.device).find(tokens.hashes, self.unknown_word)
        return Ragged(ids, tokens.offsets)

    def score(self, lines: Iterable[str]) -> Tensor:
        """The log10 probability of each tokenized sentence, its end included: float32 [L]."""

        def score_block(data: bytes) -> Tensor:
            scores = self.score_words(self.encode(data))
            return scores.with_values(scores.values.double()).sum().float()

        def score_part(first: int) -> Tensor:
            return torch.cat(halving_lines(score_block, join_lines(rows[first : first + size])))

        rows, size = lines if isinstance(lines, Sequence) else [*lines], _LINES.on(self.device)
        return torch.cat(map_batches(score_part, range(0, len(rows) or 1, size), self.device))

    def forward(self, lines: Iterable[str]) -> Tensor:
        return self.score(lines)

    def score_words(self, ids: Ragged, sentence_markers: bool = True) -> Ragged:
        """The float32 log10 probability of each word, given as ids of this model's vocabulary.

        With markers each row starts after `<s>` and gets one more entry, for `</s>`. Without, its
        first word has no context.
        """
        ids = Ragged(ids.values.int().contiguous(), ids.offsets.contiguous()).to(self.device)
        lowest, highest = ids.values.aminmax() if len(ids.values) else (0, 0)
        if (lowest < 0) | (highest >= len(self.vocabulary)):
            raise InputError("a word id is outside the model's vocabulary; use `unknown_word`")
        return score_rows(self.automaton, ids, sentence_markers)

    def extra_repr(self) -> str:
        return f"order={self.order}, words={len(self.vocabulary)}"


def score_cells(ids: Ragged, is_chosen: Tensor) -> Tensor:
    """Where the chosen words [N] stand in `score_words(ids)`, whose rows also hold their ends."""
    words = is_chosen.nonzero().squeeze(1)
    return words + torch.searchsorted(ids.offsets[1:], words, right=True)


def names_arpa(path: StrPath) -> bool:
    """Whether a name ends in `.arpa`, `.gz`, `.xz` or `.bz2`, or is `-`."""
    return path == "-" or Path(path).suffix.lower() in (".arpa", *_COMPRESSED)


def _is_native(path: StrPath) -> bool:
    if path == "-" or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        start = file.read(16)
    if start.startswith(b"mmap lm http"):
        raise InputError("is in KenLM's binary format; give the ARPA file it was built from", path)
    return start[4:9] == b"\0\0\0\0{"  # Safetensors: the length of a JSON header, then the header.
