"""Writes Moses' n-best format, and says how its fields are spelled.

0 ||| the house  ||| LM0= -9.1 WordPenalty0= -2 ||| -3.2 ||| 0-1=0-1 ||| 0-0 1-1
"""

import re
from collections.abc import Callable

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU
from mt_torch.nbest.features import (
    UNKNOWN_WORD_PENALTY,
    Layout,
    column_slices,
    require_feature_name,
)
from mt_torch.nbest.fields import ListFields
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.tokens import join_lines
from mt_torch.tensors.vocabulary import Vocabulary

SEPARATOR = b"|||"

# Only words with three bars in a row are escaped. So are words that look like their escapes.
_NEEDS_ESCAPE = re.compile(rb"(?<![^ \t\n])[^ \t\n]*(?:\||&(?:amp;)*#124;){3}[^ \t\n]*")


def format_nbest(nbest: ListFields, first_sentence: int = 0) -> bytes:
    """One line per hypothesis. As in Moses, the unknown-word penalty shows only in the total."""
    fields = [
        (nbest.sentence_ids() + first_sentence).tolist(),
        _hypothesis_fields(nbest),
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
            fields.append(_format_tuples(rows.to(CPU), spell))
            template += b" ||| %b"
    if (paths := nbest.source_paths) is not None:
        fields.append(_escape(paths.vocabulary.spell(paths.ids).values.numpy().tobytes()))
        template += b" ||| %b"
    return b"".join(map((template + b"\n").__mod__, zip(*fields, strict=True)))


def format_features(features: Tensor, layout: Layout) -> list[bytes]:
    """The feature field of each row of `features` [H, F]."""
    labels: list[str] = []
    columns: list[int] = []
    for name, span in column_slices(layout).items():
        require_feature_name(name)
        if name != UNKNOWN_WORD_PENALTY:
            labels.append(name.replace("%", "%%") + "=" + " %g" * layout[name])
            columns.extend(range(span.start, span.stop))
    template = (" ".join(labels) + "\n").encode()
    values = (features.cpu()[:, columns] + 0.0).flatten().tolist()  # Adding 0 turns -0 into 0.
    return (template * len(features) % tuple(values)).split(b"\n")[:-1]


def unescape(text: bytes) -> bytes:
    """Undo the escaping that keeps a word such as `|||` from ending its field."""
    if b"#" not in text or b"#124;" not in text:
        return text
    return _NEEDS_ESCAPE.sub(lambda m: m[0].replace(b"&#124;", b"|").replace(b"&amp;", b"&"), text)


def _escape(text: bytes) -> list[bytes]:
    if (b"|" in text and SEPARATOR in text) or (b"#" in text and b"#124;" in text):
        text = _NEEDS_ESCAPE.sub(
            lambda m: m[0].replace(b"&", b"&amp;").replace(b"|", b"&#124;"), text
        )
    return text.split(b"\n")[:-1]


def _hypothesis_fields(nbest: ListFields) -> list[bytes]:
    if nbest.verbatim is not None:
        return _escape(join_lines(nbest.strings()))
    words = nbest.hypotheses
    return _escape(words.vocabulary.spell(words.ids).values.numpy().tobytes())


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
