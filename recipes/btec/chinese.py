"""BTEC Chinese-English, from "I2R's Machine Translation System for IWSLT 2009": Tables 1 to 7.

Four systems are each rescored, and then combined by n-gram expansion and by a weighted vote.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from btec_settings import ChineseSettings
from mt_torch.experiment.command import launch

if __name__ == "__main__":  # Here, so that --help need not wait for the imports below.
    launch(ChineseSettings, __file__)

import list_steps
from btec_data import ChineseData as DataModule
from list_steps import EXPANSION, LISTS, MODELS, VOTE, DecodedLists, ListScorer, finish
from mt_torch.experiment.data import gather
from mt_torch.experiment.qualities import report_qualities
from mt_torch.experiment.report import RunReport
from mt_torch.experiment.run import Run
from mt_torch.experiment.systems import CASELESS, Output, Scoring, train, translate
from mt_torch.system.build import Blueprint
from mt_torch.system.settings import TrainingSettings


class Trial(NamedTuple):
    """A test set, and the sets that join training once all weights are tuned."""

    part: str
    added: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.part} (+{'+'.join(self.added)})" if self.added else self.part


DEV, TEST, TEST_WITH_DEV = TRIALS = Trial("dev"), Trial("test"), Trial("test", ("dev",))
OFFICIAL, FINAL = Trial("official", ("dev",)), Trial("official", ("dev", "test"))


@dataclass
class Method:
    """Sections 2 to 4 of the paper. Each result is a cached step, however often it is asked for."""

    settings: ChineseSettings
    data: DataModule
    run: Run
    report: RunReport
    designs: dict[str, TrainingSettings]
    members: list[str]  # the designs that are rescored and combined
    systems: dict[str, Blueprint] = field(default_factory=dict)

    def system(self, name: str, trial: Trial) -> Blueprint:
        """5.4.1: tune on dev, then train again on more data and keep the weights."""
        if (full_name := "+".join([name, *trial.added])) not in self.systems:
            weights = self.system(name, DEV).weights if trial.added else None
            data = self.data.joined_by(trial.added)
            self.systems[full_name] = train(self.run, full_name, data, self.designs[name], weights)
        return self.systems[full_name]

    def decoded(self, name: str, trial: Trial) -> Output:
        system, corpus = self.system(name, trial), self.data.splits[trial.part]
        return translate(self.run, system, corpus, trial.part)

    def lists(self, name: str, trial: Trial) -> DecodedLists:
        system, corpus = self.system(name, trial), self.data.splits[trial.part]
        folder = list_steps.decode(self.run, system, corpus.source, self.settings.list_size)
        return DecodedLists(f"{name}, {trial}", folder / LISTS, corpus, system)

    def scorer(self, trial: Trial) -> ListScorer:
        corpus = gather(self.data.joined_by(trial.added).train_dataloader())["train"]
        folder = list_steps.train_rescoring(self.run, corpus, self.settings.rescorer())
        return ListScorer(folder / MODELS, self.settings.features)

    def rescored(self, name: str, trial: Trial) -> DecodedLists:
        """3: add global features to a system's lists, and rerank them."""
        dev, lists, tuning = self.lists(name, DEV), self.lists(name, trial), self.settings.reranking
        tuned = list_steps.tune_rescoring(self.run, dev, self.scorer(DEV), tuning)
        folder = list_steps.rescore(self.run, lists, self.scorer(trial), tuned)
        return replace(lists, name=f"{name} rescored, {trial}", file=folder / LISTS)

    def combined(self, trial: Trial) -> tuple[DecodedLists, DecodedLists]:
        """4: expand the n-grams of all rescored lists, then let that and the systems vote."""
        dev, lists = ([self.rescored(name, t) for name in self.members] for t in (DEV, trial))
        tuning = self.settings.combination
        tuned = list_steps.tune_combination(self.run, dev, self.scorer(DEV), tuning)
        folder = list_steps.combine(self.run, lists, self.scorer(trial), tuned)
        return (
            replace(lists[0], name=f"expansion, {trial}", file=folder / EXPANSION),
            replace(lists[0], name=f"vote, {trial}", file=folder / VOTE),
        )

    def tabulate(
        self, names: Iterable[str], output: Callable[[str, Trial], Output]
    ) -> dict[str, dict[str, Output]]:
        """A row of all trials for each name."""
        return self.run.each(names, lambda name: {str(t): output(name, t) for t in TRIALS})


