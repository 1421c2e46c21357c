from dataclasses import replace

import pytest

from mt_torch import InputError, NBest, Translator
from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.decode.settings import SearchSettings
from mt_torch.system.settings import Ingredients, TrainingSettings
from mt_torch.system.training import train_system
from mt_torch.tune.settings import TuningSettings

BTG = TrainingSettings(
    "en",
    "fr",
    tokenized=True,
    lm_order=1,  # It cannot tell one order from another.
    search=SearchSettings(20, decoder="btg"),
    tuning=TuningSettings(iterations=1),
)
# An adjective follows its noun in translation. A verb stays in front.
PAIRS = [(f"{kind}{a}", f"N{n}") for kind in "AV" for a in range(9) for n in range(9) if a != n]
SOURCE = [f"{word} {noun}" for word, noun in PAIRS]
TARGET = [
    (f"{noun} {word}" if word[0] == "A" else f"{word} {noun}").lower() for word, noun in PAIRS
]
UNSEEN, EXPECTED = ["A3 N3", "", "V4 N4"], ["n3 a3", "", "v4 n4"]


def write_trees(path, lines):
    trees = (" ".join(f"({word[0]} {word})" for word in line.split()) for line in lines if line)
    write_lines(path, (f"(X {leaves})" for leaves in trees))
    return path


@pytest.fixture
def files(tmp_path):
    links = ["0-1 1-0" if line[0] == "A" else "0-0 1-1" for line in SOURCE]
    for name, lines in {"source": SOURCE, "target": TARGET, "links": links}.items():
        write_lines(tmp_path / name, lines)
    write_trees(tmp_path / "trees", SOURCE)
    return tmp_path


@pytest.mark.parametrize("variant", ["bound", "lar", "bracket"])
def test_each_variant_learns_what_to_invert(device, files, variant):
    uses_trees = variant != "bound"
    ready = Ingredients([files / "links"], trees=files / "trees" if uses_trees else None)
    corpus, settings = ParallelCorpus(SOURCE, [TARGET]), replace(BTG, variant=variant)
    train_system(corpus, files / "system", settings, ready=ready, device=device)
    translator = Translator.load(files / "system", device)
    trees = write_trees(files / "unseen", UNSEEN) if uses_trees else None
    assert translator.translate(UNSEEN, trees=trees) == EXPECTED
    assert ("Bracketing0" in translator.weights) == (variant == "bracket")


def test_commands_with_a_ready_model_and_trees(files, cli):
    corpus = [word for name in ("source", "target") for word in (f"--{name}", files / name)]
    corpus += ["--alignment", files / "links", "--trees", files / "trees"]
    cli("maxent", "train", *corpus, "--kind", "lar", "--output", files / "maxent")
    options = ["--source-lang", "en", "--target-lang", "fr", "--tokenized", "--lm-order", 1]
    options += ["--decoder", "btg", "--maxent", files / "maxent", "--output", files / "system"]
    cli("train", *corpus, *options)
    dev = ["--source", files / "source", "--reference", files / "target", "--iterations", 1]
    cli("tune", files / "system", *dev, "--trees", files / "trees")

    text, trees = "\n".join(UNSEEN), write_trees(files / "unseen", UNSEEN)
    lists = ["--nbest", 1, "--nbest-file", files / "lists", "--bracketing"]
    output = cli("translate", files / "system", "--trees", trees, *lists, stdin=text)
    assert output.splitlines() == NBest.read(files / "lists").best() == EXPECTED
    last_fields = [line.split("||| ")[-1] for line in (files / "lists").read_text().splitlines()]
    assert last_fields == ["<0-1>", "", "[0-1]"]
    with pytest.raises(InputError, match="needs source trees"):
        cli("translate", files / "system", stdin=text)
    with pytest.raises(InputError, match="unseen, line 2: this tree has the words 'V4 N4'"):
        cli("translate", files / "system", "--trees", trees, stdin="A3 N3\nV4 N5\n")
    with pytest.raises(InputError, match="Moses has no BTG decoder"):
        cli("export-moses", files / "system", "--output", files / "moses")


def test_a_distortion_limit_is_not_ignored_in_silence(cli):
    corpus = "--source a --target b --source-lang zh --target-lang en --output c"
    with pytest.raises(InputError, match="no distortion limit"):
        cli("train", *corpus.split(), "--decoder", "btg", "--distortion-limit", 3)
