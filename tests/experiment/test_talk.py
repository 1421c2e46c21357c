import shutil
from functools import partial
from importlib import import_module

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sacrebleu

from mt_torch import InputError, Translator
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.experiment.run import Run
from mt_torch.kernels.devices import CPU
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.punctuation import strip_punctuation
from mt_torch.preprocess.tokenizer import tokenize
from mt_torch.system.training import train_system
from mt_torch.tensors.text import Text
from tests.experiment import recipes
from tests.experiment.recipes import kinds, results, steps, translations

FILES = {"train": "ted-en-fr/train", "dev": "ted-en-fr/dev2010", "test": "ted-en-fr/tst2010"}

settings_of, load, run_toy = (
    partial(function, "talk") for function in (recipes.settings_of, recipes.load, recipes.run_toy)
)


def write_folder(folder, splits):
    for name, corpus in splits.items():
        stem = FILES.get(name) or name.replace("pool/", "pool-en-fr/")
        write_lines(folder / f"{stem}.en", corpus.source)
        write_lines(folder / f"{stem}.fr", corpus.target)
    return folder


def output_of(out, pattern):
    (file,) = (out / "translations").glob(f"{pattern}.txt")
    return read_lines(file)


def unfilled_rows(found):
    tables = settings_of().paper.items()
    rows = {f"{title}/{row}/" for title, table in tables for row in table.rows}
    return {row for row in rows if not any(name.startswith(row) for name in found)}


@pytest.fixture(scope="module")
def data():
    return load("--toy")


@pytest.fixture
def folder(data, tmp_path):
    return write_folder(tmp_path / "data", data.splits)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    run_toy(out := tmp_path_factory.mktemp("talk"))
    return out


def test_the_toy_fills_the_papers_tables(toy, data):
    found = results(toy)
    assert all(row.startswith("Table 6") or "ASR" in row for row in unfilled_rows(found))
    assert found["Table 6/ALL/Sentences"] == len(data.train) + sum(map(len, data.pool.values()))
    assert found["Table 6/TED/FR tokens"] == len(
        " ".join(tokenize(data.train.target, "fr", tokenizer="moses")).split()
    )
    assert found["Table 7/ALLflt / LLI/dev BLEU"] > found["Table 7/TED / LLI/dev BLEU"]
    assert "stripped of case and punctuation" in (toy / "report.md").read_text("utf-8")


def test_the_qualities_and_the_adapted_system_have_rows(toy):
    found = results(toy)
    assert found["Qualities/fast/test BLEU"] == found["Qualities/TED / TED/test BLEU"]
    assert min(found[f"Qualities/{name}/test BLEU"] for name in ("standard", "best")) > 10
    assert found["Table 7/TED / TED, by talk/test BLEU"] > 10


def test_a_talk_picks_the_passages_that_share_its_rarer_words(data):
    text = Text.from_lines(["the sea", "the fish", "the moon", "the star", "the tax", "the bank"])
    settings = data.settings.adaptation.updated(share=0.4, passage_lines=2)
    closest_passages = import_module("talk_topics").closest_passages
    chosen = closest_passages(text, Text.from_lines(["the the the star shines"]), settings)
    assert chosen.tolist() == [False, False, True, True, False, False]


def test_the_curves_end_at_all_the_data_and_dev_bleu_picks_the_share(toy):
    found = results(toy)
    for method in "perplexity", "cross-entropy", "random":
        assert found[f"Figure 2/{method}/100"] == pytest.approx(found["Table 7/TED / ALL/dev BLEU"])
    whole = found["What is selected/The whole pool/Target tokens"]
    for name, method in ("PPsel", "perplexity"), ("CEsel", "cross-entropy"):
        share = max((30, 60), key=lambda share: found[f"Figure 2/{method}/{share}"])
        tokens = found[f"What is selected/{name}, {share}%/Target tokens"]
        assert 100 * tokens / whole == pytest.approx(share, abs=0.5)


