"""Scores a pool against in-domain text (FBK 2.3), a block at a time."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from os import PathLike

import torch
from torch import Tensor

from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.corpus.lines import Block, clean_block, read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import IN_MEMORY, Task, Tensors
from mt_torch.jobs.progress import progress
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.kernels.threads import stream_threads
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.model import NGramModel, score_cells
from mt_torch.lm.ngrams import END, START, UNKNOWN
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.select.pool import DECIMALS, Lines, Pool, PoolRanking, read_scores
from mt_torch.select.settings import RankingSettings, Side
from mt_torch.tensors.batching import halving_lines
from mt_torch.tensors.hashing import HashIndex
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import Tokens, byte_tensor, join_lines

EMPTY_SCORE = 99.0  # ARPA's stand-in for the log of zero, negated
_BLOCKS_PER_PART = 4  # of a job that several processes share
_DEFAULTS = RankingSettings()
# The cross-entropy difference of a word that the domain lacks. The models' own would be noise.
UNKNOWN_DIFFERENCE = 1.0


class Encoder:
    """Turns one side's lines into the tokens that are scored."""

    def __init__(self, settings: RankingSettings, side: Side) -> None:
        self._pipeline = None
        if language := settings.source_language if side == "source" else settings.target_language:
            self._pipeline = TextPipeline(TextSettings(language, side=side))

    def read(self, text: TextLike) -> Text:
        if isinstance(text, str | PathLike):
            return self.text(read_blocks(text))
        return self.text([Block(join_lines(as_lines(text)), 1)])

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


class PerplexityScorer:
    """The cross-entropy under the in-domain model (FBK 2.3), where `<unk>` is the rarest word."""

    def __init__(self, model: NGramModel) -> None:
        self.model = model
        # Literal markers are unknown words: <s> would otherwise have a probability of 1.
        hashes = model.vocabulary.tokens.hashes.clone()
        hashes[[model.start_word, model.end_word]] = int(hashes[model.unknown_word])
        self._words = HashIndex.build(hashes.to(model.device))

    def __call__(self, tokens: Tokens) -> Tensor:
        """Float64 [lines], from tokens on the model's device."""
        words = self._words.find(tokens.hashes, self.model.unknown_word)
        gains = self._gains(Ragged(words, tokens.offsets))
        return gains.totals().div_(gains.lengths).neg_()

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
        unknown = score_cells(ids, ids.values == self.model.unknown_word)
        gains.values.index_fill_(0, unknown, -UNKNOWN_DIFFERENCE)
        return gains


def _halves(ids: Ragged) -> tuple[Tensor, Tensor]:
    """The rows whose word ids have an even sum, and the others."""
    is_odd = offsets_of(ids.values)[ids.offsets].diff() % 2 == 1
    return (~is_odd).nonzero().squeeze(1), is_odd.nonzero().squeeze(1)


def rank_pool(
    pool: Pool,
    in_domain: TextLike | None,
    settings: RankingSettings = _DEFAULTS,
    in_domain_source: TextLike | None = None,
    device: Device = "auto",
    task: Task = IN_MEMORY,
) -> PoolRanking:
    """Score every line against `in_domain` target text, source text, or both with their sum."""
    paths = {"source": in_domain_source, "target": in_domain}
    for side in settings.scored_sides:
        pool.side(side)
        if paths[side] is None and settings.method != "random":
            option = "--in-domain-source" if side == "source" else "--in-domain"
            raise InputError(f"scoring the {side} side needs {option}")
    sides = []
    for side in settings.scored_sides:
        encoder, path = Encoder(settings, side), paths[side]
        scorer = None
        if path is not None and settings.method != "random":
            scorer = _fit_scorer(pool, side, encoder, path, settings, choose_device(device))
        sides.append(_score_side(pool.side(side), encoder, scorer, task.given(side)))
    scores = torch.stack([side.scores for side in sides]).sum(0)
    if settings.method == "random":
        scores.uniform_(generator=torch.Generator(CPU).manual_seed(settings.seed))
    for side_ranking in sides:
        scores.masked_fill_(side_ranking.lengths == 0, EMPTY_SCORE)
    # As they are written, so that a cut from a file of scores is the same.
    scores = scores.double().round_(decimals=DECIMALS).float()
    return PoolRanking(scores, sides[-1].lengths, sides[-1].sizes)


def load_ranking(pool: Pool, scores: StrPath, settings: RankingSettings = _DEFAULTS) -> PoolRanking:
    """The ranking that a file of scores gives. Only the pool's tokens are counted again."""
    side = settings.scored_sides[-1]
    values = read_scores(scores, sum(lines.count for lines in pool.side(side)))
    counted = _score_side(pool.side(side), Encoder(settings, side), None, IN_MEMORY)
    return PoolRanking(values, counted.lengths, counted.sizes)


def _fit_scorer(
    pool: Pool,
    side: Side,
    encoder: Encoder,
    in_domain: TextLike,
    settings: RankingSettings,
    device: torch.device,
) -> PerplexityScorer:
    text, path = (
        encoder.read(in_domain),
        in_domain if isinstance(in_domain, str | PathLike) else None,
    )
    model = estimate_kneser_ney(text.to(device), settings.order, path=path)
    if settings.method == "perplexity":
        return PerplexityScorer(model)
    # Each half of the sample has as many lines as the in-domain text.
    return DifferenceScorer(model, encoder.text([pool.sample(side, 2 * len(text), settings.seed)]))


def _score_side(
    corpora: Sequence[Lines], encoder: Encoder, scorer: PerplexityScorer | None, task: Task
) -> PoolRanking:
    """Without a scorer, the scores are 0."""

    def score_lines(data: bytes) -> tuple[Tensor, Tensor]:
        tokens = Tokens.split(byte_tensor(data).to(scorer.model.device if scorer else CPU))
        lengths = tokens.offsets.diff().int()
        scores = scorer(tokens) if scorer else torch.zeros_like(lengths)
        advance(len(lengths))
        return scores.float().cpu(), lengths.cpu()

    def score_block(origin: StrPath, block: Block) -> list[tuple[Tensor, Tensor]]:
        return halving_lines(score_lines, encoder.encode(clean_block(block, origin)))

    def score_part(origin: StrPath, blocks: Iterator[Block]) -> Tensors:
        scored = stream_threads(partial(score_block, origin), blocks)
        scores, lengths = zip(*chain.from_iterable(scored), strict=True)
        return {"scores": torch.cat(scores), "lengths": torch.cat(lengths)}

    results, sizes = [], []
    with progress("Scoring lines") as advance:
        for number, lines in enumerate(corpora):
            parts = _parts(lines.blocks(), sys.maxsize if task.folder is None else _BLOCKS_PER_PART)
            scored = list(task.map(f"corpus {number}", partial(score_part, lines.origin), parts))
            sizes.append(sum(len(part["scores"]) for part in scored))
            results += scored
    if not results:
        raise InputError("has no lines to select from", corpora[0].origin)
    scores, lengths = (
        torch.cat([part[name] for part in results]) for name in ("scores", "lengths")
    )
    return PoolRanking(scores, lengths, sizes)


def _parts(blocks: Iterator[Block], size: int) -> Iterator[Iterator[Block]]:
    """Runs of `size` blocks, which are read as they are used, or else skipped."""
    for _, run in groupby(enumerate(blocks), lambda numbered: numbered[0] // size):
        yield (block for _, block in run)
