"""A whole selection: rank a pool, choose the share by dev perplexity (FBK figure 2), and write."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch

from mt_torch.corpus.lines import open_output
from mt_torch.errors import InputError, StrPath, require_extra
from mt_torch.jobs.parts import open_job
from mt_torch.jobs.progress import progress
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.writing import atomic_file, refuse_existing
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.select.pool import Pool, PoolRanking
from mt_torch.select.scoring import Encoder, load_ranking, rank_pool
from mt_torch.select.settings import Cut, RankingSettings
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

CURVE_ORDER = 3
_PLOT_ENDINGS = (".png", ".svg", ".pdf")


class Point(NamedTuple):
    cut: Cut
    sentences: int
    tokens: int
    perplexity: float


class DevPerplexity:
    """Judges selections by a trigram model of the in-domain text and the kept target lines.

    Every model has the words of the in-domain text, the whole pool and the dev set, so that none
    gains by knowing fewer.
    """

    def __init__(
        self,
        pool: Pool,
        in_domain: StrPath,
        dev: StrPath,
        settings: RankingSettings,
        device: Device = "auto",
    ) -> None:
        self.pool, self.device = pool, choose_device(device)
        self.encoder = Encoder(settings, "target")
        self.dev, self.in_domain = self.encoder.read(dev), self.encoder.read(in_domain)
        if len(self.dev.ids.values) == 0:
            raise InputError("has no words to measure perplexity on", dev)

    @cached_property
    def text(self) -> Text:
        """The pool's whole target side."""
        masks = [torch.ones(n.count, dtype=torch.bool, device="cpu") for n in self.pool.targets]
        return self.encoder.text(self.pool.kept("target", masks, cleaned=True))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        texts = self.in_domain, self.text, self.dev
        return Vocabulary.union([text.vocabulary for text in texts])[0]

    def curve(self, ranking: PoolRanking, cuts: Sequence[Cut]) -> list[Point]:
        points = []
        with progress("Trying shares", len(cuts)) as advance:
            for cut in cuts:
                kept = self.text.select(torch.cat(ranking.keep(cut)).nonzero().squeeze(1))
                points.append(Point(cut, len(kept), len(kept.ids.values), self._perplexity(kept)))
                advance(1)
        return points

    def _perplexity(self, kept: Text) -> float:
        text = Text.concatenate([self.in_domain, kept]).to(self.device)
        model = estimate_kneser_ney(text, CURVE_ORDER, vocabulary=self.vocabulary)
        dev = self.dev.select(self.dev.ids.lengths.nonzero().squeeze(1))
        return 10 ** -float(model.score_words(dev.ids_in(model.vocabulary)).values.double().mean())


def format_curve(points: Sequence[Point]) -> str:
    rows = (f"{p.cut.share:g}\t{p.sentences}\t{p.tokens}\t{p.perplexity:.2f}" for p in points)
    return "\n".join(["share\tsentences\ttokens\tperplexity", *rows])


def check_plot(path: StrPath) -> None:
    """Raise if `plot_curves` would, before any work is done for it."""
    if Path(path).suffix.lower() not in _PLOT_ENDINGS:
        raise InputError(f"a plot's name must end in {', '.join(_PLOT_ENDINGS)}", path)
    require_extra("plot")


def plot_curves(curves: Mapping[str, Sequence[Point]], path: StrPath) -> None:
    """Draw one line for each named curve."""
    check_plot(path)
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        shares = [100 * point.cut.share for point in points]
        axes.plot(shares, [point.perplexity for point in points], marker="o", label=name)
        axes.set(xlabel=f"Share of the pool's {points[0].cut.unit} (%)", ylabel="Dev perplexity")
    axes.legend()
    with atomic_file(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:] or None)


@dataclass(frozen=True)
class SelectionFiles:
    in_domain: StrPath | None = None  # target text
    in_domain_source: StrPath | None = None
    ready_scores: StrPath | None = None  # from an earlier run, in place of scoring
    dev: StrPath | None = None  # target text, which chooses among several cuts
    scores: StrPath | None = None  # to write
    plot: StrPath | None = None
    output: StrPath | None = None  # a new folder; `-` prints the lines of a pool without sources

    def __post_init__(self) -> None:
        if self.output not in (None, "-"):
            refuse_existing(self.output)
        if self.dev is not None and self.in_domain is None:
            raise InputError("--dev needs the target text of the domain too, as --in-domain")
        if self.dev is not None and (self.in_domain == "-" or Path(self.in_domain or "").is_fifo()):
            raise InputError("with --dev, --in-domain is read twice and must be a file")
        if self.plot is not None:
            if self.dev is None:
                raise InputError("--plot draws dev perplexity, so it needs --dev")
            check_plot(self.plot)


def select_data(
    pool: Pool,
    files: SelectionFiles,
    settings: RankingSettings,
    cuts: Sequence[Cut],
    device: Device = "auto",
    resources: Resources = ALL_MEMORY,
) -> None:
    """Rank the pool and write what `files` names, for the one cut or the best on dev."""
    if len(cuts) > 1 and files.dev is None:
        raise InputError("only --dev can choose among several shares")
    if files.output == "-" and pool.sources:
        raise InputError("pairs need a folder to be written to; give --output")
    judge = None
    if files.dev is not None and files.in_domain is not None:
        judge = DevPerplexity(pool, files.in_domain, files.dev, settings, device)
    inputs = [lines.identity for lines in (*pool.targets, *pool.sources)]
    inputs += [path and Path(path) for path in (files.in_domain, files.in_domain_source)]
    with open_job(files.output or "-", resources) as job:
        task = job.task("pool scores", [*inputs, settings])
        if files.ready_scores is None:
            domain = files.in_domain, settings, files.in_domain_source
            ranking = rank_pool(pool, *domain, device, task)
        else:
            ranking = load_ranking(pool, files.ready_scores, settings)
        task.dismiss_others()
        if files.scores is not None:
            ranking.write_scores(files.scores)
        cut = cuts[0]
        if judge is not None:
            points = judge.curve(ranking, cuts)
            cut = min(points, key=lambda point: point.perplexity).cut
            logger.info("%s\nThe best share is %g.", format_curve(points), cut.share)
            if files.plot is not None:
                plot_curves({settings.method: points}, files.plot)
        if files.output is not None:
            _write_cut(pool, ranking, cut, files.output)


def _write_cut(pool: Pool, ranking: PoolRanking, cut: Cut, output: StrPath) -> None:
    keep = ranking.keep(cut)
    if output == "-":
        with open_output(output) as stream:
            stream.writelines(block.data for block in pool.kept("target", keep))
    else:
        pool.write(keep, output)
    for lines, mask, lengths in zip(
        pool.targets, keep, ranking.lengths.split(list(ranking.sizes)), strict=True
    ):
        logger.info(
            f"{lines.name}: kept {int(mask.sum()):,} of {len(mask):,} lines, "
            f"{int(lengths[mask].sum()):,} of {int(lengths.sum()):,} tokens."
        )