def test_the_baseline_is_what_train_makes_of_the_talks_alone(toy, data, tmp_path):
    training = settings_of("--toy").training
    train_system(data.train, tmp_path / "system", training, data.dev, device="cpu")
    expected = Translator.load(tmp_path / "system", "cpu")
    assert Translator.load(toy / "systems/ted-ted", "cpu").weights == expected.weights
    assert output_of(toy, "ted-ted-test") == expected.translate(data.test.source)


def test_cutting_the_tables_changes_no_translation(toy, data, tmp_path):
    own = import_module("talk_models")
    settings = settings_of(
        "--toy", "--out", shutil.copytree(toy, tmp_path / "run"), "accelerator=cpu"
    )
    models = own.Models(Run(settings), settings, data, [*data.dev.source, *data.test.source])
    for name, table in ("li-lli", own.Interpolation(models.each)), ("allflt-lli", models.all):
        design = own.Combination([table], models.each)
        cut = models.system(name, design)
        whole = models.completed(cut, design)
        sizes = [len(PhraseTable.load(system.tables[0], CPU)) for system in (cut, whole)]
        assert sizes[0] < sizes[1] * 0.6
        assert whole.load(CPU).translate(data.test.source) == output_of(toy, f"{name}-test")
    assert {path.name for path in toy.glob("systems/*")} == {*settings.saved_systems}


def test_the_commands_repeat_the_recipes_translations(toy, data, cli):
    found, wide = results(toy), ["--beam", 60, "--device", "cpu"]
    written = cli("translate", toy / "systems/primary", *wide, stdin="\n".join(data.test.source))
    bleu = sacrebleu.corpus_bleu(written.splitlines(), data.test.references).score
    assert found["Table 9/Transcript, primary/test BLEU"] == pytest.approx(bleu)
    assert found["Table 8/detokenized, case sensitive/test BLEU"] == pytest.approx(bleu)

    system, spoken = (
        toy / "systems/primary-network",
        strip_punctuation(data.test.source, "en", "moses"),
    )
    model = system / "punctuation.safetensors"
    networks = cli("punctuate", "apply", model, "--device", "cpu", stdin="\n".join(spoken))
    lines = cli("translate", system, "--input-format", "confusion", *wide, stdin=networks)
    assert lines.splitlines() == output_of(toy, "primary-network-test-*-network")

    rows = "Stripped transcript", "Punctuation network", "Transcript"
    bare, repaired, full = (found[f"Speech/{row}/test BLEU"] for row in rows)
    share = found["Share of the lost BLEU that is won back/Punctuation network/test %"]
    assert share == pytest.approx(100 * (repaired - bare) / (full - bare)) and share > 50


def test_a_changed_setting_redoes_only_what_depends_on_it(toy, tmp_path):
    out = shutil.copytree(toy, tmp_path / "run")
    assert run_toy(out) == results(toy)
    assert steps(out) == steps(toy) and translations(out) == translations(toy)
    run_toy(out, "min_mark_probability=0.001", "selection.shares=[0.3, 0.6, 0.01]")
    made = kinds(steps(out) - steps(toy))
    assert "weights-for-networks" in made and "tuned-weights" not in made
    assert not made & {"phrase-table", "word-alignment", "punctuation-model"}
    assert sum(name.startswith("trial") for name in steps(out) - steps(toy)) == 3


def test_a_recognizers_output_may_be_cut_otherwise(toy, data, folder, tmp_path):
    for part in "dev", "test":
        lines = strip_punctuation(data.splits[part].source, "en", "moses")
        joined = map(" ".join, zip(lines[::2], lines[1::2], strict=True))
        write_lines(folder / f"{FILES[part]}.asr.en.gz", joined)
    out = shutil.copytree(toy, tmp_path / "run")
    found = run_toy(out, "--data", folder)
    assert all(row.startswith("Table 6") and "ASR" not in row for row in unfilled_rows(found))
    assert not any("Stripped" in name for name in found)
    assert len(output_of(out, "primary-network-test-asr-network")) == len(data.test) // 2
    assert found["Speech/Punctuation network/test BLEU"] > found["Speech/ASR/test BLEU"] > 15


