"""BTEC Arabic-English, from section 1 of "FBK @ IWSLT 2010": Tables 1 and 4.

Does splitting clitics off cut the unknown words, and does a second phrase table help?
"""

from dataclasses import replace
from typing import Literal

from btec_settings import ArabicSettings
from mt_torch.experiment.command import launch

if __name__ == "__main__":  # Here, so that --help need not wait for the imports below.
    launch(ArabicSettings, __file__)

from btec_data import ArabicData as DataModule
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.qualities import report_qualities
from mt_torch.experiment.report import RunReport
from mt_torch.experiment.run import Run
from mt_torch.experiment.systems import train, translate_sets
from mt_torch.jobs.steps import Steps, value_step
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.system.build import Blueprint


def recipe(settings: ArabicSettings, data: DataModule, run: Run, report: RunReport) -> None:
    # The primary system segments the Arabic. The contrastive one adds a table from news, in
    # "either" mode: each table has weights of its own, and MERT tunes them all together.
    segmented, btec_only = settings.training, data.with_splits(news=None)
    unsegmented = replace(segmented, morphology=MorphologySettings(("none",)))
    designs = {"unsegmented": (btec_only, unsegmented), "btec": (btec_only, segmented)}
    if news := data.splits.get("news"):
        designs["btec+news"] = data, segmented
    else:
        report.warn(
            "There is no news corpus, so the second table is left out. Put news.ar and news.en "
            "beside the training set, or download News Commentary with second_table=dataset."
        )
    systems = run.each(designs, lambda name: train(run, name, *designs[name]))
    outputs = run.each(designs, lambda name: translate_sets(run, systems[name], data))

    btec, tests = systems["btec"], [data.dev, data.test]
    counts = {
        "Arabic words": count_tokens(run, btec, "source words", data.train, tests),
        "Arabic segments": count_tokens(run, btec, "source segments", data.train, tests),
        "English words": count_tokens(run, btec, "target words", data.train, tests),
    }
    if news:
        both = ParallelCorpus.concatenate([data.train, news])
        with_news = count_tokens(run, systems["btec+news"], "source segments", both, tests)
        counts["Arabic segments, with news"] = with_news
    columns = ["train tokens", "vocabulary", "dev tokens", "dev OOV %", "test tokens", "test OOV %"]
    report.table("Table 1: The effect of segmentation on the corpus", columns, counts)

    bleu = report.scores("Table 4: One phrase table against two", outputs, baseline="btec")
    report.dot_plot("Table 4", bleu)
    report.samples("Translations by the primary system", outputs["btec"]["test"])
    report_qualities(report, btec_only, segmented, {n: outputs[n] for n in designs if n != "btec"})


@value_step("token counts")
def count_tokens(
    steps: Steps,
    system: Blueprint,
    kind: Literal["source words", "source segments", "target words"],
    training: ParallelCorpus,
    tests: list[ParallelCorpus],
) -> list[float]:
    """Training's tokens and distinct tokens; then each test set's tokens and % of unseen ones."""
    source, target = system.pipelines(steps.device)
    encoders = {
        "source words": lambda corpus: source.words(corpus.source),
        "source segments": lambda corpus: source.encode(corpus.source),
        "target words": lambda corpus: target.words(corpus.target),
    }
    known, *others = (" ".join(encoders[kind](corpus)).split() for corpus in (training, *tests))
    vocabulary = set(known)
    figures: list[float] = [len(known), len(vocabulary)]
    for tokens in others:
        unseen = sum(token not in vocabulary for token in tokens)
        figures += [len(tokens), 100 * unseen / max(len(tokens), 1)]
    return figures
