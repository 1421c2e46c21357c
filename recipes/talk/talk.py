"""TED talks from English into French, from section 2 of "FBK @ IWSLT 2010".

Tables 6 to 9 and Figure 2: how is a small corpus of talks best combined with a large pool of other
text, and what does speech input cost? A confusion network of punctuation then wins some of it back.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from mt_torch.experiment.launch import launch
from mt_torch.experiment.systems import Trained
from mt_torch.experiment.talk.parts import Combination, Fragments, Interpolation
from mt_torch.experiment.talk.settings import TalkSettings as Settings

if TYPE_CHECKING:
    from mt_torch.experiment.run import Run
    from mt_torch.experiment.talk.data import TalkData
    from mt_torch.experiment.talk.models import Models

BASELINE, CONTRASTIVE = "TED / TED", "TED & ALLflt / LLI"
SELECTED = "TED & PPsel / TED & PPsel", "TED & CEsel / TED & CEsel"


def recipe(run: Run, settings: Settings, data: TalkData) -> None:
    from mt_torch.experiment.talk import tables
    from mt_torch.experiment.talk.models import Models

    models = Models(run, settings, data)
    tables.report_corpora("Table 6: The corpora", models)

    designs = combine_corpora(models)
    designs |= select_data(run, settings, models, models.system("TED / ALL", designs["TED / ALL"]))
    systems = run.each(designs, lambda name: models.system(name, designs[name]))
    outputs = run.each(systems, lambda name: models.translate(systems[name]))
    rows = {name: tables.as_tokens(models, output) for name, output in outputs.items()}
    title = "Table 7: Translation models / language models (tokenized, case insensitive)"
    bleu = run.report.scores(title, rows, BASELINE, tables.TOKENS)
    run.report.text(tables.LEGEND)
    run.report.dot_plot("Table 7", bleu)

    primary = max(SELECTED, key=bleu["dev"].__getitem__)
    run.report.text(
        f"The primary system is “{primary}”, the better on dev of the two with selected data. "
        f"The contrastive one, “{CONTRASTIVE}”, has all the data."
    )
    final = {"primary": systems[primary], "contrastive": systems[CONTRASTIVE]}
    run.publish_system("primary", final["primary"].folder)
    postprocess(run, settings, models, final["primary"])
    evaluate(run, settings, models, final | {"baseline": systems[BASELINE]})


def combine_corpora(models: Models) -> dict[str, Combination]:
    """Section 2.2: whole corpora, concatenated, or interpolated linearly (LI) or log-linearly."""
    ted, linear, log_linear = models.talks, Interpolation(models.each), models.each
    return {
        "TED / TED": Combination([ted], [ted]),
        "TED / ALL": Combination([ted], [models.all]),
        "TED / LI": Combination([ted], [linear]),
        "TED / LLI": Combination([ted], log_linear),
        "ALLflt / LLI": Combination([models.all], log_linear),
        "LI / LLI": Combination([linear], log_linear),
        "TED & ALLflt / LLI": Combination([ted, models.pool], log_linear),
    }


def select_data(
    run: Run, settings: Settings, models: Models, system: Trained
) -> dict[str, Combination]:
    """Sections 2.3 and 2.4: the share of the pool that dev BLEU prefers, and its fragments."""
    from mt_torch.experiment.talk import tables
    from mt_torch.experiment.talk.curves import best_share, selection_curves

    curves = selection_curves(models, system)
    title = "Figure 2: The TED table with LMs of selected and of random data (tokenized BLEU)"
    tables.report_curves(title, run, curves, settings.selection.unit)

    # The paper ranks by perplexity. Cross-entropy difference (Moore and Lewis 2010) is added.
    ted, pool = models.talks, models.pool
    by_perplexity = pool.select("PPsel", "perplexity", best_share(curves["perplexity"]))
    by_difference = pool.select("CEsel", "cross-entropy", best_share(curves["cross-entropy"]))
    fragments = Fragments(by_perplexity)
    tables.report_selections("What is selected", models, [by_perplexity, by_difference], fragments)

    designs = {}
    if models.sizes(fragments).pairs:
        designs["TED & FRAG / LLI"] = Combination([ted, fragments], models.each)
    else:
        run.report.warn("PPsel has no parallel fragments, so the FRAG system is left out.")
    for selected in by_perplexity, by_difference:
        both, name = [ted, selected], f"TED & {selected.name}"
        designs[f"TED & ALLflt / {name}"] = Combination([ted, pool], both)
        designs[f"{name} / {name}"] = Combination(both, both)
    return designs


def postprocess(run: Run, settings: Settings, models: Models, primary: Trained) -> None:
    """Section 2.5: the final systems search more widely, and are recased and detokenized."""
    from mt_torch.experiment.talk import tables

    usual, wide = settings.training.search.beam, settings.beams.wide
    beams = sorted({settings.beams.narrow, usual, wide})
    outputs = run.each(beams, lambda beam: models.translate(primary, beam))
    rows = {f"beam {beam}": tables.as_tokens(models, outputs[beam]) for beam in beams}
    title = "A narrow against a wide beam: Tokenized, case insensitive"
    run.report.scores(title, rows, f"beam {usual}", tables.TOKENS)

    cased_tokens = tables.as_cased_tokens(models, outputs[wide], settings.captions)
    forms = {
        "tokenized, case insensitive": (rows[f"beam {wide}"], tables.TOKENS),
        "tokenized, case sensitive": (cased_tokens, replace(tables.TOKENS, lowercase=False)),
        "detokenized, case sensitive": (outputs[wide], tables.CASED),
    }
    tables.report_scored_rows("Table 8: Post-processing", run, forms)
    run.report.samples("Translations by the primary system", outputs[wide]["test"])


def evaluate(run: Run, settings: Settings, models: Models, final: dict[str, Trained]) -> None:
    """Sections 2.5 and 2.6: transcripts against speech, and punctuation as a confusion network."""
    from mt_torch.experiment.talk import tables
    from mt_torch.experiment.talk.speech import Speech

    speech, primary = Speech(run, settings, models.data), replace(final["primary"], name="primary")
    written = run.each(final, lambda name: models.translate(final[name], settings.beams.wide))
    spoken = run.each(final, lambda name: speech.translate(final[name]))
    scoring = replace(tables.CASED, recut=speech.is_recognized)
    inputs = {"Transcript": (written, tables.CASED), speech.name: (spoken, scoring)}
    rows = {f"{kind}, {n}": (found[n], way) for kind, (found, way) in inputs.items() for n in final}
    baselines = {f"{kind}, {name}": f"{kind}, baseline" for kind in inputs for name in final}
    tables.report_scored_rows("Table 9: Final scores (detokenized, cased)", run, rows, baselines)
    run.report.text(speech.describe())

    # Tuning again without marks is the control: it shows what new weights alone win back.
    retuned, with_networks = speech.tune(primary), speech.tune_on_networks(primary)
    repaired = {
        speech.name: spoken["primary"],
        f"{speech.name}, tuned again": speech.translate(retuned),
        "Likeliest marks": speech.translate(with_networks, "likeliest marks"),
        "Punctuation network": speech.translate(with_networks, "network"),
    }
    rows = {"Transcript": (written["primary"], tables.CASED)}
    rows |= {name: (outputs, scoring) for name, outputs in repaired.items()}
    baselines = dict.fromkeys(repaired, speech.name)
    title = "Speech: Scored with case and punctuation"
    bleu = tables.report_scored_rows(title, run, rows, baselines)
    tables.report_recovery(run, bleu, "Transcript", speech.name)
    bare = {name: (found, replace(way, punctuation=False)) for name, (found, way) in rows.items()}
    title = "Speech, words only: Scored with case, but without punctuation"
    tables.report_scored_rows(title, run, bare, baselines)
    if not speech.is_recognized:
        run.report.samples("Translations of networks", repaired["Punctuation network"]["test"])


if __name__ == "__main__":
    launch(recipe, Settings, __file__)
