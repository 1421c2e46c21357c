import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from mt_torch import InputError
from mt_torch.experiment.settings import dump
from tests.experiment.recipes import RECIPES, script_of, settings_of

LANGUAGES = ["arabic", "turkish", "chinese"]


def test_later_sources_win_and_groups_keep_their_other_values(tmp_path):
    (tmp_path / "mine.yaml").write_text("held_out: 7\nseed: 1\ntraining: {lm_order: 2}")
    settings = settings_of(
        "turkish",
        "training.lm_order=3",
        *("--toy", "--config", tmp_path / "mine.yaml", "--seed", 5),
        "training.phrases.max_length=4",
        "schemes=[ms11, ms15]",
        "training.search.distortion_limit=null",
    )
    training = settings.training
    assert (settings.held_out, settings.seed, training.lm_order) == (7, 5, 3)
    assert (training.search.beam, training.search.distortion_limit) == (30, None)
    assert (training.phrases.max_length, training.phrases.count_features) == (4, 3)
    assert settings.schemes == ("ms11", "ms15")
    assert settings.out == Path("runs/btec-turkish-toy")


def test_the_seed_reaches_tuning_unless_that_has_its_own():
    assert settings_of("arabic", "--seed", 4).training.tuning.seed == 4
    assert settings_of("arabic", "--seed", 4, "training.tuning.seed=9").training.tuning.seed == 9
    assert settings_of("arabic", "--seed", 4, "training.seed=9").training.tuning.seed == 9


def test_a_new_seed_reaches_tuning_through_the_settings_of_an_earlier_run(tmp_path):
    (tmp_path / "settings.yaml").write_text(dump(settings_of("chinese", "--seed", 3)), "utf-8")
    again = settings_of("chinese", "--config", tmp_path / "settings.yaml", "--seed", 4)
    assert again == settings_of("chinese", "--seed", 4)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_passes_paths_as_they_were_typed():
    path = """a "b" it's $c `d` & e"""
    command = ["make", "-s", "btec-chinese", f"BIN={Path(sys.executable).parent}"]
    command += [f"{name}={path}" for name in ("DATA", "OUT", "PARSER")] + ["ARGS=--show-settings"]
    shown = yaml.safe_load(subprocess.check_output(command, cwd=RECIPES.parent))
    assert shown["data"] == shown["out"] == shown["training"]["parser"] == path


def test_values_are_read_by_their_type():
    settings = settings_of(
        "arabic", "title=no", "--data", "010", "training.tuning.radius=1e-1", "news.columns=ar"
    )
    assert (settings.title, settings.data, settings.news.columns) == ("no", Path("010"), ("ar",))
    assert settings.training.tuning.radius == 0.1
    assert settings.paper["Table 4"].rows["btec+news"][:2] == ("54.20", "8.620")


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_resolved_settings_read_back(language, tmp_path):
    settings = settings_of(language, "--toy", "--data", "a b", "--seed", 3)
    (tmp_path / "settings.yaml").write_text(dump(settings), "utf-8")
    assert settings_of(language, "--config", tmp_path / "settings.yaml") == settings


@pytest.mark.parametrize(
    ("language", "override", "message"),
    [
        ("arabic", "training.lm_ordr=3", "training: unknown setting lm_ordr; .* lm_order"),
        ("arabic", "beam=3", r"did you mean training.search.beam\?"),
        ("arabic", "training.lm_order=3.5", "training: lm_order must be a whole number, not '3.5'"),
        ("arabic", "training.tuning.radius=nan", "radius must be"),
        ("arabic", "toy=maybe", "toy must be true or false"),
        ("arabic", "training=3", "training must be a dictionary"),
        ("arabic", "seed.x=3", "seed must be a whole number"),
        ("arabic", "second_table=datset", "use auto, dataset, none"),
        ("arabic", "training.search.beam=0", "training: search: beam must be"),
        ("arabic", "devices=0", "at least 1"),
        ("arabic", "devices=5000", "at most 64"),
        ("arabic", "threads=5000", "at most 1024"),
        ("arabic", f"training.tuning.restarts={10**20}", "of size 1,000,000,000 at most"),
        ("arabic", "--out=", "out is empty"),
        ("arabic", "--data=", "data is empty"),
        ("arabic", "corpus", "not of the form name=value"),
        ("arabic", "training.add_dev=true", "the recipe itself sets"),
        ("arabic", "paper.Table 4.rows.btec=[1]", "btec has 1 figures for 6 columns"),
        ("turkish", "schemes=[ms11", "not valid YAML"),
        ("turkish", "schemes=ms12", "unknown scheme 'ms12'"),
        ("chinese", "giza_heuristic=gdfa", "heuristic 'gdfa'"),
        ("chinese", "list_size=1", "list_size must be"),
        ("chinese", "rescoring.classes=[]", "at least"),
    ],
)
def test_bad_settings(language, override, message):
    with pytest.raises(InputError, match=message):
        settings_of(language, override)


@pytest.mark.parametrize(
    ("text", "message"),
    [("seed: 1\nseed: 2", "line 2: .*seed is set twice"), ("- a", "name: value"), ("a: [", "YAML")],
)
def test_bad_files(text, message, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        settings_of("arabic", "--config", tmp_path / "bad.yaml")


@pytest.mark.parametrize("language", LANGUAGES)
def test_help_does_not_import_torch(language):
    command = [sys.executable, "-X", "importtime", script_of(language), "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"BTEC {language.title()}-English" in done.stdout and "--data" in done.stdout
    assert "torch" not in {line.split()[-1] for line in done.stderr.splitlines()}
