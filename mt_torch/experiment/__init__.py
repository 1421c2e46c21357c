"""What the recipes run on: settings, data, cached steps on Lightning Fabric, and reports."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.experiment.command import launch as launch
    from mt_torch.experiment.data import CorpusData as CorpusData
    from mt_torch.experiment.report import RunReport as RunReport
    from mt_torch.experiment.run import Run as Run
    from mt_torch.experiment.settings import RecipeSettings as RecipeSettings
    from mt_torch.experiment.systems import train as train
    from mt_torch.experiment.systems import translate_sets as translate_sets
    from mt_torch.jobs.steps import step as step
    from mt_torch.jobs.steps import value_step as value_step
else:
    __getattr__, __dir__ = lazy_exports(__name__)
