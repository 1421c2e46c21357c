"""The rows that every recipe adds to its paper's: what `train` makes at each quality."""

from collections.abc import Mapping

from mt_torch.experiment.data import CorpusData
from mt_torch.experiment.report import RunReport
from mt_torch.experiment.systems import Output, train, translate_sets
from mt_torch.system.settings import Quality, TrainingSettings


def report_qualities(
    report: RunReport,
    data: CorpusData,
    training: TrainingSettings,
    beside: Mapping[str, Mapping[str, Output]],
) -> None:
    """`beside` has the dev and test outputs of some of the paper's systems."""
    run, data = report.run, data.with_splits(official=None)

    def translate(quality: Quality) -> dict[str, Output]:
        return translate_sets(
            run, train(run, quality, data, training.updated(quality=quality)), data
        )

    if qualities := run.settings.qualities:
        found = run.each(qualities, translate)
        rows = {**beside, **{str(quality): outputs for quality, outputs in found.items()}}
        report.scores("Qualities: The paper's systems beside those of train", rows, qualities[0])
