"""Decodes one batch of lattices: options, then the search, then words or n-best lists."""

from dataclasses import dataclass, replace

from mt_torch.decode.btg.search import BtgSearch
from mt_torch.decode.derivations import align_words, segment, spell_out, to_nbest
from mt_torch.decode.inputs import Inputs
from mt_torch.decode.model import ORDER_FEATURES, LogLinearModel
from mt_torch.decode.options import build_options
from mt_torch.decode.settings import SearchSettings
from mt_torch.decode.source_paths import trace_paths
from mt_torch.decode.stack.search import StackSearch
from mt_torch.errors import InputError
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.text import Text

MAX_LIST_SIZE = 1_000_000


@dataclass(frozen=True)
class ListSettings:
    """What an n-best list holds."""

    size: int
    distinct: bool = True  # only the best derivation of each string
    segmentation: bool = False
    alignment: bool = False
    bracketing: bool = False
    source_paths: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_LIST_SIZE:
            raise InputError(f"a list holds 1 to {MAX_LIST_SIZE:,} translations, not {self.size}")


def decode_best(model: LogLinearModel, inputs: Inputs, settings: SearchSettings) -> Text:
    search = _prepare_search(model, inputs, settings)
    return spell_out(search.options, search.run(1, False))


def decode_nbest(
    model: LogLinearModel, inputs: Inputs, settings: SearchSettings, lists: ListSettings
) -> NBest:
    if lists.bracketing and settings.decoder != "btg":
        raise InputError("only a system with the BTG decoder has bracketings to list")
    search = _prepare_search(model, inputs, settings)
    options, translations = search.options, search.run(lists.size, lists.distinct)
    nbest = to_nbest(model, options, translations, search.order_features(translations))
    if lists.bracketing:
        nbest = replace(nbest, bracketing=translations.details[0])
    paths = None
    if lists.source_paths or (lists.alignment and not inputs.lattices.is_text):
        paths = trace_paths(options, translations)
        nbest = replace(nbest, source_paths=paths.words if lists.source_paths else None)
    if not (lists.segmentation or lists.alignment):
        return nbest
    spans = segment(inputs.lattices, options, translations)
    corners = spans.values[:, ::2].clone()
    if paths is not None:  # Spans count a lattice's nodes, but links count the path's words.
        corners[:, 0] = paths.positions
    return replace(
        nbest,
        segmentation=spans if lists.segmentation else None,
        alignment=align_words(options, translations, corners) if lists.alignment else None,
    )


def _prepare_search(
    model: LogLinearModel, inputs: Inputs, settings: SearchSettings
) -> StackSearch | BtgSearch:
    for decoder, features in ORDER_FEATURES.items():
        if decoder != settings.decoder and (foreign := features.keys() & model.layout):
            raise InputError(f"{min(foreign)} is a feature of the {decoder} decoder only")
    if settings.decoder == "stack":
        return StackSearch(model, inputs, build_options(model, inputs.lattices, settings), settings)
    longest = min(settings.max_phrase_length, settings.swap_window)
    options = build_options(model, inputs.lattices, replace(settings, max_phrase_length=longest))
    return BtgSearch(model, inputs, options, settings)
