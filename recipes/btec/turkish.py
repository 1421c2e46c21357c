"""BTEC Turkish-English, from section 1 of "FBK @ IWSLT 2010": Tables 3 and 5.

Which suffixes should be split off, and does a lattice of several schemes beat the best of them?
"""

from btec_settings import TurkishSettings
from mt_torch.experiment.command import launch

if __name__ == "__main__":  # Here, so that --help need not wait for the imports below.
    launch(TurkishSettings, __file__)

from btec_data import BtecData as DataModule
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.qualities import report_qualities
from mt_torch.experiment.report import RunReport
from mt_torch.experiment.run import Run
from mt_torch.experiment.systems import train, translate_sets
from mt_torch.jobs.steps import Steps, value_step
from mt_torch.system.build import Blueprint
from mt_torch.system.tuning import sweep_lattice_weight


def recipe(settings: TurkishSettings, data: DataModule, run: Run, report: RunReport) -> None:
    training = settings.training
    merged = sorted({scheme.upper() for scheme in training.morphology.schemes})
    coarsest, finest = merged[0], merged[-1]

    # One system for each scheme.
    schemes = dict.fromkeys([coarsest, *map(str.upper, settings.schemes), finest])
    designs = {scheme: settings.single_scheme(scheme) for scheme in schemes}

    # The primary system is trained on the corpus under three schemes, and decodes their lattice.
    # Its weights are tuned on the finest scheme, and the lattice's own is then found by a sweep.
    lattice = "+".join(merged).replace("+MS", "+")
    designs[lattice] = training

    # Lexical approximation offers the three most similar known words for an unknown one.
    approximated = f"{coarsest} with approximation"
    designs[approximated] = settings.single_scheme(coarsest, approximate=True)

    systems = run.each(designs, lambda name: train(run, name, data, designs[name]))
    outputs = run.each(designs, lambda name: translate_sets(run, systems[name], data))

    rows = {name: outputs[name] for name in [*schemes, lattice]}
    bleu = report.scores("Table 3: Segmentation schemes and their lattice", rows, baseline=coarsest)
    report.dot_plot("Table 3", bleu)

    curve = lattice_weight_curve(run, systems[lattice], data.dev)
    report.line_plot("The weight sweep", {lattice: curve}, "Lattice weight", "Tokenized dev BLEU")
    (weight,) = (systems[lattice].weights or {})["InputFeature0"]
    report.text(f"The system's lattice weight is {weight:g}. The paper's was 0.3.")

    rows = {name: outputs[name] for name in [lattice, finest, approximated, coarsest]}
    report.scores("Table 5: The primary and the contrastive runs", rows, baseline=coarsest)
    report.samples("Translations by the primary system", outputs[lattice]["test"])
    report_qualities(report, data, training, {name: outputs[name] for name in (coarsest, finest)})


@value_step("lattice weight curve")
def lattice_weight_curve(
    steps: Steps, system: Blueprint, dev: ParallelCorpus
) -> list[tuple[float, float]]:
    """BLEU on `dev`, over the system's own tokens, under each weight of the lattice's scores."""
    return list(sweep_lattice_weight(system.load(steps.device), dev).items())
