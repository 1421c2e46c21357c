"""What n-best lists hold, and how their hypotheses pass between strings and ids unchanged."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.threads import map_threads
from mt_torch.nbest.features import Layout
from mt_torch.nbest.settings import Subwords
from mt_torch.settings import require_choice
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import byte_tensor

_PART_LINES = 1 << 14
_SPACER, _JOINER = "▁".encode(), "￭".encode()
# Each scheme's mark in a line, and how to join its pieces in lines of text.
_SUBWORDS: dict[str, tuple[str, Callable[[bytes], bytes]]] = {
    "bpe": (r"[^@ ]@@( |$)", lambda text: re.sub(rb"(?m)@@(?: |$)", b"", text)),
    "sentencepiece": ("(^| )▁", lambda text: text.replace(b" ", b"").replace(_SPACER, b" ")),
    "wordpiece": (" ##[^# ]", lambda text: text.replace(b" ##", b"")),
    "joiner": ("￭", lambda text: re.sub(b" ?%b ?" % _JOINER, b"", text)),
}
_SAMPLE_LINES = 2000
_MARKED_SHARE = 0.25  # Ordinary text does not have so many lines with a subword mark.


@dataclass(frozen=True, eq=False, repr=False)
class ListFields:
    """H hypotheses for S sentences. File formats read and write these; `NBest` works on them."""

    hypotheses: Text  # H rows
    offsets: Tensor  # [S + 1] int64: each sentence's first hypothesis
    features: Tensor  # [H, F] float32, unweighted
    layout: Layout
    scores: Tensor  # [H] float64 totals; higher is better
    # H rows of int32 [n, 4]: source start, source stop, target start, target stop (exclusive)
    segmentation: Ragged | None = None
    alignment: Ragged | None = None  # H rows of int32 [n, 2]: source word, target word
    # H rows of int32 [n, 3]: each BTG merge's source start and stop, and 1 if it is inverted
    bracketing: Ragged | None = None
    source_paths: Text | None = None  # H rows: the words that each took through its lattice
    # H rows of UTF-8: the string as given, or nothing if it is its words between single spaces
    verbatim: Ragged | None = None

    @classmethod
    def from_text(cls, hypotheses: Text, offsets: Tensor, verbatim: Ragged | None = None) -> Self:
        """Lists without features or totals. Int64 `offsets` [S + 1] groups the H rows of ids."""
        scores = offsets.new_zeros(len(hypotheses), dtype=torch.float64)
        features = scores.new_zeros((len(scores), 0)).float()
        return cls(hypotheses, offsets, features, {}, scores, verbatim=verbatim)

    @classmethod
    def from_strings(cls, lists: Sequence[Sequence[str]]) -> Self:
        text, verbatim = encode_strings([line for lines in lists for line in lines])
        sizes = torch.tensor([len(lines) for lines in lists], dtype=torch.int64, device=CPU)
        return cls.from_text(text, offsets_of(sizes), verbatim)

    def __len__(self) -> int:
        """The number of sentences."""
        return len(self.offsets) - 1

    @property
    def device(self) -> torch.device:
        return self.offsets.device

    @property
    def sizes(self) -> Tensor:
        """The length of each list: int64 [S]."""
        return self.offsets.diff()

    def sentence_ids(self) -> Tensor:
        """The sentence of each hypothesis: int64 [H]."""
        return Ragged(self.scores, self.offsets).row_ids()

    def steps(self) -> Tensor:
        """By how much each total exceeds the one before it in its list: [H less the lists]."""
        return self.scores.diff()[self.sentence_ids().diff() == 0]

    def strings(self) -> list[str]:
        """All H hypotheses, exactly as they were given."""
        lines = self.hypotheses.lines()
        if self.verbatim is None:
            return lines
        data = self.verbatim.values.cpu().numpy().tobytes()
        given = (data[start:stop] for start, stop in pairwise(self.verbatim.offsets.tolist()))
        return [exact.decode() or line for exact, line in zip(given, lines, strict=True)]

    def tolist(self) -> list[list[str]]:
        """The hypotheses of each sentence."""
        lines = self.strings()
        return [lines[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def with_words(self, hypotheses: Text) -> Self:
        """The same lists in other words, without the fields that count or spell the old ones."""
        dropped = dict.fromkeys(["segmentation", "alignment", "bracketing", "verbatim"])
        return replace(self, hypotheses=hypotheses, **dropped)  # type: ignore[arg-type]

    def with_strings(self, lines: Sequence[str]) -> Self:
        text, verbatim = encode_strings(lines)
        changed = self.with_words(text.to(self.device))
        return replace(changed, verbatim=verbatim and verbatim.to(self.device))

    def join_subwords(self, scheme: Subwords | None) -> Self:
        """The same lists in whole words. Whatever counted subwords, as links do, is dropped."""
        require_choice("subword scheme", scheme or "none", Subwords)
        if scheme is None or scheme == "none":
            return self
        pieces = self.hypotheses
        text = pieces.vocabulary.spell(pieces.ids).values.numpy().tobytes()
        return self.with_words(Text.from_bytes(_SUBWORDS[scheme][1](text)).to(self.device))


def encode_strings(lines: Sequence[str]) -> tuple[Text, Ragged | None]:
    """The fields `hypotheses` and `verbatim`."""
    parts = [lines[first : first + _PART_LINES] for first in range(0, len(lines), _PART_LINES)]
    texts = map_threads(_encode_if_plain, parts)
    if all(text is not None for text in texts):
        return Text.concatenate([text for text in texts if text is not None]), None
    text = Text.from_lines(lines)
    return text, verbatim_of(lines, text)


def verbatim_of(lines: Sequence[str], words: Text) -> Ragged:
    """Those of the strings that their rows of `words` do not spell."""
    rows = [b"" if a == b else a.encode() for a, b in zip(lines, words.lines(), strict=True)]
    sizes = torch.tensor(list(map(len, rows)), dtype=torch.int64, device=CPU)
    return Ragged(byte_tensor(b"".join(rows)), offsets_of(sizes)).to(words.device)


def _encode_if_plain(lines: Sequence[str]) -> Text | None:
    """None unless single spaces stand between the words, and no other white space anywhere."""
    data = b"\n".join([*map(str.encode, lines), b""])
    text = Text.from_bytes(data)
    words = text.vocabulary.tokens
    spelled = (words.ends - words.starts + 1).index_select(0, text.ids.values).sum()
    is_tight = spelled + (text.ids.lengths == 0).sum() == len(data) and len(text) == len(lines)
    return text if is_tight and b"\t" not in data and b"\r" not in data else None


def check_subwords(text: Text, scheme: Subwords | None, path: StrPath | None = None) -> None:
    """Refuse hypotheses whose marks show another scheme than the one that is named."""
    if scheme == "none" or len(text.ids.values) == 0:
        return
    filled = text.ids.lengths.nonzero().squeeze(1)
    lines = text.select(filled[:: 1 + len(filled) // _SAMPLE_LINES]).lines()
    counts = {n: sum(bool(re.search(m, line)) for line in lines) for n, (m, _) in _SUBWORDS.items()}
    found = [name for name, count in counts.items() if count > _MARKED_SHARE * len(lines)]
    option = "(--subwords, or subwords= in Python)"
    if scheme in found:
        return
    if found:
        cause = f"the hypotheses are in {found[0]} pieces, so name that scheme or 'none' {option}"
        raise InputError(cause, path)
    if scheme == "sentencepiece":  # The other schemes leave whole words alone.
        cause = f"the hypotheses have no ▁, so their scheme is 'none', not sentencepiece {option}"
        raise InputError(cause, path)
