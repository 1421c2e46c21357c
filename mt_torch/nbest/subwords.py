"""Joins subwords back into words."""

import re

from mt_torch.nbest.lists import NBest
from mt_torch.nbest.settings import Subwords
from mt_torch.settings import require_choice
from mt_torch.tensors.text import Text

_BPE_JOINT = re.compile(rb"(?m)@@(?: |$)")
_UNDO = {
    "bpe": lambda text: _BPE_JOINT.sub(b"", text),
    "sentencepiece": lambda text: text.replace(b" ", b"").replace("▁".encode(), b" "),
    "wordpiece": lambda text: text.replace(b" ##", b""),
}


def undo_subwords(nbest: NBest, scheme: Subwords | None) -> NBest:
    """The same lists in whole words. Whatever counted subwords, as links do, is dropped."""
    if scheme is None:
        return nbest
    require_choice("subword scheme", scheme, Subwords)
    pieces = nbest.hypotheses
    text = pieces.vocabulary.spell(pieces.ids).values.numpy().tobytes()
    words = Text.from_bytes(_UNDO[scheme](text)).to(nbest.device)
    return nbest.with_words(words)
