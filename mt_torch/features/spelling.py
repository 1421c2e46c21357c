"""For a system of characters: whether the words that it spells exist."""

from pathlib import Path

import torch
from torch import Tensor

from mt_torch.features.base import Feature
from mt_torch.features.phrases import Phrases
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.kernels.launch import Array, kernel
from mt_torch.lattice.batch import Lattices
from mt_torch.preprocess.words import SPACE
from mt_torch.tensors.hashing import ABSENT, HashIndex, find_key, hash_rows, mix
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

_KIND = "word list"
_NO_LETTERS = 1 << 40  # the hash of a word that has not begun


class UnlistedWords(Feature):
    """Counts the spelled words that a text lacks, which a model of n letters cannot tell.

    The state is the hash of the letters since the last space.
    """

    name, first_weights, initial_state = "UnlistedWords0", (-1.0,), (_NO_LETTERS,)
    decoders, file_name = ("stack",), "words-{}.safetensors"
    spellings: Tensor
    hashes: Tensor

    def __init__(self, spellings: Tensor, hashes: Tensor, name: str | None = None) -> None:
        """`spellings` are a vocabulary's, of letters. `hashes` [words] are over their ids."""
        super().__init__(name)
        self.register_buffer("spellings", spellings, persistent=False)
        self.register_buffer("hashes", hashes, persistent=False)

    @staticmethod
    def from_text(letters: Text) -> "UnlistedWords":
        """`letters` has `SPACE` around each word."""
        ids = letters.ids.values
        is_space = ids == int(letters.vocabulary.find([SPACE]))
        words = Ragged(ids[~is_space], offsets_of(is_space.cumsum(0)[~is_space].bincount()))
        rows = torch.arange(words.row_count, device=ids.device)
        hashes = hash_rows(words, rows, torch.full_like(rows, _NO_LETTERS))
        return UnlistedWords(letters.vocabulary.spellings, hashes.unique())

    def prepare(self, inputs: Lattices, target_vocabulary: Vocabulary) -> tuple:
        letters = Vocabulary(self.spellings.cpu())
        own_ids = target_vocabulary.ids_in(letters).to(self.hashes.device)
        return own_ids, int(letters.find([SPACE])), HashIndex.build(self.hashes)

    def advance(self, states: Tensor, phrases: Phrases) -> tuple[Tensor, Tensor]:
        hashes, counts = states[:, 0].clone(), torch.zeros_like(phrases.rows)
        _spell(
            len(phrases), phrases.options.text.ids, phrases.rows, *phrases.prepared, hashes, counts
        )
        return counts, hashes[:, None]

    def save(self, path: Path) -> None:
        save_tensors(path, _KIND, {"letters": self.spellings, "hashes": self.hashes}, {})

    @classmethod
    def load(cls, name: str, path: Path | None) -> "UnlistedWords":
        assert path is not None
        tensors, _ = load_tensors(path, _KIND)
        return cls(tensors["letters"], tensors["hashes"], name)


@kernel(grain=1024)
def _spell(
    lane: int,
    targets: Ragged,
    rows: Array,
    own_ids: Array,
    space: int,
    listed: HashIndex,
    hashes: Array,
    counts: Array,
) -> None:
    digest = hashes[lane]
    for position in range(targets.offsets[rows[lane]], targets.offsets[rows[lane] + 1]):
        letter = own_ids[targets.values[position]]
        if letter != space:
            digest = mix(digest, letter)
        elif digest != _NO_LETTERS:
            counts[lane] += find_key(listed, digest) == ABSENT
            digest = _NO_LETTERS
    hashes[lane] = digest
