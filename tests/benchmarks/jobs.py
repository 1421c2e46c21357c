"""A job for every command: its command line, and the same work as the docs do it in Python.

inputs = Inputs(folder, SMALL, data=None, device="cuda")
for job in JOBS:
    job.run(inputs)  # a folder with `stdout`, and `output` if the command writes one
"""

import shutil
from collections.abc import Callable
from typing import NamedTuple

from mt_torch import Combiner, Lattices, NBest, NGramModel, ReorderingModel, Rescorer, Translator
from mt_torch.align.aligner import Aligner
from mt_torch.align.links import read_links
from mt_torch.combine.mbr import rank_by_utility
from mt_torch.combine.tuning import tune_combiner
from mt_torch.corpus.parallel import read_parallel
from mt_torch.corpus.tokenized import read_text
from mt_torch.lm.classes import cluster_words
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.mixture import estimate_weights, mix_models
from mt_torch.maxent.examples import AlignedCorpus
from mt_torch.maxent.reordering import predict_corpus_pairs
from mt_torch.metrics.report import evaluate
from mt_torch.phrases.mixture import mix_tables
from mt_torch.phrases.scoring import build_phrase_table
from mt_torch.phrases.settings import Shrinking
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.detokenizer import detokenize
from mt_torch.preprocess.morphology.files import fit_segmenter
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.preprocess.preparation import Preparation, prepare_corpus
from mt_torch.preprocess.punctuation import Punctuator
from mt_torch.preprocess.tokenizer import tokenize
from mt_torch.preprocess.words import segment_chinese
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.select.fragments import write_fragments
from mt_torch.select.pool import Pool
from mt_torch.select.scoring import rank_pool
from mt_torch.select.settings import RankingSettings
from mt_torch.syntax.parser import SpacyParser
from mt_torch.system.extension import add_models
from mt_torch.system.moses_export import export_moses
from mt_torch.system.moses_import import import_moses
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.shrinking import shrink_files
from mt_torch.system.training import train_demo, train_system
from mt_torch.system.tuning import tune_system
from mt_torch.tune.reranking import find_oracle, read_weights, rerank, tune_reranker
from tests.benchmarks.job_inputs import (
    CORPUS,
    EN_FR,
    RAW_CORPUS,
    RAW_DEV,
    SYSTEMS,
    Inputs,
    run_command,
)

ALIGNED = f"{CORPUS} --alignment @train.align"
LISTS = "--source @test.en --nbest @test.nbest"


class Job(NamedTuple):
    name: str  # the command, and after a comma its variant
    arguments: str  # @name is one of the inputs, and OUT the output
    call: Callable[[Inputs], object] | None = None
    edits: str | None = None  # the input of which OUT starts as a copy
    takes_device: bool = True

    @property
    def command(self):
        return self.name.partition(",")[0]

    def start(self, inputs):
        """Make the inputs, clear the output, and return the command line."""
        words = inputs.words(f"{self.command} {self.arguments}", inputs.output)
        shutil.rmtree(inputs.output.parent, ignore_errors=True)
        inputs.output.parent.mkdir(parents=True)
        if self.edits:
            shutil.copytree(inputs[self.edits], inputs.output)
        return [*words, "--device", str(inputs.device)] if self.takes_device else words

    def run(self, inputs):
        """Run the command in this process. The next job on this device clears the folder."""
        run_command(self.start(inputs), inputs.output.with_name("stdout"))
        return inputs.output.parent


def _text(i, name):
    return read_text(i[name]).to(i.device)


def _corpus(i, stem):
    return read_parallel(i[f"{stem}.en"], i[f"{stem}.fr"])


def _aligned(i):
    return i["train.en"], i["train.fr"], i["train.align"]


def _lists(i, name):
    return NBest.read(i[name]).to(i.device)


def _load(kind, i, name):
    return kind.load(i[name], i.device)


def _align(i):
    _, posteriors = Aligner.fit_with_posteriors(_text(i, "train.en"), _text(i, "train.fr"))
    return posteriors.links()


def _extract(i):
    source, target = _text(i, "train.en"), _text(i, "train.fr")
    links = read_links(i["train.align"], source, target)
    build_phrase_table(source, target, [links]).save(i.output)


