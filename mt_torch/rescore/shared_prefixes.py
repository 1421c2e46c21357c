"""Scores token sequences under a transformers model, and pays once for what they share.

The model runs its ordinary forward pass on a padded batch, so positions, masks and attention are
its own, whatever the architecture. But nearly all of its work lies in modules that treat each
position alone: projections, feed-forward blocks and the output layer. In a left-to-right model,
equal prefixes give these equal inputs. Hooks hand them one row per distinct prefix, and spread the
results out again. One trial run finds out which modules they are.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU, BatchSize, batch_bytes
from mt_torch.tensors.batching import in_halves

_CPU_LOGIT_BYTES = 1 << 28
_MOST_PREFIXES = BatchSize(1 << 10, 1 << 14)
_CELLS_PER_PREFIX = 6  # A cell of the padded batch takes far less memory than a prefix's logits.
_SOFTMAX_CELLS = BatchSize(1 << 20, 1 << 26)
_PADDING = -1


class Example(NamedTuple):
    """The score of an example is the log probability of `tokens[given:]`."""

    source: tuple[int, ...]  # for the encoder; empty where there is none
    tokens: tuple[int, ...]
    given: int = 1


class _Sharing(NamedTuple):
    """Which cells of a padded batch [H, T] hold the same."""

    firsts: Tensor  # [N] int64: one cell of each kind, counted through the batch
    kinds: Tensor  # [H, T] int64


class PrefixScorer:
    """Holds a causal LM or an encoder-decoder, and leaves it as it was after each call."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.reads_source = bool(model.config.is_encoder_decoder)
        self._vocabulary_size = 0
        # Each position-wise module, and whether it reads the source's positions.
        self._modules: dict[nn.Module, bool] = {}
        with ExitStack() as stack:
            self._evaluating(stack)
            self._try_out()

    def __call__(self, examples: Sequence[Example], lists: Sequence[Hashable]) -> Tensor:
        """Natural logs, float64 [H]. Examples with equal `lists` entries are batched together."""
        highest = max((max(example.tokens) for example in examples), default=0)
        if highest >= self._vocabulary_size:
            raise InputError(f"the model has no token {highest}; is it another model's tokenizer?")
        scores: dict[Example, float] = {}
        with ExitStack() as stack:
            self._evaluating(stack)
            for batch in _batches(_in_order(examples, lists), self.batch_prefixes()):
                scores.update(zip(batch, self._score(batch).tolist(), strict=True))
        return torch.tensor([scores[each] for each in examples], dtype=torch.float64, device=CPU)

    def batch_prefixes(self) -> int:
        """How many distinct prefixes a batch may have."""
        device = self.model.device
        room = batch_bytes(device, 2 * _CPU_LOGIT_BYTES) // 2  # Some models copy their logits.
        return min(room // (4 * self._vocabulary_size), _MOST_PREFIXES.on(device))

    def _evaluating(self, stack: ExitStack) -> None:
        stack.enter_context(torch.no_grad())
        if self.model.training:
            stack.callback(self.model.train)
            self.model.eval()

    def _score(self, batch: list[Example]) -> Tensor:
        return torch.cat(in_halves(lambda first, stop: self._run(batch[first:stop]), 0, len(batch)))

    def _run(self, batch: list[Example]) -> Tensor:
        device = self.model.device
        numbers: dict[tuple[int, ...], int] = {}
        owners = [numbers.setdefault(example.source, len(numbers)) for example in batch]
        source_of = torch.tensor(owners, device=device)
        inputs = _padded((example.tokens[:-1] for example in batch), device)
        expected = _padded((example.tokens[1:] for example in batch), device)
        given = torch.tensor([example.given for example in batch], device=device)
        positions = torch.arange(1, 1 + inputs.shape[1], device=device)
        is_scored = (expected != _PADDING) & (positions >= given[:, None])

        sources = _padded(numbers, device)
        prefixes, source_cells = _share_prefixes(inputs, source_of), _share_rows(sources, source_of)
        predicting, rows = prefixes.kinds[is_scored].unique(return_inverse=True)
        arguments = self._arguments(inputs, sources, source_of)
        with ExitStack() as hooks:
            *inner, (output_layer, _) = self._modules.items()
            for module, reads_source in inner:
                sharing = source_cells if reads_source else prefixes
                _gather_input(module, sharing.firsts, hooks)
                _spread_output(module, sharing.kinds, hooks)
            _gather_input(output_layer, prefixes.firsts[predicting], hooks)
            logits = self.model(**arguments).logits[:, 0]  # [predicting prefixes, V]

        parts = logits.split(max(1, _SOFTMAX_CELLS.on(device) // logits.shape[1]))
        totals = torch.cat([part.float().logsumexp(1) for part in parts])
        scores = torch.zeros_like(expected, dtype=torch.float64)
        scores[is_scored] = logits[rows, expected[is_scored]].double() - totals[rows]
        return scores.sum(1)

    def _arguments(self, inputs: Tensor, sources: Tensor, source_of: Tensor) -> dict[str, Any]:
        """Encode each source once. Padding of `inputs` comes last, where nothing attends to it."""
        inputs = inputs.clamp(min=0)
        if not self.reads_source:
            mask = torch.ones_like(inputs)
            return {"input_ids": inputs, "attention_mask": mask, "use_cache": False}
        mask = (sources != _PADDING).long()
        sources = sources.where(sources != _PADDING, self.model.config.pad_token_id or 0)
        encoded = self.model.get_encoder()(input_ids=sources, attention_mask=mask)
        encoded.last_hidden_state = encoded.last_hidden_state[source_of]
        return {
            "input_ids": sources[source_of],  # Without them, FSMT's decoder sees ahead.
            "encoder_outputs": encoded,
            "attention_mask": mask[source_of],
            "decoder_input_ids": inputs,
            "use_cache": False,
        }

    def _try_out(self) -> None:
        """Check that the model reads from left to right, and find its position-wise modules."""
        device = self.model.device
        inputs = torch.tensor([[5, 6, 7, 8, 9], [5, 6, 7, 10, 11]], device=device)
        sources = torch.arange(5, 12, device=device)[None]
        arguments = self._arguments(inputs, sources, inputs.new_zeros(2))
        calls: dict[nn.Module, list[tuple[Tensor, Tensor] | None]] = defaultdict(list)

        def record(module: nn.Module, args: tuple, kwargs: dict, output: Any) -> None:
            values = [*args, output]
            is_simple = not kwargs and len(values) == 2 and all(map(_is_hidden_states, values))
            calls[module].append((args[0].clone(), output.clone()) if is_simple else None)

        with ExitStack() as hooks:
            for module in self.model.modules():
                hooks.enter_context(module.register_forward_hook(record, with_kwargs=True))
            logits = self.model(**arguments).logits
        if not _is_close(logits[0, :3], logits[1, :3], self.model.dtype):
            raise InputError("it sees the words that it should predict, as a masked LM does")

        shapes: dict[Any, bool] = {inputs.shape: False, (len(inputs), sources.shape[1]): True}
        for module, made in calls.items():  # A module comes after its parts.
            seen = {call and call[0].shape[:2] for call in made}
            has_matrix = any(weights.dim() > 1 for weights in module.parameters())
            is_candidate = has_matrix and len(seen) == 1 and seen <= shapes.keys()
            if is_candidate and _is_position_wise(module, *made[0]):  # type: ignore[misc]
                for part in module.modules():
                    self._modules.pop(part, None)
                self._modules[module] = shapes[seen.pop()]
        last = calls[next(reversed(self._modules))][0] if self._modules else None
        if last is None or last[1].shape[:2] != logits.shape[:2] or last[1].shape < logits.shape:
            raise InputError("its output layer does not predict one token from each position")
        self._vocabulary_size = logits.shape[2]


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    """The length of the common prefix."""
    return sum(takewhile(bool, map(eq, first, second)))


def _is_hidden_states(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dim() == 3 and value.is_floating_point()


def _is_position_wise(module: nn.Module, inputs: Tensor, outputs: Tensor) -> bool:
    """Whether each position of `inputs` [H, T, D] gives the same when it stands alone."""
    with suppress(RuntimeError, ValueError, IndexError):  # It needs the shape that it had.
        alone, expected = module(inputs.flatten(0, 1)[:, None]), outputs.flatten(0, 1)[:, None]
        return alone.shape == expected.shape and _is_close(alone, expected, outputs.dtype)
    return False


def _is_close(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Equal in the first two thirds of the digits."""
    tolerance = torch.finfo(dtype).eps ** (2 / 3) * expected.nan_to_num(0, 0, 0).abs().max()
    return torch.allclose(found, expected, rtol=0, atol=float(tolerance))


def _gather_input(module: nn.Module, cells: Tensor, hooks: ExitStack) -> None:
    """[H, T, D] -> [N, 1, D]"""

    def gather(_: nn.Module, args: tuple) -> Tensor:
        return args[0].flatten(0, 1).index_select(0, cells)[:, None]

    hooks.enter_context(module.register_forward_pre_hook(gather))


def _spread_output(module: nn.Module, kinds: Tensor, hooks: ExitStack) -> None:
    """[N, 1, D] -> [H, T, D]"""

    def spread(_: nn.Module, args: tuple, output: Tensor) -> Tensor:
        return output[:, 0].index_select(0, kinds.flatten()).unflatten(0, kinds.shape)

    hooks.enter_context(module.register_forward_hook(spread))


def _share_prefixes(inputs: Tensor, source_of: Tensor) -> _Sharing:
    """Number the prefixes of sorted rows [H, T]. Padding borrows the number of any other cell."""
    is_equal = (inputs[1:] == inputs[:-1]) & (source_of[1:] == source_of[:-1])[:, None]
    is_new = inputs != _PADDING
    is_new[1:] &= is_equal.cumprod(1) == 0
    numbers = (is_new.flatten().cumsum(0) - 1).view_as(inputs)
    return _Sharing(is_new.flatten().nonzero()[:, 0], (numbers * is_new).cummax(0).values)


def _share_rows(sources: Tensor, source_of: Tensor) -> _Sharing:
    """The same for `sources[source_of]`, where `source_of` [H] never falls."""
    count, width = sources.shape
    columns = torch.arange(width, device=sources.device)
    first_rows = torch.searchsorted(source_of, torch.arange(count, device=sources.device))
    firsts, kinds = (rows[:, None] * width + columns for rows in (first_rows, source_of))
    return _Sharing(firsts.flatten(), kinds)


def _padded(rows: Iterable[Sequence[int]], device: torch.device) -> Tensor:
    tensors = [torch.tensor(row, dtype=torch.int64, device=CPU) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=_PADDING).to(device)


def _in_order(examples: Sequence[Example], lists: Sequence[Hashable]) -> list[Example]:
    """The distinct examples: lists from long to short, each sorted so that prefixes adjoin."""
    groups: dict[Hashable, list[Example]] = defaultdict(list)
    for example, key in dict(zip(examples, lists, strict=True)).items():
        groups[example.source or key].append(example)

    def lengths(group: list[Example]) -> tuple[int, int]:
        return max(len(example.tokens) for example in group), len(group[0].source)

    ordered = sorted(groups.values(), key=lengths, reverse=True)
    return [example for group in ordered for example in sorted(group)]


def _batches(examples: list[Example], most_prefixes: int) -> Iterator[list[Example]]:
    """Runs within a budget of prefixes and of padded cells. A larger example stands alone."""
    batch: list[Example] = []
    prefixes = width = 0
    for example in examples:
        size = len(example.source) + len(example.tokens)
        shared = 0
        if batch and batch[-1].source == example.source:
            shared = len(example.source) + common_length(batch[-1].tokens, example.tokens)
        prefixes, width = prefixes + size - shared, max(width, size)
        cells = width * (len(batch) + 1)
        if batch and max(prefixes, cells // _CELLS_PER_PREFIX) > most_prefixes:
            yield batch
            batch, prefixes, width = [], size, size
        batch.append(example)
    if batch:
        yield batch
