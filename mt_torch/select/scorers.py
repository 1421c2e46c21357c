"""How far the sentences of one block are from the domain, in log10 per word and sentence end."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from mt_torch.core.errors import StrPath
from mt_torch.core.hashing import HashIndex
from mt_torch.core.ragged import Ragged, offsets_of
from mt_torch.core.text import Text
from mt_torch.core.tokens import Tokens, byte_tensor, join_lines
from mt_torch.corpus.lines import Block, clean_block, read_blocks
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.model import NGramModel
from mt_torch.lm.ngrams import END, START, UNKNOWN
from mt_torch.select.settings import RankingSettings, Side

# The cross-entropy difference of a word that the domain lacks. The models' own would be noise.
UNKNOWN_DIFFERENCE = 1.0


class Encoder:
    """Turns one side's lines into the tokens that are scored."""

    def __init__(self, settings: RankingSettings, side: Side) -> None:
        self._pipeline = None
        if language := settings.source_language if side == "source" else settings.target_language:
            from mt_torch.preprocess.pipeline import TextPipeline, TextSettings

            self._pipeline = TextPipeline(TextSettings(language, side=side))

    def tokens(self, block: Block, origin: StrPath) -> Tokens:
        """Split a raw block."""
        return Tokens.split(byte_tensor(self._encode(clean_block(block, origin))))

    def read(self, path: StrPath) -> Text:
        return self.text(read_blocks(path))

    def text(self, blocks: Iterable[Block]) -> Text:
        """Clean blocks as text to train on, which has no literal `<s>`, `</s>` or `<unk>`."""
        text = Text.concatenate([Text.from_bytes(self._encode(block)) for block in blocks])
        markers = text.vocabulary.find([START, END, UNKNOWN])
        if (markers < 0).all():
            return text
        return Text(text.vocabulary, text.ids.filter(~torch.isin(text.ids.values, markers)))

    def _encode(self, block: Block) -> bytes:
        return join_lines(self._pipeline.encode(block.lines())) if self._pipeline else block.data


class PerplexityScorer:
    """The cross-entropy under the in-domain model (FBK 2.3), where `<unk>` is the rarest word."""

    def __init__(self, model: NGramModel) -> None:
        self.model = model
        # Literal markers are unknown words: <s> would otherwise have a probability of 1.
        hashes = model.vocabulary.tokens.hashes.clone()
        hashes[[model.start_word, model.end_word]] = int(hashes[model.unknown_word])
        self._words = HashIndex.build(hashes)

    def __call__(self, tokens: Tokens) -> Tensor:
        """Float64 [lines]."""
        words = self._words.find(tokens.hashes, self.model.unknown_word)
        gains = self._gains(Ragged(words, tokens.offsets).to(self.model.device))
        return gains.with_values(gains.values.double()).sum().div_(gains.lengths).neg_()

    def _gains(self, ids: Ragged) -> Ragged:
        return self.model.score_words(ids)


class DifferenceScorer(PerplexityScorer):
    """The in-domain cross-entropy less that of a sample of the pool (Moore and Lewis 2010).

    A sentence in the sample would seem far from the domain. So the sample is cut in two by
    content, and each sentence gets the model of the half that cannot hold it.
    """

    def __init__(self, model: NGramModel, sample: Text) -> None:
        super().__init__(model)
        ids = sample.ids_in(model.vocabulary, model.unknown_word).to(model.device)
        halves = [ids.select(rows) for rows in _halves(ids)]
        self.general: Sequence[NGramModel] = [
            self._estimate(half if len(half.values) else ids) for half in reversed(halves)
        ]

    def _estimate(self, ids: Ragged) -> NGramModel:
        """A model with the in-domain one's word ids."""
        if len(ids.values) == 0:
            return self.model
        words = self.model.vocabulary
        return estimate_kneser_ney(Text(words, ids), self.model.order, vocabulary=words)

    def _gains(self, ids: Ragged) -> Ragged:
        gains = self.model.score_words(ids)
        cells = gains.with_values(torch.arange(len(gains.values), device=ids.device))
        for model, rows in zip(self.general, _halves(ids), strict=True):
            general = model.score_words(ids.select(rows)).values
            gains.values.index_add_(0, cells.select(rows).values, general, alpha=-1)
        unknown = (ids.values == self.model.unknown_word).nonzero().squeeze(1)
        unknown += torch.searchsorted(ids.offsets[1:], unknown, right=True)
        gains.values.index_fill_(0, unknown, -UNKNOWN_DIFFERENCE)
        return gains


def _halves(ids: Ragged) -> tuple[Tensor, Tensor]:
    """The rows whose word ids have an even sum, and the others."""
    is_odd = offsets_of(ids.values)[ids.offsets].diff() % 2 == 1
    return (~is_odd).nonzero().squeeze(1), is_odd.nonzero().squeeze(1)
