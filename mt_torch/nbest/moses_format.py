"""Writes Moses' n-best format, and says how its fields are spelled.

0 ||| the house  ||| LM0= -9.1 WordPenalty0= -2 ||| -3.2 ||| 0-1=0-1 ||| 0-0 1-1
"""

import re
from collections.abc import Callable

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU
from mt_torch.nbest.features import UNKNOWN_WORD_PENALTY, Layout, column_slices
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.tokens import byte_tensor
from mt_torch.tensors.vocabulary import Vocabulary

SEPARATOR = b"|||"

# Only words with three bars in a row are escaped. So are words that look like their escapes.
_NEEDS_ESCAPE = re.compile(rb"(?m)^.*(?:\||&(?:amp;)*#124;){3}.*$")


def format_nbest(nbest: NBest, first_sentence: int = 0) -> bytes:
    """One line per hypothesis. As in Moses, the unknown-word penalty shows only in the total."""
    nbest = nbest.to(CPU)
    fields = [
        (nbest.sentence_ids() + first_sentence).tolist(),
        _lines(_escape_words(nbest.hypotheses.vocabulary).spell(nbest.hypotheses.ids)),
        format_features(nbest.features, nbest.layout),
        (nbest.scores + 0.0).tolist(),
    ]
    template = b"%d ||| %b  ||| %b ||| %g"
    for rows, spell in (
        (nbest.segmentation, _spell_spans),
        (nbest.alignment, _spell_link),
        (nbest.bracketing, _spell_merge),
    ):
        if rows is not None:
            fields.append(_format_tuples(rows, spell))
            template += b" ||| %b"
    if (paths := nbest.source_paths) is not None:
        fields.append(_lines(_escape_words(paths.vocabulary).spell(paths.ids)))
        template += b" ||| %b"
    return b"".join(map((template + b"\n").__mod__, zip(*fields, strict=True)))


def format_features(features: Tensor, layout: Layout) -> list[bytes]:
    """The feature field of each row of `features` [H, F]."""
    labels: list[str] = []
    columns: list[int] = []
    for name, span in column_slices(layout).items():
        if name != UNKNOWN_WORD_PENALTY:
            labels.append(name.replace("%", "%%") + "=" + " %g" * layout[name])
            columns.extend(range(span.start, span.stop))
    template = (" ".join(labels) + "\n").encode()
    values = (features.cpu()[:, columns] + 0.0).flatten().tolist()  # Adding 0 turns -0 into 0.
    return (template * len(features) % tuple(values)).split(b"\n")[:-1]


def unescape_words(vocabulary: Vocabulary) -> Vocabulary:
    """Undo the escaping that keeps a word such as `|||` from ending its field."""
    return _respell(vocabulary, lambda word: word.replace(b"&#124;", b"|").replace(b"&amp;", b"&"))


def _escape_words(vocabulary: Vocabulary) -> Vocabulary:
    return _respell(vocabulary, lambda word: word.replace(b"&", b"&amp;").replace(b"|", b"&#124;"))


def _respell(vocabulary: Vocabulary, change: Callable[[bytes], bytes]) -> Vocabulary:
    words = vocabulary.spellings.numpy().tobytes()
    if SEPARATOR not in words and b"#124;" not in words:
        return vocabulary
    return Vocabulary(byte_tensor(_NEEDS_ESCAPE.sub(lambda match: change(match[0]), words)))


def _format_tuples(rows: Ragged, spell: Callable[..., str]) -> list[bytes]:
    """Spell each distinct tuple of positions once, as a word, and then write rows of such words."""
    if len(rows.values) == 0:
        return [b""] * rows.row_count
    ids = torch.zeros(len(rows.values), dtype=torch.int64, device=CPU)
    for column in rows.values.unbind(1):
        groups = group_keys(ids * (int(column.max()) + 1) + column)
        ids = groups.inverse()
    words = [spell(*positions) for positions in rows.values[groups.first].tolist()]
    return _lines(Vocabulary.from_words(words).spell(rows.with_values(ids)))


def _spell_link(source: int, target: int) -> str:
    return f"{source}-{target}"


def _spell_merge(start: int, stop: int, is_inverted: int) -> str:
    return f"<{start}-{stop - 1}>" if is_inverted else f"[{start}-{stop - 1}]"


def _spell_spans(source_start: int, source_stop: int, target_start: int, target_stop: int) -> str:
    """Spans are inclusive in the file, so an empty one ends before it starts."""
    spans = (source_start, source_stop - 1), (target_start, target_stop - 1)
    return "=".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)


def _lines(spelled: Ragged) -> list[bytes]:
    return spelled.values.numpy().tobytes().split(b"\n")[:-1]
