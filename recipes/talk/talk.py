"""TED talks from English into French, from section 2 of "FBK @ IWSLT 2010".

Tables 6 to 9 and Figure 2: how is a small corpus of talks best combined with a large pool of other
text, and what does speech input cost? A confusion network of punctuation then wins some of it back.
"""

from dataclasses import replace
from itertools import chain

from mt_torch.experiment.command import launch
from talk_settings import TalkSettings

if __name__ == "__main__":  # Here, so that --help need not wait for the imports below.
    launch(TalkSettings, __file__)

import talk_tables as tables
from mt_torch.experiment.qualities import report_qualities
from mt_torch.experiment.report import RunReport
from mt_torch.experiment.run import Run
from mt_torch.system.build import Blueprint
from talk_data import TalkData as DataModule
from talk_models import Combination, Fragments, Interpolation, Models, best_share
from talk_speech import Speech

BASELINE, CONTRASTIVE = "TED / TED", "TED & ALLflt / LLI"
SELECTED = "TED & PPsel / TED & PPsel", "TED & CEsel / TED & CEsel"


def recipe(settings: TalkSettings, data: DataModule, run: Run, report: RunReport) -> None:
    speech = Speech(run, settings, data)
    inputs = chain(data.dev.source, data.test.source, *speech.lines.values())
    models = Models(run, settings, data, list(inputs))
    tables.report_corpora(report, "Table 6: The corpora", models)

    designs = combine_corpora(models)
    designs |= select_data(report, models, models.system("TED / ALL", designs["TED / ALL"]))
    systems = run.each(designs, lambda name: models.system(name, designs[name]))
    outputs = run.each(systems, lambda name: models.translate(systems[name]))
    rows = {name: tables.as_tokens(models, output) for name, output in outputs.items()}
    rows[f"{BASELINE}, by talk"] = tables.as_tokens(models, models.adapted(outputs[BASELINE]))
    title = "Table 7: Translation models / language models (tokenized, case insensitive)"
    bleu = report.scores(title, rows, BASELINE, tables.TOKENS)
    report.text(tables.LEGEND)
    report.dot_plot("Table 7", bleu)

    primary = max(SELECTED, key=bleu["dev"].__getitem__)
    report.text(
        f"The primary system is “{primary}”, the better on dev of the two with selected data. "
        f"The contrastive one, “{CONTRASTIVE}”, has all the data."
    )
    whole = models.completed(systems[primary], designs[primary])
    final = {"primary": whole, "contrastive": systems[CONTRASTIVE]}
    run.save_system(replace(final["primary"], name="primary"))
    postprocess(report, models, final["primary"])
    evaluate(report, models, speech, final | {"baseline": systems[BASELINE]})
    talks_alone = data.with_splits(**{f"pool/{name}": None for name in data.pool})
    report_qualities(
        report, talks_alone, settings.training, {n: outputs[n] for n in (BASELINE, primary)}
    )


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


def select_data(report: RunReport, models: Models, system: Blueprint) -> dict[str, Combination]:
    """Sections 2.3 and 2.4: the share of the pool that dev BLEU prefers, and its fragments."""
    curves = models.selection_curves(system)
    title = "Figure 2: The TED table with LMs of selected and of random data (tokenized BLEU)"
    tables.report_curves(report, title, curves, models.selection.unit)

    # The paper ranks by perplexity. Cross-entropy difference (Moore and Lewis 2010) is added.
    ted, pool = models.talks, models.pool
    by_perplexity = pool.select("PPsel", "perplexity", best_share(curves["perplexity"]))
    by_difference = pool.select("CEsel", "cross-entropy", best_share(curves["cross-entropy"]))
    fragments = Fragments(by_perplexity)
    selections = [by_perplexity, by_difference]
    tables.report_selections(report, "What is selected", models, selections, fragments)

    designs = {}
    if models.sizes(fragments).pairs:
        designs["TED & FRAG / LLI"] = Combination([ted, fragments], models.each)
    else:
        report.warn("PPsel has no parallel fragments, so the FRAG system is left out.")
    for selected in selections:
        both, name = [ted, selected], f"TED & {selected.name}"
        designs[f"TED & ALLflt / {name}"] = Combination([ted, pool], both)
        designs[f"{name} / {name}"] = Combination(both, both)
    return designs


def postprocess(report: RunReport, models: Models, primary: Blueprint) -> None:
    """Section 2.5: the final systems search more widely, and are recased and detokenized."""
    run, settings = models.run, models.settings
    usual, wide = settings.training.search.beam, settings.beams.wide
    beams = sorted({settings.beams.narrow, usual, wide})
    outputs = run.each(beams, lambda beam: models.translate(primary, beam))
    rows = {f"beam {beam}": tables.as_tokens(models, outputs[beam]) for beam in beams}
    title = "A narrow against a wide beam: Tokenized, case insensitive"
    report.scores(title, rows, f"beam {usual}", tables.TOKENS)

    cased_tokens = tables.as_cased_tokens(models, outputs[wide])
    forms = {
        "tokenized, case insensitive": (rows[f"beam {wide}"], tables.TOKENS),
        "tokenized, case sensitive": (cased_tokens, replace(tables.TOKENS, lowercase=False)),
        "detokenized, case sensitive": (outputs[wide], tables.CASED),
    }
    tables.report_scored_rows(report, "Table 8: Post-processing", forms)
    report.samples("Translations by the primary system", outputs[wide]["test"])


def evaluate(
    report: RunReport, models: Models, speech: Speech, final: dict[str, Blueprint]
) -> None:
    """Sections 2.5 and 2.6: transcripts against speech, and punctuation as a confusion network."""
    run, settings = models.run, models.settings
    primary = replace(final["primary"], name="primary")
    written = run.each(final, lambda name: models.translate(final[name], settings.beams.wide))
    spoken = run.each(final, lambda name: speech.translate(final[name]))
    scoring = replace(tables.CASED, recut=speech.is_recognized)
    inputs = {"Transcript": (written, tables.CASED), speech.name: (spoken, scoring)}
    rows = {f"{kind}, {n}": (found[n], way) for kind, (found, way) in inputs.items() for n in final}
    baselines = {f"{kind}, {name}": f"{kind}, baseline" for kind in inputs for name in final}
    tables.report_scored_rows(report, "Table 9: Final scores (detokenized, cased)", rows, baselines)
    report.text(speech.describe())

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
    bleu = tables.report_scored_rows(report, title, rows, baselines)
    tables.report_recovery(report, bleu, "Transcript", speech.name)
    bare = {name: (found, replace(way, punctuation=False)) for name, (found, way) in rows.items()}
    title = "Speech, words only: Scored with case, but without punctuation"
    tables.report_scored_rows(report, title, bare, baselines)
    if not speech.is_recognized:
        report.samples("Translations of networks", repaired["Punctuation network"]["test"])
