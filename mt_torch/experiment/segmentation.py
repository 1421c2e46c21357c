"""Steps that measure a source segmentation. Importing this does not load torch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.systems import Trained

if TYPE_CHECKING:
    from mt_torch.experiment.run import Run

Tokens = Literal["source words", "source segments", "target words"]


def count_tokens(
    run: Run, system: Trained, kind: Tokens, train: ParallelCorpus, tests: Sequence[ParallelCorpus]
) -> list[float]:
    """Training's tokens and distinct tokens; then each test set's tokens and % of unseen ones."""

    def compute() -> list[float]:
        translator = system.load(run.device)
        side = translator.target if kind == "target words" else translator.source
        assert side is not None
        encode = side.encode if kind == "source segments" else side.words
        known, *others = (
            " ".join(encode(corpus.target if kind == "target words" else corpus.source)).split()
            for corpus in (train, *tests)
        )
        vocabulary = set(known)
        figures: list[float] = [len(known), len(vocabulary)]
        for tokens in others:
            unseen = sum(token not in vocabulary for token in tokens)
            figures += [len(tokens), 100 * unseen / max(len(tokens), 1)]
        return figures

    return run.value("token counts", (system, kind, train, tests), compute)


def lattice_weight_curve(
    run: Run, system: Trained, dev: ParallelCorpus
) -> list[tuple[float, float]]:
    """BLEU on `dev`, over the system's own tokens, under each weight of the lattice's scores."""

    def compute() -> list[tuple[float, float]]:
        from mt_torch.system.lattice_sweep import sweep_lattice_weight

        return list(sweep_lattice_weight(system.load(run.device), dev).items())

    return run.value("lattice weight curve", (system, dev), compute)
