"""BTEC Turkish-English, from section 1 of "FBK @ IWSLT 2010": Tables 3 and 5.

Which suffixes should be split off, and does a lattice of several schemes beat the best of them?
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from mt_torch.experiment.btec_settings import TurkishSettings as Settings
from mt_torch.experiment.launch import launch
from mt_torch.experiment.segmentation import lattice_weight_curve
from mt_torch.experiment.systems import Output, Trained, train, translate

if TYPE_CHECKING:
    from mt_torch.experiment.btec_data import BtecData
    from mt_torch.experiment.run import Run


def recipe(run: Run, settings: Settings, data: BtecData) -> None:
    report, training = run.report, settings.training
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

    def build(name: str) -> Trained:
        return train(run, name, data.train, designs[name], data.dev)

    def test(name: str) -> dict[str, Output]:
        sets = data.test_sets.items()
        return {part: translate(run, systems[name], corpus, part) for part, corpus in sets}

    systems = run.each(designs, build)
    outputs = run.each(designs, test)

    rows = {name: outputs[name] for name in [*schemes, lattice]}
    bleu = report.scores("Table 3: Segmentation schemes and their lattice", rows, baseline=coarsest)
    report.dot_plot("Table 3", bleu)

    curve = lattice_weight_curve(run, systems[lattice], data.dev)
    report.line_plot("The weight sweep", {lattice: curve}, "Lattice weight", "Tokenized dev BLEU")
    (weight,) = systems[lattice].weights["InputFeature0"]
    report.text(f"The system's lattice weight is {weight:g}. The paper's was 0.3.")

    rows = {name: outputs[name] for name in [lattice, finest, approximated, coarsest]}
    report.scores("Table 5: The primary and the contrastive runs", rows, baseline=coarsest)
    report.samples("Translations by the primary system", outputs[lattice]["test"])


if __name__ == "__main__":
    launch(recipe, Settings, __file__)
