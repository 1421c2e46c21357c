"""Cuts raw text into the units that a metric counts, by sacrebleu's tokenizers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import regex
import torch
from sacrebleu.metrics import BLEU, TER

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text

TERCOM_ASIAN = "tercom-asian"  # TER's own rules for Chinese and Japanese
# These cut a word alike wherever it stands in its line.
_BY_WORD = ("none", "13a", "char")
_SAMPLE_LINES = 10_000
_HAN, _KANA = r"\p{Han}", r"\p{Hiragana}\p{Katakana}"
# The line-break class holds Thai, Lao, Khmer, Burmese and their relatives.
_OTHER_UNSPACED = r"\p{Line_Break=Complex_Context}\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}"
_SPACED_WORD = rf"(?V1)[\p{{L}}\p{{M}}--[{_HAN}{_KANA}{_OTHER_UNSPACED}]]+"


def script_of(references: Iterable[Sequence[str]]) -> str:
    """What the references are mostly in: "chinese", "japanese", "unspaced" or "spaced"."""
    text = " ".join(
        line for lines in references for line in lines[:: 1 + len(lines) // _SAMPLE_LINES]
    )
    han, kana, other = (len(regex.findall(f"[{s}]", text)) for s in (_HAN, _KANA, _OTHER_UNSPACED))
    if not han + kana + other or han + kana + other <= len(regex.findall(_SPACED_WORD, text)):
        return "spaced"
    if other > han + kana:
        return "unspaced"
    return "japanese" if 10 * kana > han else "chinese"


def choose_tokenizer(name: str, references: Iterable[Sequence[str]]) -> str:
    """The tokenizer for BLEU and NIST that "auto" stands for. Other names stay."""
    if name != "auto":
        return name
    return {"spaced": "13a", "chinese": "zh"}.get(script_of(references), "char")


@dataclass(frozen=True)
class Tokenization:
    name: str = "13a"
    lowercase: bool = False

    def of_lines(self, lines: Iterable[str]) -> Text:
        cased = map(str.lower, lines) if self.lowercase else lines
        return Text.from_lines(" ".join(self._split(line.rstrip()).split()) for line in cased)

    def of_text(self, text: Text) -> Text:
        """The same for text that was cut at its spaces. Each distinct word is cut only once."""
        if self.name not in _BY_WORD:
            return self.of_lines(text.lines()).to(text.device)
        is_used = text.ids.values.bincount(minlength=len(text.vocabulary)) > 0
        used = is_used.nonzero().squeeze(1).int().cpu()
        spellings = text.vocabulary.decode(Ragged(used, torch.arange(len(used) + 1, device=CPU)))
        words = self.of_lines(spellings).to(text.device)
        pieces = words.ids.select(offsets_of(is_used).index_select(0, text.ids.values))
        return Text(words.vocabulary, Ragged(pieces.values, pieces.offsets[text.ids.offsets]))

    @cached_property
    def _split(self) -> Callable[[str], str]:
        if self.name == TERCOM_ASIAN:
            return TER(normalized=True, asian_support=True, case_sensitive=True).tokenizer
        try:
            return BLEU(tokenize=self.name).tokenizer
        except RuntimeError as error:
            remedy = f"pip install 'sacrebleu[{self.name[:2]}]'"
            raise InputError(f"the tokenizer {self.name} needs MeCab; {remedy}") from error