def _segment(i, language):
    lines = i.lines(f"words.raw.{language}")
    return fit_segmenter(language, MorphologySettings(), lines, i.device).encode(lines)


def _mix_lms(i):
    models = [_load(NGramModel, i, name) for name in ("train.lm", "other.lm")]
    mix_models(models, estimate_weights(models, _text(i, "dev.fr"))).save(i.output)


def _rescore(i, features=None):
    rescorer = Rescorer.load(i["large/rescorer"], i.device, features)
    return rescorer.score(i.lines("test.en"), _lists(i, "test.nbest"), features)


def _systems(i):
    return [_lists(i, "dev.nbest"), i.lines("dev.out")]


def _models(i):
    return _load(Rescorer, i, "large/rescorer"), i.lines("dev.en")


JOBS = [
    Job("demo", "--output OUT", lambda i: train_demo(i.output, i.device)),
    Job(
        "train",
        f"{RAW_CORPUS} {RAW_DEV} --output OUT",
        lambda i: train_system(
            _corpus(i, "train.raw"),
            i.output,
            TrainingSettings("en", "fr"),
            _corpus(i, "dev.raw"),
            device=i.device,
        ),
    ),
    Job(
        "tune",
        "OUT --source @dev.en --reference @dev.fr",
        lambda i: tune_system(_load(Translator, i, "large/imported"), _corpus(i, "dev")),
        edits="large/imported",
    ),
    Job(
        "translate",
        "@large/imported --input @test.en",
        lambda i: _load(Translator, i, "large/imported").translate(i.lines("test.en")),
    ),
    Job(
        "translate, 100-best",
        "@large/imported --input @dev.en --nbest 100 --nbest-file OUT",
        lambda i: _load(Translator, i, "large/imported").nbest(i.lines("dev.en"), 100),
    ),
    Job(
        "translate, lattices",
        "@large/imported --input @test.plf --input-format plf",
        lambda i: _load(Translator, i, "large/imported").translate(Lattices.read(i["test.plf"])),
    ),
    Job(
        "translate, raw text",
        "@large/system --input @test.raw.en",
        lambda i: _load(Translator, i, "large/system").translate(i.lines("test.raw.en")),
    ),
    Job(
        "translate, BTG",
        "@large/btg --input @dev.raw.en",
        lambda i: _load(Translator, i, "large/btg").translate(i.lines("dev.raw.en")),
    ),
    Job(
        "import-moses",
        "@train.moses/moses.ini --output OUT",
        lambda i: import_moses(i["train.moses/moses.ini"]).save(i.output),
    ),
    Job(
        "export-moses",
        "@imported --output OUT",
        lambda i: export_moses(Translator.load(i["imported"], "cpu"), i.output),
    ),
    Job("align", "@train.en @train.fr", _align),
    Job("extract", "@train.en @train.fr @train.align --output OUT", _extract),
    Job(
        "prune",
        "@train.tables --text @test.en --format moses --output OUT",
        lambda i: shrink_files(
            i["train.tables"], i.output, Shrinking(i["test.en"]), "moses", i.device
        ),
    ),
    Job(
        "mix-tables",
        "@train.table @other.table --output OUT",
        lambda i: mix_tables(
            [PhraseTable.load(i[name], i.device) for name in ("train.table", "other.table")],
            [0.5, 0.5],
        ).save(i.output),
    ),
    Job(
        "add-models",
        "@imported --table @other.table --lm @other.lm --output OUT",
        lambda i: add_models(
            _load(Translator, i, "imported"),
            [PhraseTable.load(i["other.table"], "cpu")],
            [NGramModel.load(i["other.lm"])],
        ).save(i.output),
    ),
    Job(
        "select",
        "--in-domain @train.fr --pool @pool.fr --method perplexity --scores",
        lambda i: rank_pool(
            Pool.of_files([i["pool.fr"]]),
            i["train.fr"],
            RankingSettings("perplexity"),
            device=i.device,
        ),
    ),
    Job(
        "fragments",
        "@large/train.table --source @other.en --target @other.fr",
        lambda i: write_fragments(
            PhraseTable.load(i["large/train.table"], i.device),
            i["other.en"],
            i["other.fr"],
            i.output,
        ),
    ),
    Job(
        "prepare",
        f"{RAW_CORPUS} --tokenize --output OUT",
        lambda i: prepare_corpus(_corpus(i, "train.raw"), Preparation("en", "fr", True), i.device),
    ),
    Job(
        "tokenize",
        "--lang fr --input @text.raw.fr",
        lambda i: tokenize(i.lines("text.raw.fr"), "fr"),
    ),
    Job("detokenize", "--lang fr --input @text.fr", lambda i: detokenize(i.lines("text.fr"), "fr")),
    Job("segment, Arabic", "--lang ar --input @words.raw.ar", lambda i: _segment(i, "ar")),
    Job("segment, Turkish", "--lang tr --input @words.raw.tr", lambda i: _segment(i, "tr")),
    Job(
        "segment, Chinese",
        "--lang zh --input @words.raw.zh",
        lambda i: list(map(segment_chinese, i.lines("words.raw.zh"))),
    ),
    Job(
        "parse",
        "@parser --input @few.zh",
        lambda i: list(SpacyParser(i["parser"]).conllu(i.lines("few.zh"))),
    ),
    Job(
        "lattice",
        "--input @test.plf --write-log-scores",
        lambda i: Lattices.read(i["test.plf"]).write(i.output),
    ),
    Job(
        "recase train",
        "@train.cased.fr --lang fr --output OUT",
        lambda i: TextPipeline.fit(
            i.lines("train.cased.fr"), TextSettings("fr", True, "lower", "target"), i.device
        ),
    ),
    Job(
        "recase apply",
        "@large/recaser --input @train.fr",
        lambda i: TextPipeline.read_from(i["large/recaser"], "recaser", i.device).decode(
            i.lines("train.fr")
        ),
    ),
    Job(
        "punctuate train",
        "@test.raw.en --lang en --output OUT",
        lambda i: Punctuator.fit(i.lines("test.raw.en"), "en", device=i.device).save(i.output),
    ),
    Job(
        "punctuate apply",
        "@punctuator --input @train.spoken.en",
        lambda i: Punctuator.load(i["punctuator"], i.device)(i.lines("train.spoken.en")),
    ),
    Job(
        "evaluate",
        "@test.out --reference @test.fr",
        lambda i: evaluate(i.lines("test.out"), [i.lines("test.fr")], device=i.device),
    ),
    Job(
        "lm train",
        "@text.fr --output OUT",
        lambda i: estimate_kneser_ney(_text(i, "text.fr"), 5).save(i.output),
    ),
    Job(
        "lm score",
        "@large/train.lm @pool.fr",
        lambda i: _load(NGramModel, i, "large/train.lm").score(i.lines("pool.fr")),
    ),
    Job(
        "lm convert",
        "@text.arpa --output OUT",
        lambda i: _load(NGramModel, i, "text.arpa").save(i.output),
    ),
    Job("lm mix", "@train.lm @other.lm --dev @dev.fr --output OUT", _mix_lms),
    Job("cluster", "@train.fr", lambda i: cluster_words(_text(i, "train.fr"), 100, 10)),
    Job(
        "maxent train",
        f"{ALIGNED} --output OUT",
        lambda i: ReorderingModel.fit(*_aligned(i), device=i.device),
    ),
    Job(
        "maxent evaluate",
        f"@large/maxent {ALIGNED}",
        lambda i: _load(ReorderingModel, i, "large/maxent").evaluate(*_aligned(i)),
    ),
    Job(
        "maxent predict",
        "@large/maxent --source @dev.en --target @dev.fr --alignment @dev.align",
        lambda i: list(
            predict_corpus_pairs(
                _load(ReorderingModel, i, "large/maxent"),
                AlignedCorpus.gather(i["dev.en"], i["dev.fr"], i["dev.align"], device=i.device),
            )
        ),
    ),
    Job(
        "maxent export",
        "@maxent",
        lambda i: list(ReorderingModel.load(i["maxent"]).weight_lines()),
        takes_device=False,
    ),
    Job(
        "rescore train",
        f"{CORPUS} {EN_FR} --tokenized --output OUT",
        lambda i: Rescorer.fit(
            _corpus(i, "train"), RescorerSettings("en", "fr", True), device=i.device
        ).save(i.output),
    ),
    Job("rescore score", f"@large/rescorer {LISTS}", _rescore),
    Job(
        "rescore score, word LM",
        f"@large/rescorer {LISTS} --features WordLM",
        lambda i: _rescore(i, ["WordLM"]),
    ),
    Job(
        "rescore tune",
        "--nbest @dev.nbest --reference @dev.fr --output OUT",
        lambda i: tune_reranker(_lists(i, "dev.nbest"), [i.lines("dev.fr")]),
    ),
    Job(
        "rescore rerank",
        "--nbest @test.nbest --weights @large/weights",
        lambda i: rerank(_lists(i, "test.nbest"), read_weights(i["large/weights"])).best(),
    ),
    Job(
        "rescore mbr",
        "--nbest @dev.nbest",
        lambda i: rank_by_utility(_lists(i, "dev.nbest"), "chrf").best(),
    ),
    Job(
        "rescore oracle",
        "--nbest @test.nbest --reference @test.fr",
        lambda i: find_oracle(_lists(i, "test.nbest"), [i.lines("test.fr")]),
    ),
    Job(
        "rescore convert",
        "--nbest @test.nbest --output-format jsonl --output OUT",
        lambda i: NBest.read(i["test.nbest"]).write(i.output, "jsonl"),
    ),
    Job(
        "combine tune",
        f"{SYSTEMS} --reference @dev.fr --output OUT",
        lambda i: tune_combiner(_systems(i), [i.lines("dev.fr")], *_models(i)),
    ),
    Job(
        "combine run",
        f"{SYSTEMS} --weights @large/combiner",
        lambda i: Combiner.load(i["large/combiner"]).combine(_systems(i), *_models(i)).best(),
    ),
]


