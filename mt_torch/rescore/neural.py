"""The package's own neural translation model, as a feature of lists."""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.neural.network import UNKNOWN, Network
from mt_torch.neural.prefixes import score_lists
from mt_torch.rescore.batch import ListBatch, Vocabularies
from mt_torch.rescore.model import Model, tensors_under
from mt_torch.tensors.vocabulary import Vocabulary

_KIND = "neural model"


class NeuralModel(Model):
    """It has words of its own, so it fits models that were trained on more or fewer pairs."""

    name = "neural"

    def __init__(self, network: Network) -> None:
        super().__init__((network.pieces, network.words), {})
        self.network = network.eval().requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Scores must not depend on the mode of a user's module that holds this one."""
        return self

    def save(self, folder: Path) -> None:
        words = {"pieces": self.network.pieces.spellings, "words": self.network.words.spellings}
        settings = {"width": self.network.width}
        save_tensors(
            folder / f"{self.name}.safetensors", _KIND, self.state_dict() | words, settings
        )

    @classmethod
    def load(cls, folder: Path, vocabularies: Vocabularies | None = None) -> Self:
        tensors, settings = load_tensors(path := folder / f"{cls.name}.safetensors", _KIND)
        with torch.random.fork_rng([]), torch.device("cpu"):
            pieces, words = Vocabulary(tensors["pieces"]), Vocabulary(tensors["words"])
            network = Network(pieces, words, settings["width"])
        try:
            network.load_state_dict(tensors_under("network", tensors))
        except RuntimeError as error:
            raise InputError(f"is damaged: {error}", path) from error
        return cls(network)

    def forward(self, batch: ListBatch) -> Tensor:
        """The log probability, and the number of words that it scored as unknown: [H, 2]."""
        ids = self.network.ids_of(batch.nbest.hypotheses)
        scores = score_lists(self.network, batch.source, ids, batch.nbest.offsets)
        return torch.stack([scores, ids.with_values((ids.values == UNKNOWN).double()).sum()], 1)
