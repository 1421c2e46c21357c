"""An n-gram model over a neural model's pieces: all next tokens at once, and inside `generate`."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU, BatchSize, Device
from mt_torch.kernels.launch import Array, kernel
from mt_torch.lm.automaton import EMPTY, ROOT, Automaton, as_float, table_mask, walk
from mt_torch.lm.model import NGramModel
from mt_torch.lm.ngrams import END, START, UNKNOWN

_LINES_AT_ONCE = 1 << 13
_LANES_PER_STATE = BatchSize(1, 64)
_MOST_FOREIGN_WORDS = 0.05  # The share of a model's words that may be no pieces of the tokenizer.
_SKIPPED = -1
_NOT_IN_A_WORD = re.compile(r"[\x00-\x20]")


def fit_on_pieces(
    text: TextLike, tokenizer: Any, *, device: Device = "auto", **settings: Any
) -> NGramModel:
    """Train on raw sentences, cut by a Hugging Face tokenizer. `settings` are `NGramSettings`."""
    lines, special = as_lines(text), _special_tokens(tokenizer)
    for first in range(0, len(lines), _LINES_AT_ONCE):
        part = slice(first, first + _LINES_AT_ONCE)
        rows = tokenizer(text_target=lines[part], add_special_tokens=False, verbose=False).input_ids
        tokens = list({token for row in rows for token in row} - special)
        words = dict(zip(tokens, _spell(tokens, tokenizer), strict=True))
        lines[part] = [" ".join(words[token] for token in row if token in words) for row in rows]
    return NGramModel.fit(lines, device=device, **settings)


class PieceLM(nn.Module):
    """Batched states and scores of an n-gram model, under the ids of a Hugging Face tokenizer.

    The end token and a line break are `</s>`, and start a new sentence. Other special tokens, such
    as padding and language codes, leave a state as it is. They score as `<unk>` does, like the
    pieces that the model never saw.
    """

    words: Tensor  # [tokens] int64: the word that scores each token
    steps: Tensor  # [tokens] int32: the same, or _SKIPPED
    unigrams: Tensor  # [V] float32

    def __init__(self, model: NGramModel, tokenizer: Any, end_tokens: Iterable[int] = ()) -> None:
        """`end_tokens` are further ids that end a sentence, such as a chat model's end of turn."""
        super().__init__()
        self.model = model
        spellings = _spell(range(len(tokenizer)), tokenizer)
        foreign = sorted(set(model.vocabulary.words) - {*spellings, START, END, UNKNOWN})
        if len(foreign) > _MOST_FOREIGN_WORDS * len(model.vocabulary):
            cause = f"{len(foreign):,} words of the n-gram model, such as '{foreign[-1]}', are not"
            raise InputError(f"{cause} pieces of this tokenizer; train it with `fit_on_pieces`")
        words = model.vocabulary.find(spellings)
        words[words < 0] = model.unknown_word
        steps, special = words.clone(), list(_special_tokens(tokenizer))
        words[special], steps[special] = model.unknown_word, _SKIPPED
        ends = [*_sentence_ends(tokenizer), *end_tokens]
        words[ends] = steps[ends] = model.end_word
        unigrams = model.rows[1 : 1 + len(model.vocabulary), 1].contiguous().view(torch.float32)
        for name, values in ("words", words.long()), ("steps", steps), ("unigrams", unigrams):
            self.register_buffer(name, values.to(model.device), persistent=False)

    def start(self, count: int) -> Tensor:
        """int32 [count]: the state at the start of a sentence. Index states to reorder them."""
        return self.steps.new_full((count,), self.model.automaton.start_state)

    def advance(self, states: Tensor, tokens: Tensor) -> Tensor:
        """The states [B] after one more token [B], or after several [B, T]."""
        if len(tokens) != len(states):
            raise InputError(f"there are {len(states)} states, but {len(tokens)} rows of tokens")
        rows = tokens[:, None] if tokens.dim() == 1 else tokens
        rows, after = rows.to(self.steps.device, torch.int64).contiguous(), self._checked(states)
        _advance(len(after), self.model.automaton, self.model.unknown_word, self.steps, rows, after)
        return after

    def next_scores(self, states: Tensor, width: int | None = None) -> Tensor:
        """float32 [B, width]: the log10 probability of each token, by default the tokenizer's."""
        model, count = self.model, len(states)
        # Each state and its suffixes, down to ROOT, and the back-offs that lead to them.
        contexts = self._checked(states).repeat(model.order, 1)
        backoffs = torch.zeros_like(contexts, dtype=torch.float32)
        _back_off(count, model.rows, contexts, backoffs)
        scores, lanes = backoffs[-1, :, None] + self.unigrams, _LANES_PER_STATE.on(model.device)
        for level in reversed(range(model.order - 1)):  # A longer n-gram replaces a shorter one.
            _write_arcs(count * lanes, lanes, model.rows, contexts[level], backoffs[level], scores)
        words = self.words
        if width is not None:  # Many models have more outputs than tokens.
            words = pad(words, (0, width - len(words)), value=model.unknown_word)
        return scores.gather(1, words.expand(count, -1))

    def _checked(self, states: Tensor) -> Tensor:
        if states.dtype != torch.int32 or states.dim() != 1:
            raise InputError("states are int32 [B], and come from `start` and `advance`")
        return states.to(self.steps.device, copy=True).contiguous()


