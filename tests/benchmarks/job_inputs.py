"""The files that the jobs read, made on first use and kept.

They are slices of corpora on which no default was chosen, or else of the phrasebook.
"""

import os
import re
import shutil
import textwrap
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

import torch

from mt_torch.cli.main import app
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.preprocess.punctuation import strip_punctuation
from tests.benchmarks.measure import Missing

SMALL, LARGE = 1, 10

# A raw text's corpus, and its lines at scale 1: of that corpus, and of the phrasebook.
TEXTS = {
    "train": ("pool-en-fr/news.{}.xz", 2000, 150),
    "other": ("pool-en-fr/multi30k.{}.xz", 2000, 50),
    "dev": ("pool-en-fr/europarl.{}.xz", 50, 5),
    "test": ("pool-en-fr/europarl.{}.xz", 200, 10),
    "text": ("pool-en-fr/europarl.{}.xz", 5000, 150),
    "pool": ("pool-en-fr/europarl.{}.xz", 30_000, 300),
    "words": ("tatoeba-{0}-en/train.{0}", 1000, 3),
    "few": ("tatoeba-{0}-en/test.{0}", 100, 3),
}
SAMPLES = {"ar": ["وسيكتبها بالقلم."], "tr": ["Odamdayım."], "zh": ["我想预订一个房间。"]}

EN_FR = "--source-lang en --target-lang fr"
CORPUS = "--source @train.en --target @train.fr"
RAW_CORPUS = f"--source @train.raw.en --target @train.raw.fr {EN_FR}"
RAW_DEV = "--dev-source @dev.raw.en --dev-target @dev.raw.fr"
SYSTEMS = "--nbest @dev.nbest --one-best @dev.out --models @large/rescorer --source @dev.en"
MOSES_INI = """[input-factors]
0
[mapping]
0 T 0
[distortion-limit]
6
[feature]
UnknownWordPenalty
WordPenalty
PhrasePenalty
PhraseDictionaryMemory name=TranslationModel0 num-features=4 path=phrase-table.gz {factors}
LexicalReordering num-features=6 type=wbe-msd-bidirectional-fe {factors} path=reordering-table.gz
Distortion
KENLM name=LM0 factor=0 path=lm.arpa.gz order=5
[weight]
UnknownWordPenalty0= 1
WordPenalty0= -1
PhrasePenalty0= 0.2
TranslationModel0= 0.2 0.2 0.2 0.2
LexicalReordering0= 0.3 0.3 0.3 0.3 0.3 0.3
Distortion0= 0.3
LM0= 0.5
""".format(factors="input-factor=0 output-factor=0")


@dataclass(frozen=True)
class Inputs:
    """`inputs[name]` is a file at this scale. Under `large/` it is the same at every scale."""

    root: Path
    scale: int = SMALL
    data: Path | None = None  # with None, the phrasebook
    device: torch.device | str = "cpu"  # for the jobs; the inputs are made on the CPU

    @property
    def folder(self):
        return self.root / f"{'news' if self.data else 'phrasebook'}-{self.scale}"

    @property
    def output(self):
        """What a job writes, in a folder that holds nothing else but its standard output."""
        return self.folder / f"on-{torch.device(self.device).type}" / "output"

    def __getitem__(self, name):
        if name.startswith("large/"):
            return replace(self, scale=LARGE)[name.removeprefix("large/")]
        if name == "parser":
            if not os.environ.get("MT_TORCH_PARSER"):
                raise Missing("MT_TORCH_PARSER names no Chinese spaCy pipeline")
            return os.environ["MT_TORCH_PARSER"]
        path = self.folder / name
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            recipe, parts = find_recipe(name)
            if callable(recipe):
                recipe(self, path, *parts)
            else:
                run_command([*self.words(recipe.format(*parts), path), "--device", "cpu"])
        return path

    def lines(self, name):
        return read_lines(self[name])

    def words(self, template, output):
        """A command line, with paths in place of each @name and of OUT."""
        return [
            str(self[word[1:]] if word[0] == "@" else output if word == "OUT" else word)
            for word in template.split()
        ]


def run_command(words, stdout=os.devnull):
    """In this process."""
    with Path(stdout).open("w", encoding="utf-8") as stream, redirect_stdout(stream):
        app(words, standalone_mode=False)


def find_recipe(name):
    for pattern, recipe in RECIPES.items():
        if match := re.fullmatch(pattern, name):
            return recipe, match.groups()
    raise KeyError(name)


def _raw_text(inputs, path, name, language):
    corpus, count, phrasebook_count = TEXTS[name]
    if inputs.data:
        lines = read_lines(inputs.data / "data" / corpus.format(language))
    else:
        phrasebook, count = read_phrasebook(), phrasebook_count
        lines = (SAMPLES | {"en": phrasebook.source, "fr": phrasebook.target})[language]
    write_lines(path, islice(cycle(lines[::-1] if name == "dev" else lines), count * inputs.scale))


def _lattices(inputs, path):
    """Beside each word, the two that follow it, as less likely readings."""

    def plf(words):
        arcs = [list(zip(words[n:], (0.7, 0.2, 0.1), [1] * 3)) for n in range(len(words))]  # noqa: B905
        return repr(tuple(map(tuple, arcs)))

    write_lines(path, (plf(line.split()) for line in inputs.lines("test.en")))


def _spoken(inputs, path, name):
    write_lines(path, strip_punctuation(inputs.lines(f"{name}.raw.en"), "en"))


