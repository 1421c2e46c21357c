"""Brings any decoder's hypotheses and the references to the same tokens, for BLEU."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mt_torch.errors import InputError
from mt_torch.metrics.matching import count_sentences
from mt_torch.metrics.scoring import Bleu
from mt_torch.nbest.lists import NBest
from mt_torch.preprocess.tokenizer import undo_moses_escapes
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tune.pool import Pool

logger = logging.getLogger(__name__)

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~¡«»¿،؛؟।‐-‧、。！，：；？]")
_MISMATCH = 1.3  # Folding case and punctuation raises BLEU by more only if the sides differ.


@dataclass(frozen=True)
class Comparison:
    """What is done to both sides before n-grams are matched. The lists themselves stay as given."""

    lowercase: bool = False
    tokenize: bool = False  # Split off punctuation, so that tokenized and raw text agree.

    def pool(self, nbest: NBest, references: Sequence[Sequence[str]]) -> Pool:
        """The lists' features and BLEU statistics, against one list of lines per reference set."""
        if (sentences := count_sentences(references)) != len(nbest):
            raise InputError(f"there are {len(nbest):,} lists but {sentences:,} references")
        metric = Bleu(list(map(self._apply, references)), "none", device=nbest.device)
        if self != Comparison():
            words = Text.from_lines(self._apply(nbest.hypotheses.vocabulary.words)).to(nbest.device)
            pieces = words.ids.select(nbest.hypotheses.ids.values)
            rows = Ragged(pieces.values, pieces.offsets[nbest.hypotheses.ids.offsets])
            nbest = replace(nbest, hypotheses=Text(words.vocabulary, rows))
        return Pool.from_nbest(nbest, metric)

    def bleu(self, lines: Sequence[str], references: Sequence[Sequence[str]]) -> float:
        return Bleu(list(map(self._apply, references)), "none").corpus_score(self._apply(lines))

    def warn_of_mismatch(self, lines: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        given, folded = self.bleu(lines, references), Comparison(True, True).bleu(lines, references)
        if folded > _MISMATCH * given:
            logger.warning(
                "BLEU is %.2f, but %.2f in lowercase with punctuation split off. If the lists and "
                "the references are not tokenized and cased alike, add --tokenize --lowercase.",
                given,
                folded,
            )

    def _apply(self, lines: Sequence[str]) -> list[str]:
        cased = list(map(str.lower, lines) if self.lowercase else lines)
        if not self.tokenize:
            return cased
        plain = (undo_moses_escapes(line).replace("’", "'") for line in cased)
        return [_PUNCTUATION.sub(r" \g<0> ", line) for line in plain]


AS_GIVEN = Comparison()
