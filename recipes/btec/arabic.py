"""BTEC Arabic-English, from section 1 of "FBK @ IWSLT 2010": Tables 1 and 4.

Does splitting clitics off cut the unknown words, and does a second phrase table help?
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.btec_settings import ArabicSettings as Settings
from mt_torch.experiment.launch import launch
from mt_torch.experiment.segmentation import count_tokens
from mt_torch.experiment.systems import Output, Trained, train, translate
from mt_torch.preprocess.morphology.settings import MorphologySettings

if TYPE_CHECKING:
    from mt_torch.experiment.btec_data import ArabicData
    from mt_torch.experiment.run import Run


def recipe(run: Run, settings: Settings, data: ArabicData) -> None:
    report, news = run.report, data.splits.get("news")

    # The primary system segments the Arabic. The contrastive one adds a table from news, in
    # "either" mode: each table has weights of its own, and MERT tunes them all together.
    segmented = settings.training
    unsegmented = replace(segmented, morphology=MorphologySettings(("none",)))
    designs = {"unsegmented": unsegmented, "btec": segmented}
    if news:
        designs["btec+news"] = segmented
    else:
        report.warn(
            "There is no news corpus, so the second table is left out. Put news.ar and news.en "
            "beside the training set, or download News Commentary with second_table=dataset."
        )

    def build(name: str) -> Trained:
        background = [data.splits["news"]] if name == "btec+news" else []
        return train(run, name, data.train, designs[name], data.dev, background=background)

    def test(name: str) -> dict[str, Output]:
        sets = data.test_sets.items()
        return {part: translate(run, systems[name], corpus, part) for part, corpus in sets}

    systems = run.each(designs, build)
    outputs = run.each(designs, test)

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


if __name__ == "__main__":
    launch(recipe, Settings, __file__)
