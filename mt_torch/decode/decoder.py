"""Decodes one batch of lattices: options, then the search, then words or n-best lists."""

from dataclasses import dataclass, replace

from mt_torch.core.errors import InputError
from mt_torch.core.text import Text
from mt_torch.decode.derivations import align_words, segment, spell_out, to_nbest
from mt_torch.decode.model import LogLinearModel
from mt_torch.decode.options import build_options
from mt_torch.decode.settings import SearchSettings
from mt_torch.decode.stack.search import StackSearch
from mt_torch.lattice.batch import Lattices
from mt_torch.nbest.lists import NBest

MAX_LIST_SIZE = 1_000_000


@dataclass(frozen=True)
class ListSettings:
    """What an n-best list holds."""

    size: int
    distinct: bool = True  # only the best derivation of each string
    segmentation: bool = False
    alignment: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_LIST_SIZE:
            raise InputError(f"a list holds 1 to {MAX_LIST_SIZE:,} translations, not {self.size}")


def decode_best(model: LogLinearModel, lattices: Lattices, settings: SearchSettings) -> Text:
    options = build_options(model, lattices, settings)
    return spell_out(options, StackSearch(model, lattices, options, settings).run(1, False))


def decode_nbest(
    model: LogLinearModel, lattices: Lattices, settings: SearchSettings, lists: ListSettings
) -> NBest:
    options = build_options(model, lattices, settings)
    search = StackSearch(model, lattices, options, settings)
    translations = search.run(lists.size, lists.distinct)
    nbest = to_nbest(model, options, translations, search.order_features(translations))
    if not (lists.segmentation or lists.alignment):
        return nbest
    spans = segment(lattices, options, translations)
    return replace(
        nbest,
        segmentation=spans if lists.segmentation else None,
        alignment=align_words(options, translations, spans) if lists.alignment else None,
    )
