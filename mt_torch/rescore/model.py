"""What the families of features share: the corpus they learn from, and how they are stored."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, cast

from torch import Tensor, nn

from mt_torch.align.aligner import Aligner
from mt_torch.align.symmetrize import LinkPosteriors
from mt_torch.align.table import pair_keys
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.lm.model import NGramModel
from mt_torch.rescore.batch import Vocabularies
from mt_torch.tensors.hashing import HashIndex
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

_WORDS_FILE, _WORDS_KIND = "words.safetensors", "pair of vocabularies"


class TrainingPairs(NamedTuple):
    """Training pairs, none with an empty side."""

    source: Text
    target: Text
    aligner: Aligner
    posteriors: LinkPosteriors


class Model(nn.Module):
    """A family's file holds its `state_dict`, so the names of its buffers are part of the format.

    Its n-gram models have files of their own. A table by word has one more row, for unknown words,
    whose id is -1.
    """

    name: ClassVar[str]

    def __init__(
        self,
        vocabularies: Vocabularies,
        tensors: Mapping[str, Tensor],
        language_models: Sequence[NGramModel] = (),
    ) -> None:
        super().__init__()
        self.language_models = cast(list[NGramModel], nn.ModuleList(language_models))
        for name, tensor in tensors.items():
            if "." not in name:
                self.register_buffer(name, tensor)
        self.build_modules(vocabularies, tensors)

    def build_modules(self, vocabularies: Vocabularies, tensors: Mapping[str, Tensor]) -> None:
        """Make the indexes, and the modules of the tensors with a dot in their name."""

    def save(self, folder: Path) -> None:
        tensors = {
            name: tensor
            for name, tensor in self.state_dict().items()
            if not name.startswith("language_models.")
        }
        settings = {"language_models": len(self.language_models)}
        save_tensors(folder / f"{self.name}.safetensors", f"{self.name} model", tensors, settings)
        for number, model in enumerate(self.language_models):
            model.save(folder / f"{self.name}-{number}.safetensors")

    @classmethod
    def load(cls, folder: Path, vocabularies: Vocabularies) -> Self:
        tensors, settings = load_tensors(folder / f"{cls.name}.safetensors", f"{cls.name} model")
        numbers = range(settings["language_models"])
        models = [NGramModel.load(folder / f"{cls.name}-{n}.safetensors", "cpu") for n in numbers]
        return cls(vocabularies, tensors, models)


class PairModel(Model):
    """A model with a table by pairs of ids. That has one more row too, for all other pairs."""

    pair_words: Tensor  # [2, P] int32
    slots: Tensor

    def build_modules(self, vocabularies: Vocabularies, tensors: Mapping[str, Tensor]) -> None:
        slots, self.mask = HashIndex.build(pair_keys(*self.pair_words))
        self.register_buffer("slots", slots, persistent=False)

    def rows_of(self, first: Tensor, second: Tensor) -> Tensor:
        index = HashIndex(self.slots, self.mask)
        return index.find(pair_keys(first, second), self.pair_words.shape[1])


def save_vocabularies(folder: Path, vocabularies: Vocabularies) -> None:
    words = {"source": vocabularies[0].spellings, "target": vocabularies[1].spellings}
    save_tensors(folder / _WORDS_FILE, _WORDS_KIND, words, {})


def load_vocabularies(folder: Path) -> Vocabularies:
    words, _ = load_tensors(folder / _WORDS_FILE, _WORDS_KIND)
    return Vocabulary(words["source"]), Vocabulary(words["target"])


def tensors_under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The part of a `state_dict` that belongs to one module."""
    start = f"{prefix}."
    return {name[len(start) :]: value for name, value in tensors.items() if name.startswith(start)}