def _fit(i, **options):
    dev = i["dev.raw.en"], i["dev.raw.fr"]
    sides = {"source_lang": "en", "target_lang": "fr", "dev": dev, "device": i.device}
    return Translator.fit(i["train.raw.en"], i["train.raw.fr"], **sides, **options)


# Options that change what a command does. Only the benchmarks run these.
VARIANTS = [
    Job(
        "train, fast",
        f"{RAW_CORPUS} {RAW_DEV} --quality fast --output OUT",
        lambda i: _fit(i, quality="fast"),
    ),
    Job(
        "train, characters",
        "--source @old.words --target @new.words --source-lang en --target-lang en "
        "--units characters --output OUT",
        lambda i: Translator.fit(
            *(i["old.words"], i["new.words"]),
            **{"source_lang": "en", "target_lang": "en", "units": "characters"},
            device=i.device,
        ),
    ),
    Job(
        "translate, best",
        "@best --input @dev.raw.en",
        lambda i: _load(Translator, i, "best").translate(i.lines("dev.raw.en")),
    ),
    Job(
        "translate, markup and terms",
        "@large/system --input @test.html --glossary @terms.tsv",
        lambda i: _load(Translator, i, "large/system").translate(
            i.lines("test.html"), glossary=i["terms.tsv"]
        ),
    ),
    Job(
        "translate, subtitles",
        "@large/system --input @test.srt --input-format srt --output OUT",
        lambda i: _load(Translator, i, "large/system").translate_subtitles(i["test.srt"], i.output),
    ),
    Job(
        "select, cross-entropy",
        "--in-domain @train.fr --pool @pool.fr --scores",
        lambda i: rank_pool(Pool.of_files([i["pool.fr"]]), i["train.fr"], device=i.device),
    ),
    Job(
        "rescore score, MaxEnt",
        "--source @test.en --nbest @test.linked.nbest --maxent @large/maxent --tokenized "
        "--features MaxEntOrder",
        lambda i: (
            Rescorer()
            .add_maxent(_load(ReorderingModel, i, "large/maxent"))
            .to(i.device)
            .score(
                i.lines("test.en"), _lists(i, "test.linked.nbest"), ["MaxEntOrder"], tokenized=True
            )
        ),
    ),
    Job(
        "rescore score, JSON Lines",
        "@large/rescorer --source @test.en --nbest @test.jsonl --nbest-format jsonl "
        "--features WordLM",
        lambda i: Rescorer.load(i["large/rescorer"], i.device, ["WordLM"]).score(
            i.lines("test.en"), NBest.read(i["test.jsonl"], format="jsonl"), ["WordLM"]
        ),
    ),
]