def _reference(inputs, path, name, ending):
    """The tokens of the TED system's training set, or of its test set with their lists."""
    file = (
        f"train.{ending}.xz" if name == "ted" else f"tst2010.{ending.replace('nbest', 'nbest.gz')}"
    )
    write_lines(path, read_lines(inputs.data / "reference/ted-moses" / file))


def _copies(inputs, path, count, name):
    if not name.endswith(".nbest"):
        path.write_bytes(inputs[name].read_bytes() * int(count))
        return
    rows = [(int(line.split(None, 1)[0]), line.split(None, 1)[1]) for line in inputs.lines(name)]
    shifts = (copy * (rows[-1][0] + 1) for copy in range(int(count)))
    write_lines(path, (f"{shift + number} {rest}" for shift in shifts for number, rest in rows))


def as_cues(sentences):
    """Up to two lines of 42 characters each, cut with no regard for grammar."""
    wrapped = (textwrap.wrap(sentence, 42) for sentence in sentences)
    return [lines[first : first + 2] for lines in wrapped for first in range(0, len(lines), 2)]


def as_srt(cues):
    def time(seconds):
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},000"

    for number, cue in enumerate(cues, 1):
        yield from (number, f"{time(2 * number)} --> {time(2 * number + 2)}", *cue, "")


def _marked_up(inputs, path):
    lines = (line.partition(" ") for line in inputs.lines("test.raw.en"))
    write_lines(path, (f"<b>{first}</b> {rest} {{name}}" for first, _, rest in lines))


def _glossary(inputs, path):
    words = set(re.findall("[a-z]{8,}", " ".join(inputs.lines("test.raw.en"))))
    write_lines(path, (f"{word}\t{word.upper()}" for word in sorted(words)))


def _words(inputs, path, name):
    """A made-up change of spelling."""
    words = sorted(set(re.findall("[a-z]{4,}", " ".join(inputs.lines("test.raw.en")))))
    write_lines(path, (word.replace("u", "v") if name == "old" else word for word in words))


def _several_texts(inputs, path):
    """Both languages of all corpora, for a large LM."""
    parts = [f"{name}.{side}" for name in ("pool", "train", "other") for side in ("en", "fr")]
    path.write_bytes(b"".join(inputs[part].read_bytes() for part in parts))


def _moses_system(inputs, path, name):
    tables, model = inputs[f"{name}.tables"], inputs[f"{name}.arpa.gz"]
    shutil.copytree(tables, path)
    shutil.copy(model, path / "lm.arpa.gz")
    (path / "moses.ini").write_text(MOSES_INI)


# By the pattern of a file's name: a function, or a command line with the pattern's groups in {}.
RECIPES = {
    r"(\d+)x\.(.+)": _copies,
    r"(ted|tst)\.(en|fr|nbest)": _reference,
    r"ted\.rescorer": f"rescore train --lm @ted.lm {EN_FR} --tokenized --output OUT",
    r"all\.fr": _several_texts,
    r"(old|new)\.words": _words,
    r"test\.srt": lambda i, path: write_lines(path, as_srt(as_cues(i.lines("test.raw.en")))),
    r"test\.html": _marked_up,
    r"terms\.tsv": _glossary,
    r"test\.jsonl": "rescore convert --nbest @test.nbest --output-format jsonl --output OUT",
    "best": f"train {RAW_CORPUS} {RAW_DEV} --quality best --minutes 0.2 --output OUT",
    r"(\w+)\.raw\.(\w+)": _raw_text,
    r"(\w+)\.cased\.fr": "tokenize --lang fr --input @{0}.raw.fr --output OUT",
    r"(\w+)\.(en|fr|zh)": "tokenize --lang {1} --lowercase --input @{0}.raw.{1} --output OUT",
    r"(\w+)\.align": "align @{0}.en @{0}.fr --output OUT",
    r"(\w+)\.table": "extract @{0}.en @{0}.fr @{0}.align --output OUT",
    r"(\w+)\.(?:lm|arpa|arpa\.gz)": "lm train @{0}.fr --output OUT",
    r"(\w+)\.out": "translate @large/imported --beam 1 --input @{0}.en --output OUT",
    r"(\w+)\.nbest": "translate @large/imported --input @{0}.en --nbest 100 --nbest-file OUT",
    r"test\.linked\.nbest": "translate @large/imported --input @test.en --nbest 100 --alignment "
    "--segmentation --nbest-file OUT",
    r"test\.plf": _lattices,
    r"(\w+)\.tables": "extract @{0}.en @{0}.fr @{0}.align --format moses --output OUT",
    r"(\w+)\.moses": _moses_system,
    r"(\w+\.moses)/moses\.ini": lambda inputs, _, folder: inputs[folder],
    "imported": "import-moses @train.moses/moses.ini --output OUT",
    "system": f"train {RAW_CORPUS} {RAW_DEV} --output OUT",
    "btg": f"train {RAW_CORPUS} {RAW_DEV} --decoder btg --quality fast --output OUT",
    "recaser": "recase train @train.cased.fr --lang fr --output OUT",
    "punctuator": "punctuate train @test.raw.en --lang en --output OUT",
    r"(\w+)\.spoken\.en": _spoken,
    "maxent": f"maxent train {CORPUS} --alignment @train.align --output OUT",
    "rescorer": f"rescore train {CORPUS} {EN_FR} --tokenized --output OUT",
    "weights": "rescore tune --nbest @dev.nbest --reference @dev.fr --output OUT",
    "combiner": f"combine tune {SYSTEMS} --reference @dev.fr --output OUT",
}
