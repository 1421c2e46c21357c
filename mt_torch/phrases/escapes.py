"""Respells the few words that Moses cannot read, and undoes it. Ids never change.

To Moses, `|` separates factors and `[x]` is a non-terminal; to KenLM, a carriage return is a space.
`&` is escaped only where it would begin one of the escapes, so that `unescape` is an exact inverse.
"""

import re

from mt_torch.errors import InputError
from mt_torch.tensors.tokens import byte_tensor
from mt_torch.tensors.vocabulary import Vocabulary

_ESCAPES = {b"&": b"&amp;", b"|": b"&#124;", b"[": b"&#91;", b"]": b"&#93;", b"\r": b"&#13;"}
_CHARACTERS = {spelling: character for character, spelling in _ESCAPES.items()}
_ESCAPED = re.compile(b"|".join(_CHARACTERS))
_RESERVED = re.compile(rb"[|\r]")
_NON_TERMINAL = re.compile(rb"^\[(.*)\]$", re.MULTILINE)


def needs_escapes(vocabulary: Vocabulary) -> bool:
    """Whether Moses would misread some word as it is spelled."""
    spellings = _spellings(vocabulary)
    return bool(_RESERVED.search(spellings) or _NON_TERMINAL.search(spellings))


def escape(vocabulary: Vocabulary) -> Vocabulary:
    spellings = _ESCAPED.sub(lambda match: _ESCAPES[b"&"] + match[0][1:], _spellings(vocabulary))
    spellings = _RESERVED.sub(lambda match: _ESCAPES[match[0]], spellings)
    spellings = _NON_TERMINAL.sub(_ESCAPES[b"["] + rb"\1" + _ESCAPES[b"]"], spellings)
    return Vocabulary(byte_tensor(spellings))


def unescape(vocabulary: Vocabulary) -> Vocabulary:
    """The inverse of `escape`. It refuses to give two words one spelling."""
    spellings = _ESCAPED.sub(lambda match: _CHARACTERS[match[0]], _spellings(vocabulary))
    plain = Vocabulary(byte_tensor(spellings))
    escaped_as: dict[str, str] = {}
    for word, escaped in zip(plain.words, vocabulary.words, strict=True):
        if escaped_as.setdefault(word, escaped) != escaped:
            raise InputError(
                f"both '{escaped_as[word]}' and '{escaped}' stand for '{word}', "
                "so these files are not escaped consistently"
            )
    return plain


def _spellings(vocabulary: Vocabulary) -> bytes:
    return vocabulary.spellings.numpy().tobytes()