class NGramLogitsProcessor:
    """Adds `weight` times an n-gram model's natural log probabilities to each step of `generate`.

    Each row's state is found anew from its tokens, so it follows any reordering of beams, and one
    processor serves any number of calls.
    """

    def __init__(
        self,
        model: NGramModel,
        tokenizer: Any,
        weight: float,
        *,
        prompt_length: int = 0,
        end_tokens: Iterable[int] = (),
    ) -> None:
        """The sentence starts after the first `prompt_length` columns of a causal LM's input.

        `end_tokens` are as for `PieceLM`.
        """
        if not math.isfinite(weight) or prompt_length < 0:
            raise InputError("the weight must be finite, and the prompt's length at least 0")
        self.lm = PieceLM(model, tokenizer, end_tokens)
        self.weight, self.prompt_length = weight, prompt_length
        self._special = (self.lm.steps == _SKIPPED).nonzero()[:, 0].to(CPU)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """From the tokens so far [B, T] and the neural model's scores [B, width] to new scores."""
        lm, width = self.lm, scores.shape[1]
        states = lm.advance(lm.start(len(input_ids)), input_ids[:, self.prompt_length :])
        added = lm.next_scores(states, width).to(scores)
        special = self._special[self._special < width].to(scores.device)
        added[:, special] *= scores[:, special] != 0  # A forced language code costs nothing.
        return torch.add(scores, added, alpha=self.weight * math.log(10), out=added)


def _spell(tokens: Sequence[int], tokenizer: Any) -> list[str]:
    """Each token as one word: its piece, with codes for spaces and control characters."""
    pieces = tokenizer.convert_ids_to_tokens(list(tokens))
    return [
        UNKNOWN
        if piece in (None, "", START, END, tokenizer.unk_token)
        else _NOT_IN_A_WORD.sub(lambda match: f"<U+{ord(match[0]):04X}>", piece)
        for piece in pieces
    ]


def _special_tokens(tokenizer: Any) -> set[int]:
    added = {token for token, piece in tokenizer.added_tokens_decoder.items() if piece.special}
    unknown = {tokenizer.unk_token_id} - {tokenizer.eos_token_id, tokenizer.pad_token_id}
    return (added | set(tokenizer.all_special_ids)) - unknown


def _sentence_ends(tokenizer: Any) -> list[int]:
    breaks = [tokenizer.encode(text, add_special_tokens=False)[-1:] for text in ("\n", "\n\n")]
    ends = [token for ids in breaks for token in ids if "\n" in tokenizer.decode([token])]
    return ends if tokenizer.eos_token_id is None else [*ends, tokenizer.eos_token_id]


@kernel(grain=256)
def _advance(
    row: int, lm: Automaton, unknown_word: int, steps: Array, tokens: Array, states: Array
) -> None:
    state = states[row]
    for column in range(tokens.shape[1]):
        token = tokens[row, column]
        word = steps[token] if 0 <= token < len(steps) else unknown_word
        if word == lm.end_word:
            state = lm.start_state
        elif word != _SKIPPED:
            state = walk(lm, state, word)[1]
    states[row] = state


@kernel(grain=4096)
def _back_off(row: int, rows: Array, contexts: Array, backoffs: Array) -> None:
    """ROOT's header leads to ROOT at no cost."""
    for level in range(1, len(contexts)):
        state = contexts[level - 1, row]
        contexts[level, row] = rows[state, 2]
        backoffs[level, row] = backoffs[level - 1, row] + as_float(rows[state, 1])


@kernel(grain=256)
def _write_arcs(
    lane: int, lanes: int, rows: Array, states: Array, backoffs: Array, scores: Array
) -> None:
    row = lane // lanes
    state = states[row]
    if state == ROOT or rows[state, 0] == 0:  # The latter has a back-off, but no arcs.
        return
    for arc in range(state + 1 + lane % lanes, state + 2 + table_mask(rows[state, 0]), lanes):
        if rows[arc, 0] != EMPTY:
            scores[row, rows[arc, 0]] = backoffs[row] + as_float(rows[arc, 1])
