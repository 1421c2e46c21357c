"""The base class of all features of a search."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from mt_torch.errors import InputError
from mt_torch.features.phrases import Derivations, Phrases
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.lattice.batch import Lattices
from mt_torch.tensors.vocabulary import Vocabulary

_KIND = "feature's state"


class Feature(nn.Module):
    """One or more columns of a translation's score, each with a weight that tuning finds.

    A subclass defines `score_options` if its value depends on one phrase and the input. It defines
    `initial_state` and `advance` if it also depends on the phrases before. Several threads call
    these at once, so they must not change the feature.
    """

    name: str = ""  # in weights and lists; by default the class's name and a 0
    width: int = 1
    first_weights: Sequence[float] | None = None  # before tuning; by default zeros
    initial_state: Sequence[int] = ()  # S integers, at the start of a translation

    is_fused: ClassVar[bool] = False  # whether the search's own kernels add its value up
    decoders: ClassVar[tuple[str, ...]] = ("stack", "btg")
    column_order: ClassVar[int] = 8  # Features with the same number keep their order.
    file_name: ClassVar[str] = "feature-{}.safetensors"  # numbered among those of the same name

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name or self.name or f"{type(self).__name__}0"

    def prepare(self, inputs: Lattices, target_vocabulary: Vocabulary) -> Any:
        """Work that is done once for each batch. The result comes back as `phrases.prepared`."""

    def score_options(self, phrases: Phrases) -> Tensor:
        """The value of each phrase on its span: [K] or [K, width]."""
        raise NotImplementedError

    def advance(self, states: Tensor, phrases: Phrases) -> tuple[Tensor, Tensor]:
        """Extend K translations with int64 `states` [K, S], each by its phrase.

        Returns what that adds, [K] or [K, width], and the new states [K, S]. A state must hold all
        that later values depend on, since the search merges translations with equal ones.
        """
        raise NotImplementedError

    @property
    def has_state(self) -> bool:
        return type(self).advance is not Feature.advance

    @property
    def scores_options(self) -> bool:
        return type(self).score_options is not Feature.score_options

    def values(self, derivations: Derivations) -> Tensor:
        """The unweighted value of whole translations, for lists: [H] or [H, width]."""
        return derivations.recorded[self.name].sum()

    def checked(self, values: Tensor, phrases: Phrases) -> Tensor:
        """What the feature returned for `phrases`, as float64 [K, width]."""
        values = torch.as_tensor(values, device=phrases.rows.device).double()
        values = values[:, None] if values.ndim == 1 else values
        if values.shape != (expected := (len(phrases), self.width)):
            raise InputError(f"{self.name} gave values of shape {(*values.shape,)}, not {expected}")
        if not values.isfinite().all():
            raise InputError(f"{self.name} gave a value that is not a finite number")
        return values

    def save(self, path: Path) -> None:
        """Write what the feature has learned, if anything: by default its `state_dict`."""
        if state := self.state_dict():
            plain = {k: v.float() if v.dtype == torch.bfloat16 else v for k, v in state.items()}
            save_tensors(path, _KIND, plain, {})

    def restore(self, path: Path) -> None:
        """Read what `save` wrote into a feature that the user has made anew."""
        try:
            self.load_state_dict(load_tensors(path, _KIND)[0])
        except RuntimeError as error:
            raise InputError(f"does not fit the {self.name} given: {error}", path) from error

    @classmethod
    def load(cls, name: str, path: Path | None) -> "Feature":
        """Make one of the package's own features again. `path` is its file, if it wrote one."""
        return cls(name)

    def moses_line(self) -> str | None:
        """Its line in `moses.ini`, short of any files, or None if Moses has no such feature."""
        return None

    def extra_repr(self) -> str:
        return self.name
