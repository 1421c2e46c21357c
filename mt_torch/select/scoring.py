"""Scores a pool against in-domain text (FBK 2.3), a block at a time."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, groupby

import torch
from torch import Tensor

from mt_torch.corpus.lines import Block, clean_block
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import IN_MEMORY, Task, Tensors
from mt_torch.jobs.progress import progress
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.kernels.threads import stream_threads
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.select.encoding import Encoder
from mt_torch.select.pool import Lines, Pool
from mt_torch.select.ranking import DECIMALS, Ranking, read_scores
from mt_torch.select.scorers import DifferenceScorer, PerplexityScorer
from mt_torch.select.settings import RankingSettings, Side
from mt_torch.tensors.batching import halving_lines
from mt_torch.tensors.tokens import Tokens, byte_tensor

EMPTY_SCORE = 99.0  # ARPA's stand-in for the log of zero, negated
_BLOCKS_PER_PART = 4  # of a job that several processes share
_DEFAULTS = RankingSettings()


def rank_pool(
    pool: Pool,
    in_domain: StrPath | None,
    settings: RankingSettings = _DEFAULTS,
    in_domain_source: StrPath | None = None,
    device: Device = "auto",
    task: Task = IN_MEMORY,
) -> Ranking:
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
    return Ranking(scores, sides[-1].lengths, sides[-1].sizes)


def load_ranking(pool: Pool, scores: StrPath, settings: RankingSettings = _DEFAULTS) -> Ranking:
    """The ranking that a file of scores gives. Only the pool's tokens are counted again."""
    side = settings.scored_sides[-1]
    values = read_scores(scores, sum(lines.count for lines in pool.side(side)))
    counted = _score_side(pool.side(side), Encoder(settings, side), None, IN_MEMORY)
    return Ranking(values, counted.lengths, counted.sizes)


def _fit_scorer(
    pool: Pool,
    side: Side,
    encoder: Encoder,
    path: StrPath,
    settings: RankingSettings,
    device: torch.device,
) -> PerplexityScorer:
    text = encoder.read(path)
    model = estimate_kneser_ney(text.to(device), settings.order, path=path)
    if settings.method == "perplexity":
        return PerplexityScorer(model)
    sizes = [lines.count for lines in pool.side(side)]
    generator = torch.Generator(CPU).manual_seed(settings.seed)
    # Each half of the sample has as many lines as the in-domain text.
    sampled = torch.randperm(sum(sizes), generator=generator, device=CPU) < 2 * len(text)
    return DifferenceScorer(
        model, encoder.text(pool.kept(side, sampled.split(sizes), cleaned=True))
    )


def _score_side(
    corpora: Sequence[Lines], encoder: Encoder, scorer: PerplexityScorer | None, task: Task
) -> Ranking:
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
    return Ranking(scores, lengths, sizes)


def _parts(blocks: Iterator[Block], size: int) -> Iterator[Iterator[Block]]:
    """Runs of `size` blocks, which are read as they are used, or else skipped."""
    for _, run in groupby(enumerate(blocks), lambda numbered: numbered[0] // size):
        yield (block for _, block in run)
