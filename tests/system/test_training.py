import logging
from dataclasses import replace

import pytest

from mt_torch import InputError, NBest, Translator
from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.system import build
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.training import DEMO_SENTENCES, train_system
from mt_torch.tune.settings import TuningSettings

PHRASEBOOK = read_phrasebook()
CORPUS = PHRASEBOOK.select(range(0, len(PHRASEBOOK), 6))
DEV = PHRASEBOOK.select(range(1, len(PHRASEBOOK), 60))
QUICK = TrainingSettings("en", "fr", lm_order=3, tuning=TuningSettings(iterations=1))
LANGUAGES = ["--source-lang", "en", "--target-lang", "fr"]


def write_corpus(folder, name, corpus):
    paths = [folder / f"{name}.en", folder / f"{name}.fr.gz"]
    write_lines(paths[0], corpus.source)
    write_lines(paths[1], corpus.target)
    return paths


def test_the_demo_translates_unseen_sentences(cli, tmp_path):
    assert not set(DEMO_SENTENCES) & set(PHRASEBOOK.source)
    lines = cli("demo", "--output", tmp_path / "demo").splitlines()
    assert lines[::2] == DEMO_SENTENCES
    assert "  Ma femme a perdu son passeport." in lines
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]


def test_training_on_a_device(device, tmp_path):
    report = train_system(CORPUS, tmp_path / "system", QUICK, DEV, device=device)
    assert report.pairs == len(CORPUS)
    translations = Translator.load(tmp_path / "system", device).translate(CORPUS.source[:40])
    assert sum(map(str.__eq__, translations, CORPUS.target)) >= 25


def test_an_interrupted_run_resumes_to_the_same_system(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    train_system(CORPUS, tmp_path / "whole", QUICK, DEV)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(build, "tune_system", interrupt)
        train_system(CORPUS, tmp_path / "resumed", QUICK, DEV)
    assert not (tmp_path / "resumed").exists()
    assert list(train_system(CORPUS, tmp_path / "resumed", QUICK, DEV).seconds) == ["tuned weights"]
    for file in (tmp_path / "whole").iterdir():
        assert file.read_bytes() == (tmp_path / "resumed" / file.name).read_bytes()


def test_a_changed_setting_redoes_only_what_depends_on_it(tmp_path):
    train_system(CORPUS, tmp_path / "one", QUICK, DEV, work_folder=tmp_path / "work")
    changed = replace(QUICK, lm_order=2)
    report = train_system(CORPUS, tmp_path / "two", changed, DEV, work_folder=tmp_path / "work")
    assert list(report.seconds) == ["language model", "tuned weights"]


def test_held_out_pairs_are_unseen_in_tuning_and_rejoin_afterwards(tmp_path, monkeypatch):
    corpus = ParallelCorpus([f"s{n} a" for n in range(200)], [[f"t{n} b" for n in range(200)]])
    tune_system, unknown = build.tune_system, []

    def watch(translator, dev, settings, trees):
        unknown.extend(translator.nbest(dev.source, 1)["UnknownWordPenalty0"].flatten().tolist())
        return tune_system(translator, dev, settings, trees)

    monkeypatch.setattr(build, "tune_system", watch)
    train_system(corpus, tmp_path / "system", replace(QUICK, tokenized=True))
    assert unknown == [-100] * 30
    assert Translator.load(tmp_path / "system").translate(corpus.source) == corpus.target


def test_adding_dev_with_kept_weights_then_tuning_again(cli, tmp_path):
    train_system(CORPUS, tmp_path / "first", QUICK, DEV)
    train, dev = write_corpus(tmp_path, "train", CORPUS), write_corpus(tmp_path, "dev", DEV)
    command = ["train", "--source", train[0], "--target", train[1], *LANGUAGES]
    command += ["--dev-source", dev[0], "--dev-target", dev[1], "--add-dev"]
    command += ["--weights-from", tmp_path / "first", "--output", tmp_path / "second"]
    cli(*command)
    first, second = (Translator.load(tmp_path / name) for name in ("first", "second"))
    assert second.weights == first.weights
    exact = [sum(map(str.__eq__, t.translate(DEV.source), DEV.target)) for t in (first, second)]
    assert exact[1] > exact[0] + 5
    with pytest.raises(InputError, match="already exists"):
        cli(*command)
    cli(*command, "--overwrite")
    other = write_corpus(tmp_path, "other", PHRASEBOOK.select(range(2, len(PHRASEBOOK), 30)))
    cli("tune", tmp_path / "second", "--source", other[0], "--reference", other[1])
    assert Translator.load(tmp_path / "second").weights != first.weights


def test_awkward_tokens_survive_training_lists_and_moses_files(cli, tmp_path):
    tokens = ["|", "a|b", "|||", "[]", "(((", "[1]", "&amp;", "NULL", "*EPS*", "&#124;", "x\ry"]
    lines = [f"{token} ." for token in tokens]
    corpus = ParallelCorpus([*lines, "", "w " * 1100], [[*(f"! {t}" for t in tokens), "a", "a"]])
    source, target = write_corpus(tmp_path, "train", corpus)
    write_lines(tmp_path / "links", ["0-1 1-0"] * len(tokens) + ["", "0-0"])
    cli("lm", "train", target, "--order", 2, "--output", tmp_path / "lm")
    ready = ["--tokenized", "--alignment", tmp_path / "links", "--lm", tmp_path / "lm"]
    files = ["--source", source, "--target", target, "--output", tmp_path / "system"]
    cli("train", *files, *LANGUAGES, *ready)
    cli("export-moses", tmp_path / "system", "--output", tmp_path / "moses")
    cli("import-moses", tmp_path / "moses/moses.ini", "--output", tmp_path / "again")
    for name in ("system", "again"):
        nbest = Translator.load(tmp_path / name).nbest(lines, 2)
        nbest.write(tmp_path / "lists")
        assert NBest.read(tmp_path / "lists").best() == corpus.target[: len(tokens)]


def test_skipped_pairs_are_counted_and_bad_corpora_refused(tmp_path, caplog):
    caplog.set_level(logging.INFO, "mt_torch")
    settings = replace(QUICK, tokenized=True)
    corpus = ParallelCorpus(["a b", "", "w " * 1100, "b"], [["x y", "x", "v " * 1100, "y"]])
    assert train_system(corpus, tmp_path / "tiny", settings).pairs == 2
    assert "1 with an empty side, 1 too long" in caplog.text
    with pytest.raises(InputError, match="nothing to train on"):
        train_system(corpus.select([1]), tmp_path / "empty", settings)
    with pytest.raises(InputError, match=r"line 2: .*<s>"):
        train_system(ParallelCorpus(["a", "b"], [["x", "<s> y"]]), tmp_path / "marked", settings)
    assert [path.name for path in tmp_path.iterdir() if path.name[0] != "."] == ["tiny"]


def test_an_upgrade_does_not_resume_from_the_old_codes_stages(tmp_path, monkeypatch):
    def made(name):
        few = CORPUS.select(range(20))
        return set(train_system(few, tmp_path / name, QUICK, work_folder=tmp_path / "work").seconds)

    everything = made("first")
    assert "phrase table" in everything and not made("second")
    monkeypatch.setattr("mt_torch.jobs.steps._code_version", lambda *_: "a later one")
    assert made("third") == everything
