"""What a phrase table or a language model is made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mt_torch.select.settings import Method

TALKS = 0  # the number of the in-domain corpus. The pool's corpora follow.


@dataclass(frozen=True)
class Part:
    """The pairs of some corpora. With a `method`, those of the pool shrink to its closest share."""

    name: str = field(compare=False)
    corpora: tuple[int, ...]
    method: Method | None = None
    share: float = 1.0

    @property
    def is_in_domain(self) -> bool:
        return self.corpora == (TALKS,)

    def select(self, name: str, method: Method, share: float) -> "Part":
        return Part(name, self.corpora, method, share)


@dataclass(frozen=True)
class Interpolation:
    """One model per part, mixed linearly with the weights that EM finds for their LMs."""

    parts: Sequence[Part]


@dataclass(frozen=True)
class Fragments:
    """The stretches of a part's pairs that the in-domain table takes for translations (FBK 2.4)."""

    part: Part


@dataclass(frozen=True)
class Combination:
    """Tables work in "either" mode, and LMs log-linearly. Each has weights of its own."""

    tables: Sequence[Part | Interpolation | Fragments]
    language_models: Sequence[Part | Interpolation]
