"""What joining cues into sentences gains, on TED sentences that are wrapped into cues."""

from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.metrics.report import evaluate
from mt_torch.metrics.settings import EvaluationSettings
from mt_torch.system.settings import TrainingSettings
from tests.benchmarks.bench_train import read_part, train
from tests.benchmarks.job_inputs import as_cues, as_srt
from tests.benchmarks.measure import print_table

SENTENCES = 400


def run(bench):
    translator = train(bench, "ted-en-fr", TrainingSettings("en", "fr"))
    dev = read_part(bench, "ted-en-fr", "dev").select(range(SENTENCES))
    cues, files = as_cues(dev.source), [bench.folder / f"{side}.srt" for side in ("en", "fr")]
    write_lines(files[0], as_srt(cues))
    translator.translate_subtitles(*files)
    blocks = "\n".join(read_lines(files[1])).split("\n\n")
    outputs = {
        "As the original sentences": translator(dev.source),
        "As subtitles": [" ".join(block.split("\n")[2:]) for block in blocks],
        "Each cue on its own": translator([" ".join(cue) for cue in cues]),
    }
    settings = EvaluationSettings(("bleu",), recut=True)
    rows = [
        [name, f"{evaluate(lines, dev.references, settings)['BLEU'].value:.2f}"]
        for name, lines in outputs.items()
    ]
    print_table("Cues", ["How the text was translated", "BLEU"], rows)