def test_the_recipe_runs_on_the_device(device, data, tmp_path):
    sizes = {"train": 120, "dev": 6, "test": 4, "pool/first": 60}
    splits = {name: data.splits[name].select(range(size)) for name, size in sizes.items()}
    options = ["--data", write_folder(tmp_path / "data", splits), "selection.shares=0.5"]
    found = run_toy(tmp_path / "run", *options, "qualities=[]", "--accelerator", device.type)
    assert found["Speech/Punctuation network/dev BLEU"] > 0


def test_the_hub_defaults_on_local_parquet_files(tmp_path):
    book = read_phrasebook().select(range(300))
    talks = {"english": book.source[:200], "non_english": book.target[:200]}
    pq.write_table(pa.table(talks), tmp_path / "talks.parquet")
    rows = [{"en": en, "fr": fr} for en, fr in zip(book.source, book.target, strict=True)]
    pq.write_table(pa.table({"translation": rows}), tmp_path / "pool.parquet")
    arguments = [f"hub.talks.path={tmp_path}/talks.parquet", "hub.held_out=20"]
    arguments += [f"hub.pool.europarl.path={tmp_path}/pool.parquet", "hub.pool.news=null"]
    data = load(*arguments, "--out", tmp_path / "run")
    assert list(data.pool) == ["europarl"] and len(data.dev) == len(data.test) == 20
    trained = ParallelCorpus.concatenate([data.train, data.pool["europarl"]])
    assert len(trained) > 400
    for corpus in data.dev, data.test:
        assert {*trained.source, *trained.target}.isdisjoint([*corpus.source, *corpus.target])
    assert load(*arguments, "--out", tmp_path / "other", "--seed", 1).splits == data.splits


@pytest.mark.parametrize(
    ("remove", "write", "message"),
    [
        ("pool-en-fr/*", None, "has no corpus; each is a NAME.en and a NAME.fr"),
        ("pool-en-fr/first.en", None, "has no first.en"),
        ("ted-en-fr/tst2010.fr", None, "has no tst2010.fr"),
        (None, "ted-en-fr/dev2010.asr.en", "no tst2010.asr.en; give both, or neither"),
        (None, "pool-en-fr/second.fr", "one line per pair"),
    ],
)
def test_a_faulty_folder_is_refused(folder, remove, write, message):
    for file in folder.glob(remove) if remove else ():
        file.unlink()
    if write:
        write_lines(folder / write, ["one line"])
    with pytest.raises(InputError, match=message):
        load("--data", folder)


def test_data_that_a_late_step_could_not_use_is_refused_at_once(data, folder, tmp_path):
    write_folder(folder, {"pool/second": ParallelCorpus(["Yes"], [["oui " * 30]])})
    with pytest.raises(InputError, match="all pairs of SECOND are empty, too long or"):
        run_toy(tmp_path / "run", "--data", folder)
    assert "word-alignment" not in kinds(steps(tmp_path / "run"))
    write_folder(folder, {"pool/ted": data.dev})
    with pytest.raises(InputError, match="rename the pool's ted"):
        load("--data", folder)
    write_lines(folder / "ted-en-fr/train.en", strip_punctuation(data.train.source, "en", "moses"))
    with pytest.raises(InputError, match="ends with punctuation"):
        load("--data", folder)


def test_a_folder_may_have_other_names(data, folder):
    (folder / "pool-en-fr").rename(folder / "background")
    with pytest.raises(InputError, match="has no folder pool-en-fr"):
        load("--data", folder)
    assert load("--data", folder, "layout.pool=background").splits == data.splits


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("selection.shares=[30]", "above 0 and below 1"),
        ("training.search.decoder=btg", "cannot use training.search.decoder"),
        ("training.combine_lms=linear", "cannot use training.combine_lms"),
        ("beams.wide=0", "at least 1"),
        ("memory=lots", "not a memory budget"),
        ("min_mark_probability=1", "below 1"),
    ],
)
def test_a_faulty_setting_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        settings_of(setting)
