"""The network: LSTMs on both sides, with attention after each layer of the decoder.

A source word is the sum of its pieces, so that an unknown one still means something. Shapes: S
sentences of up to I source words, T target words, N of them in all, and a width of D.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mt_torch.kernels.devices import CPU
from mt_torch.neural.settings import HEADS
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

END, UNKNOWN, FIRST_WORD = range(3)  # END also starts a target.
PADDING = -1

_LAYERS = 2
_PIECE_LETTERS = 4
_FIRST_SYLLABLE = "\u2e80"  # From here on, one character says as much as several letters.
_LEAST_TOKENS, _LEAST_WORDS = 2, 3  # for a word of its own; for a piece
_MOST_ENTRIES = 1 << 15
_BANDS = 1 << 10, 1 << 12, 1 << 14  # of target words by frequency

State = tuple[Tensor, Tensor]  # an LSTM's: [1, rows, D] each


class Memory(NamedTuple):
    """Encoded sources, each with one more position for its end."""

    keys: Tensor  # [S, layers, heads, D / heads, I + 1]
    values: Tensor  # [S, layers, heads, I + 1, D / heads]
    mask: Tensor  # [S, 1, 1, I + 1]: 0, or minus infinity for padding

    def select(self, rows: Tensor | slice) -> "Memory":
        return Memory(*(field[rows] for field in self))


class Decoded(NamedTuple):
    hidden: Tensor  # [rows, T, D]
    alignment: Tensor  # [rows, T, I + 1]: the logits of the head that learns the word links
    states: list[State]


class Network(nn.Module):
    def __init__(
        self, pieces: Vocabulary, words: Vocabulary, width: int, dropout: float = 0.0
    ) -> None:
        """`words` are the target's, from the most frequent."""
        super().__init__()
        self.pieces, self.words, self.width = pieces, words, width
        size = FIRST_WORD + len(words)
        self.bounds = [*(bound for bound in _BANDS if bound < size), size]

        def embeddings(rows: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(rows, width, device=CPU) / width**0.5)

        self.source = embeddings(len(pieces) + 1)  # The last is a source's end.
        # The rarer bands come first, so that they and the frequent words are one slice.
        self.target = embeddings(len(self.bounds) - 1 + size)
        self.bias = nn.Parameter(self.target.new_zeros(len(self.target)))
        self.dropout_rate = dropout

        def layers(make: Callable[[], nn.Module], count: int = _LAYERS) -> nn.ModuleList:
            return nn.ModuleList(make() for _ in range(count))

        self.rightward = layers(lambda: nn.LSTM(width, width // 2, batch_first=True))
        self.leftward = layers(lambda: nn.LSTM(width, width // 2, batch_first=True))
        self.source_norms = layers(lambda: nn.LayerNorm(width))
        self.remember = nn.Linear(width, 2 * _LAYERS * width)
        self.recurrent = layers(lambda: nn.LSTM(width, width, batch_first=True))
        self.queries = layers(lambda: nn.Linear(width, width))
        self.contexts = layers(lambda: nn.Linear(width, width))
        self.target_norms = layers(lambda: nn.LayerNorm(width))

    @staticmethod
    def for_corpus(source: Text, target: Text, width: int, dropout: float) -> "Network":
        """With first weights, and the pieces and words that the corpus has often enough."""
        source_counts, target_counts = map(_count_words, (source, target))
        parts = Counter(part for word in source_counts for part in set(_parts(word)))
        pieces = [_whole(word) for word in _frequent(source_counts, _LEAST_TOKENS)]
        pieces += _frequent(parts, _LEAST_WORDS)
        words = _frequent(target_counts, _LEAST_TOKENS)
        return Network(Vocabulary.from_words(pieces), Vocabulary.from_words(words), width, dropout)

    @property
    def device(self) -> torch.device:
        return self.bias.device

    def pieces_of(self, vocabulary: Vocabulary) -> Ragged:
        """The known pieces of each word. One more row, which PADDING finds, is a source's end."""
        lines = (" ".join([_whole(word), *_parts(word)]) for word in vocabulary.words)
        ids = Text.from_lines(lines).ids_in(self.pieces)
        end = Ragged.from_lists([[len(self.pieces)]])
        return Ragged.concatenate([ids.filter(ids.values >= 0), end]).to(self.device)

    def ids_of(self, target: Text) -> Ragged:
        ids = target.to(self.device).ids_in(self.words, UNKNOWN - FIRST_WORD)
        return ids.with_values(ids.values + FIRST_WORD)

    def encode(self, words: Ragged, pieces: Ragged) -> Memory:
        """`words` are S rows of ids in the vocabulary that `pieces` were made for."""
        padded, lengths = pad(words), words.lengths[:, None] + 1
        distinct, places = (padded % pieces.row_count).unique(return_inverse=True)
        bags = pieces.select(distinct)
        sums = functional.embedding_bag(
            bags.values.long(), self.source, bags.offsets[:-1], mode="sum"
        )
        scales = (self.width / bags.lengths.clamp(min=1)).sqrt()[:, None]
        states = self.dropout(functional.embedding(places, sums * scales))
        # Packed sequences would lose the CPU's fused LSTM, so each source is mirrored in place.
        positions = torch.arange(padded.shape[1], device=self.device)
        is_padding = positions >= lengths
        mirrored = positions.where(is_padding, lengths - 1 - positions)

        def mirror(rows: Tensor) -> Tensor:
            return rows.gather(1, mirrored[..., None].expand_as(rows))

        for right, left, norm in zip(self.rightward, self.leftward, self.source_norms, strict=True):
            leftward = mirror(left(mirror(states))[0])
            states = norm(states + self.dropout(torch.cat([right(states)[0], leftward], 2)))
        keys, values = self.remember(states).unflatten(2, (2, _LAYERS, HEADS, -1)).unbind(2)
        mask = states.new_zeros(padded.shape).masked_fill_(is_padding, -torch.inf)[:, None, None]
        return Memory(
            keys.permute(0, 2, 3, 4, 1).contiguous(),
            values.permute(0, 2, 3, 1, 4).contiguous(),
            mask,
        )

    def decode(
        self,
        memory: Memory,
        words: Tensor,
        states: list[State] | None = None,
        slots: Tensor | None = None,
        depth: int = 1,
    ) -> Decoded:
        """Read `words` [rows, T]. Each row has a source of its own, unless `slots` [rows] say
        which they share: `depth` slots belong to each source, and T is then 1."""
        bands = len(self.bounds) - 1
        hidden = self.dropout(functional.embedding(words + bands, self.target) * self.width**0.5)
        after = []
        for layer in range(_LAYERS):
            output, state = self.recurrent[layer](hidden, states[layer] if states else None)
            after.append(state)
            hidden = hidden + self.dropout(output)
            queries = self.queries[layer](hidden)
            if slots is not None:
                spread = queries.new_zeros(len(memory.mask) * depth, 1, self.width)
                queries = spread.index_copy_(0, slots, queries).view(-1, depth, self.width)
            context, logits = _attend(queries, memory, layer)
            if slots is not None:
                context, logits = (each.flatten(0, 1)[slots, None] for each in (context, logits))
            hidden = self.target_norms[layer](hidden + self.dropout(self.contexts[layer](context)))
        return Decoded(self.dropout(hidden), logits, after)

    def score(self, hidden: Tensor, words: Tensor, smoothing: float = 0.0) -> Tensor:
        """The log probability [N] of each word [N] after its `hidden` [N, D].

        The softmax has two levels, so only rare words pay for their band (Grave et al. 2017).
        """

        def level(rows: Tensor, band: int, chosen: Tensor) -> Tensor:
            logits = self.band_logits(rows, band)
            losses = functional.cross_entropy(
                logits, chosen, reduction="none", label_smoothing=smoothing
            )
            return -losses

        bands = torch.bucketize(words, words.new_tensor(self.bounds), right=True)
        scores = level(hidden, 0, (words + len(self.bounds) - 1).where(bands == 0, bands - 1))
        for band, first in enumerate(self.bounds[:-1], 1):
            rows = (bands == band).nonzero().squeeze(1)
            if len(rows):
                scores = scores.index_add(0, rows, level(hidden[rows], band, words[rows] - first))
        return scores

    def dropout(self, states: Tensor) -> Tensor:
        """One mask serves all positions of a row of [rows, T, D] (Gal and Ghahramani 2016)."""
        if not self.training:
            return states
        return states * functional.dropout(torch.ones_like(states[:, :1]), self.dropout_rate)

    def band_logits(self, hidden: Tensor, band: int) -> Tensor:
        """Band 0 has a column for each other band, and then its own words."""
        shift = len(self.bounds) - 1
        rows = slice(band and shift + self.bounds[band - 1], shift + self.bounds[band])
        return functional.linear(hidden, self.target[rows], self.bias[rows])


def pad(rows: Ragged) -> Tensor:
    """int64 [R, longest + 1], so that PADDING follows every row."""
    lengths = rows.lengths
    is_value = torch.arange(int(lengths.max()) + 1, device=rows.device) < lengths[:, None]
    return lengths.new_full(is_value.shape, PADDING).masked_scatter_(is_value, rows.values.long())


def _attend(queries: Tensor, memory: Memory, layer: int) -> tuple[Tensor, Tensor]:
    """From queries [S, Q, D] to contexts [S, Q, D] and the first head's logits [S, Q, I + 1]."""
    heads = queries.unflatten(2, (HEADS, -1)).transpose(1, 2)
    logits = heads @ memory.keys[:, layer] / heads.shape[3] ** 0.5 + memory.mask
    contexts = logits.softmax(3) @ memory.values[:, layer]
    return contexts.transpose(1, 2).flatten(2), logits[:, 0]


def _whole(word: str) -> str:
    return f"<<{word}>>"


def _parts(word: str) -> Iterator[str]:
    yield from (letter for letter in word if letter >= _FIRST_SYLLABLE)
    if len(word) >= _PIECE_LETTERS and word[0] < _FIRST_SYLLABLE:
        marked = f"<{word}>"
        yield from (marked[n : n + _PIECE_LETTERS] for n in range(len(marked) + 1 - _PIECE_LETTERS))


def _count_words(text: Text) -> Counter[str]:
    counts = text.ids.values.bincount(minlength=len(text.vocabulary)).tolist()
    return +Counter(dict(zip(text.vocabulary.words, counts, strict=True)))


def _frequent(counts: Counter[str], least: int) -> list[str]:
    ranked = sorted(counts, key=lambda entry: (-counts[entry], entry))[:_MOST_ENTRIES]
    return [entry for entry in ranked if counts[entry] >= least]
