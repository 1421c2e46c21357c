"""From in-domain text and a pool to the files of the selected lines."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mt_torch.corpus.lines import open_output
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import open_job
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.writing import refuse_existing
from mt_torch.kernels.devices import Device
from mt_torch.select.curve import DevPerplexity, check_plot, format_curve, plot_curves
from mt_torch.select.pool import Pool
from mt_torch.select.ranking import Ranking
from mt_torch.select.scoring import load_ranking, rank_pool
from mt_torch.select.settings import Cut, RankingSettings

logger = logging.getLogger(__name__)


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


def _write_cut(pool: Pool, ranking: Ranking, cut: Cut, output: StrPath) -> None:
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
