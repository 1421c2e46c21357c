"""Writes ARPA files."""

from functools import partial

import torch
from torch import Tensor

from mt_torch.corpus.lines import open_output
from mt_torch.errors import StrPath
from mt_torch.kernels.threads import stream_threads
from mt_torch.lm.ngrams import NGramTable
from mt_torch.tensors.numbers import format_floats
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.tokens import TAB

_DECIMALS = 7
_BLOCK_NGRAMS = 1 << 15


def write_arpa(table: NGramTable, path: StrPath) -> None:
    """Write a model, compressed if the name says so."""
    counts = [len(ngrams.words) for ngrams in table.orders]
    with open_output(path) as stream:
        stream.write(b"\\data\\\n")
        stream.writelines(b"ngram %d=%d\n" % pair for pair in enumerate(counts, 1))
        for order, count in enumerate(counts, 1):
            stream.write(b"\n\\%d-grams:\n" % order)
            firsts = range(0, count, _BLOCK_NGRAMS)
            stream.writelines(stream_threads(partial(_format_block, table, order), firsts))
        stream.write(b"\n\\end\\\n")


def _format_block(table: NGramTable, order: int, first: int) -> bytes:
    ngrams = table.orders[order - 1]
    stop, device = min(first + _BLOCK_NGRAMS, len(ngrams.words)), ngrams.words.device
    words = table.spell_out(order, torch.arange(first, stop, device=device))
    rows = Ragged(words.view(-1), torch.arange(len(words) + 1, device=device) * order)
    columns = [format_floats(ngrams.scores[first:stop], _DECIMALS), table.vocabulary.spell(rows)]
    if order < len(table.orders):
        columns.append(format_floats(ngrams.backoffs[first:stop], _DECIMALS))
    return _paste(columns).numpy().tobytes()


def _paste(columns: list[Ragged]) -> Tensor:
    """Join the lines of several columns with tabs."""
    for column in columns[:-1]:
        column.values.index_fill_(0, column.offsets[1:] - 1, TAB)
    cells = Ragged.concatenate(columns)
    numbers = torch.arange(cells.row_count, device=cells.device)
    return cells.select(numbers.view(len(columns), -1).T.flatten()).values
