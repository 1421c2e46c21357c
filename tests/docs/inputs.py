"""The tiny, model-written files that the examples name. Each is made when it is first needed."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.phrasebook import read_phrasebook
from tests.docs.examples import run_shell

SLICES = {
    "train": slice(0, None, 4),
    "news": slice(1, None, 16),
    "pool": slice(2, None, 8),
    "dev": slice(3, None, 80),
    "test": slice(7, None, 160),
}
CORPUS = "--source train.en --target train.fr --source-lang en --target-lang fr"


def _raw(name, language):
    book = read_phrasebook()
    return (book.source if language == "en" else book.target)[SLICES[name]]


def _lattices(name):
    return [
        repr(tuple(((w, 0.9, 1), ("*EPS*", 0.1, 1)) for w in s.split())) for s in _raw(name, "en")
    ]


# A name's pattern, and a function that gives its lines or a command that makes it.
RECIPES = {
    rf"({'|'.join(SLICES)})\.(en|fr)": _raw,
    r"train\.tags\.(en|fr)": lambda language: ["<talkid>1</talkid>", *_raw("dev", language)],
    r"pairs\.csv": lambda: ["en,fr", "Thank you.,Merci.", "Good evening.,Bonsoir."],
    r"talk\.srt": lambda: ["1", "00:00:01,000 --> 00:00:03,500", "<i>Thank you.</i>"],
    r"train\.ar": lambda: ["هذه غرفة كبيرة", "الغرفة نظيفة", "أريد غرفة"],
    r"(dev|test)\.plf": _lattices,
    r"nets\.cn": lambda: ["thank 0.7 tank 0.3", "you 0.9 *EPS* 0.1", ""],
    r"(\w+)\.tok\.(en|fr)": "tokenize --lang {1} --lowercase --input {0}.{1}",
    r"(train|dev|news)\.align": "align {0}.tok.en {0}.tok.fr",
    r"(train|news)\.lm": "lm train {0}.tok.fr",
    r"(train|news)-table": "extract {0}.tok.en {0}.tok.fr {0}.align",
    r"en-fr": f"train {CORPUS} --dev-source dev.en --dev-target dev.fr",
    r"moses-model": "export-moses en-fr",
    r"models": f"rescore train {CORPUS} --classes 10",
    r"(?:a\.)?(dev|test)\.nbest": "translate en-fr --input {0}.en --nbest 10 --nbest-file - >",
    r"b\.(dev|test)\.nbest": "translate en-fr --input {0}.en --beam 4 --nbest 5 --nbest-file - >",
    r"t5\.(dev|test)\.nbest": "rescore convert --nbest {0}.nbest --system en-fr",
    r"(dev|test)\.scored": "rescore score models --source {0}.en --nbest {0}.nbest",
    r"(dev|test)\.out": "translate en-fr --input {0}.en",
    r"(dev|test)\.baseline": "translate en-fr --input {0}.en --beam 1",
}


def provide(text, store):
    """Copy the inputs that `text` names into the current folder, but not what it would write."""
    read = re.sub(r"(--output|--nbest-file|>)\s+\S+", "", text)
    for name in re.findall(r"[\w.-]+", read):
        for pattern, recipe in RECIPES.items():
            if (match := re.fullmatch(pattern, name)) and not Path(name).exists():
                with chdir(store):
                    if not Path(name).exists():
                        _make(name, recipe, match.groups(), store)
                if not Path(name).exists():
                    (shutil.copytree if (store / name).is_dir() else shutil.copy)(
                        store / name, name
                    )


def _make(name, recipe, parts, store):
    if callable(recipe):
        write_lines(name, recipe(*parts))
        return
    command = f"mt-torch {recipe.format(*parts)}"
    provide(command, store)
    run_shell(f"{command} {name}" if command.endswith(">") else f"{command} --output {name}")
