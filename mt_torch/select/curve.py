"""Dev perplexity against the share of the pool that is kept, as in FBK's figure 2."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch

from mt_torch.errors import InputError, StrPath, require_extra
from mt_torch.jobs.progress import progress
from mt_torch.jobs.writing import atomic_file
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.select.encoding import Encoder
from mt_torch.select.pool import Pool
from mt_torch.select.ranking import Ranking
from mt_torch.select.settings import Cut, RankingSettings
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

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

    def curve(self, ranking: Ranking, cuts: Sequence[Cut]) -> list[Point]:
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
