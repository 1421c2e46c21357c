"""From the lines of a pool or a domain to tokens."""

from collections.abc import Iterable

import torch

from mt_torch.corpus.lines import Block, read_blocks
from mt_torch.errors import StrPath
from mt_torch.lm.ngrams import END, START, UNKNOWN
from mt_torch.select.settings import RankingSettings, Side
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import join_lines


class Encoder:
    """Turns one side's lines into the tokens that are scored."""

    def __init__(self, settings: RankingSettings, side: Side) -> None:
        self._pipeline = None
        if language := settings.source_language if side == "source" else settings.target_language:
            from mt_torch.preprocess.pipeline import TextPipeline, TextSettings

            self._pipeline = TextPipeline(TextSettings(language, side=side))

    def read(self, path: StrPath) -> Text:
        return self.text(read_blocks(path))

    def text(self, blocks: Iterable[Block]) -> Text:
        """Clean blocks as text to train on, which has no literal `<s>`, `</s>` or `<unk>`."""
        text = Text.concatenate([Text.from_bytes(self.encode(block)) for block in blocks])
        markers = text.vocabulary.find([START, END, UNKNOWN])
        if (markers < 0).all():
            return text
        return Text(text.vocabulary, text.ids.filter(~torch.isin(text.ids.values, markers)))

    def encode(self, block: Block) -> bytes:
        """The tokens of a clean block, as lines."""
        return join_lines(self._pipeline.encode(block.lines())) if self._pipeline else block.data
