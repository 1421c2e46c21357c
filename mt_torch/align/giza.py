"""GIZA++'s `A3.final` files, which have three lines for each sentence pair.

# Sentence pair (1) source length 2 target length 3 alignment score : 0.01
la maison rouge
NULL ({ 1 }) red ({ 3 }) house ({ 2 })
"""

import torch

from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text, count_equal_lines, count_leading


def is_giza(text: Text) -> bool:
    return len(text) > 0 and text.slice(0, 1).lines()[0].startswith("# Sentence pair")


def parse_giza(text: Text, source: Text, target: Text, path: StrPath) -> Ragged:
    """Unsorted links on the CPU. The file spells the sentences out, which shows its direction."""
    if len(text) != 3 * len(source):
        cause = (
            f"has {len(text):,} lines, but GIZA++ writes three for each of {len(source):,} pairs"
        )
        raise InputError(f"{cause}; merge MGIZA's parts, and give the corpus that it aligned", path)
    middles = 3 * torch.arange(len(source), device=CPU) + 1
    plain, listed = text.select(middles), text.ids.select(middles + 1)
    as_target, as_source = (
        count_equal_lines(plain.ids_in(side.vocabulary), side.ids.to(CPU))
        for side in (target, source)
    )
    is_forward = as_target >= as_source
    if (matching := max(as_target, as_source)) < len(source):
        cause = "is not this pair's source or target; give the corpus that GIZA++ aligned"
        raise InputError(cause, path, 3 * matching + 2)

    rows = listed.row_ids()
    opens, closes = (listed.values == bracket for bracket in text.vocabulary.find(["({", "})"]))
    opened, closed = offsets_of(opens), offsets_of(closes)
    words = opened[1:] - opened[listed.offsets][rows] - 2  # NULL is -1.
    is_link = (opened[1:] > closed[1:]) & ~opens & (words >= 0)
    spellings = torch.arange(len(text.vocabulary), device=CPU)
    others = parse_floats(text.vocabulary.tokens, spellings)[listed.values] - 1

    expected = (source if is_forward else target).ids.lengths.cpu() + 1
    is_wrong = (opened[listed.offsets].diff() != expected) | (closed != opened)[listed.offsets[1:]]
    fits = (others >= 0) & (others < plain.ids.lengths[rows]) & (others == others.floor())
    is_wrong[rows[is_link & ~fits]] = True
    if is_wrong.any():
        cause = "should list NULL and each word of this pair with its links, as in red ({ 3 })"
        raise InputError(cause, path, 3 * count_leading(~is_wrong) + 3)
    sides = (words, others.long()) if is_forward else (others.long(), words)
    return listed.with_values(torch.stack(sides, 1).int()).filter(is_link)