def recipe(settings: ChineseSettings, data: DataModule, run: Run, report: RunReport) -> None:
    # Lavender is the stack decoder, and the three variations of Tranyu are the BTG decoder's.
    lavender = replace(settings.training, parser=None)
    btg = replace(settings.training, search=settings.btg_search)
    members = {"Lavender": lavender, "Bound": replace(btg, variant="bound", parser=None)}
    if btg.parser:
        members |= {"UniBrack": replace(btg, variant="bracket"), "LAR": replace(btg, variant="lar")}
    else:
        report.warn("No parser is set (training.parser), so UniBrack and LAR are left out.")

    # The aligner trains by agreement, as Berkeley's does. Without that, it stands in for GIZA++.
    giza, independent = (settings.giza_heuristic,), replace(lavender.aligner, agreement=False)
    alignments = {name: replace(lavender, heuristics=(name,)) for name in lavender.heuristics} | {
        "independent": replace(lavender, aligner=independent, heuristics=giza),
        "both aligners": replace(lavender, independent_heuristics=giza),
    }

    method = Method(settings, data, run, report, alignments | members, list(members))
    compare_alignments(method)
    best = rescore_each_system(method)
    combine_systems(method, best)
    submit(method, best)
    report.samples(f"Translations by {best}, before rescoring", method.decoded(best, TEST))
    vote = {str(trial): finish(run, method.combined(trial)[1]) for trial in (DEV, TEST)}
    report_qualities(report, data, lavender, {"Vote": vote})


def compare_alignments(method: Method) -> None:
    report, heuristics = method.report, method.settings.training.heuristics
    found = method.tabulate(
        [*heuristics, "Lavender", "independent", "both aligners"], method.decoded
    )
    first, together = heuristics[0], found["Lavender"]

    baseline = {"dev": method.decoded(first, DEV), "test": method.decoded(first, TEST)}
    rows = {"Baseline": baseline, "+dev": {"test": method.decoded(first, TEST_WITH_DEV)}}
    report.scores("Table 1: Adding the dev set to training", rows, baseline="Baseline")

    rows = {name: found[name] for name in heuristics} | {"+".join(heuristics): together}
    report.scores("Table 2: One phrase table from several heuristics", rows, baseline=first)
    report.text("“test (+dev)” is translated after dev has joined training, with the weights kept.")

    rows = {"agreement": together} | {
        name: found[name] for name in ("independent", "both aligners")
    }
    report.scores("Table 3: One phrase table from two aligners", rows, baseline="agreement")
    report.text(
        "HMMs trained by agreement stand in for Berkeley's, and independent ones for GIZA++."
    )


def rescore_each_system(method: Method) -> str:
    """Returns the system that is best on dev after rescoring."""
    run, names = method.run, method.members
    before = method.tabulate(names, method.decoded)
    after = method.tabulate(names, lambda name, trial: finish(run, method.rescored(name, trial)))
    rows: dict[str, dict[str, Output]] = {}
    for name in names:
        rows |= {name: before[name], f"{name} rescored": after[name]}
    baselines = {f"{name} rescored": name for name in names}
    bleu = method.report.scores("Table 4: Rescoring", rows, baselines)
    method.report.text("Lavender is the stack decoder, and the others are the BTG decoder.")
    method.report.dot_plot("Table 4", bleu)
    return max(names, key=lambda name: bleu["dev"][f"{name} rescored"])


def combine_systems(method: Method, best: str) -> None:
    run, single = method.run, "Best single system"
    combined = run.each(TRIALS, method.combined)
    rows = {
        single: {str(trial): finish(run, method.rescored(best, trial)) for trial in TRIALS},
        "Expansion": {str(trial): finish(run, combined[trial][0]) for trial in TRIALS},
        "Vote": {str(trial): finish(run, combined[trial][1]) for trial in TRIALS},
    }
    bleu = method.report.scores("Table 5: System combination", rows, baseline=single)
    method.report.text(
        f"After rescoring, {best} is the best system on dev. The paper's was UniBrack."
    )
    method.report.dot_plot("Table 5", bleu)

    # 5.3: remove the unknown words, and restore case.
    (_, vote), part = combined[TEST_WITH_DEV], str(TEST_WITH_DEV)
    cleaned = {part: finish(run, vote, remove_unknown=True)}
    rows = {"Vote": {part: finish(run, vote)}, "Post-processed": cleaned, "Case-sensitive": cleaned}
    scoring = dict.fromkeys(rows, CASELESS) | {"Case-sensitive": Scoring(lowercase=False)}
    method.report.scores("Table 6: Post-processing", rows, {"Post-processed": "Vote"}, scoring)


def submit(method: Method, best: str) -> None:
    """5.4.6: the test set joins training too, and a further set is scored with case."""
    run = method.run
    run.each(product(method.members, (OFFICIAL, FINAL)), lambda job: method.rescored(*job))
    combined = run.each((OFFICIAL, FINAL), method.combined)
    runs = {
        "Primary: vote": combined[FINAL][1],
        "Contrastive 1: vote, without test": combined[OFFICIAL][1],
        "Contrastive 2: expansion": combined[FINAL][0],
        "Contrastive 3: best single system": method.rescored(best, FINAL),
    }
    rows = {name: {"official": finish(run, runs[name], remove_unknown=True)} for name in runs}
    title, cased = "Table 7: The submitted runs, case-sensitive", Scoring(lowercase=False)
    method.report.scores(title, rows, baseline="Primary: vote", scoring=cased)
