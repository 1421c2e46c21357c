"""The rule for writing, in every command: only ours is replaced, by one writer, refused early."""

import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mt_torch import InputError, Translator
from mt_torch.corpus.lines import write_lines
from mt_torch.jobs.writing import atomic_folder, sole_writer
from tests.inputs.samples import COMMANDS, FILES

CORPUS = "--source source.txt --target target.txt --source-lang en --target-lang fr"
ADD = "add-models stack --lm lm.arpa --output stack --overwrite"
TUNE = "tune stack --source source.txt --reference target.txt --iterations 1"
REWRITERS = {
    ADD: "stack",
    f"train {CORPUS} --output btg --overwrite": "btg",
    f"rescore train {CORPUS} --classes 3 --output rescorer --overwrite": "rescorer",
}
WRITERS = [command for command in COMMANDS if command.endswith(" out")]
MODEL_WRITERS = [
    command
    for command in WRITERS
    if command.startswith(("lm train", "lm mix", "lm convert", "maxent train", "punctuate train"))
]


def content(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def from_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).exception()


@pytest.fixture
def no_inputs(run):
    """Any reading now fails, so a complaint about the output came before the work."""
    for name in FILES:
        Path(name).write_bytes(b"\xff\n")


@pytest.mark.parametrize("command", REWRITERS)
def test_overwriting_keeps_the_users_files_and_the_folder(run, cli, command):
    folder = Path(REWRITERS[command])
    users = dict.fromkeys(["news.safetensors", "target.notes.json", "notes.txt"], b"mine")
    for name, data in users.items():
        (folder / name).write_bytes(data)
    for path in folder, *folder.iterdir():
        path.chmod(0o700)
    before = set(content(folder))
    inode = folder.stat().st_ino
    cli(*command.split())
    assert (mode(folder), folder.stat().st_ino) == (0o700, inode)
    after = content(folder)
    assert {mode(folder / name) & 0o77 for name in before & set(after)} == {0}
    assert users.items() <= after.items()
    assert not [name for name in after if name[0] == "." or "kept" in name or "maxent" in name]
    assert {mode(f) & 0o222 for f in folder.glob("*.safetensors") if f.name not in users} == {0}


def test_a_users_file_makes_way_for_a_new_one(run, cli, caplog):
    Path("stack/lm-1.safetensors").write_text("mine")
    cli(*ADD.split())
    assert Path("stack/lm-1.kept-1.safetensors").read_text() == "mine"
    assert "lm-1.kept-1.safetensors" in caplog.text
    assert "LM1" in Translator.load("stack").weights


@pytest.mark.parametrize(("command", "folder"), [*REWRITERS.items(), (TUNE, "stack")])
def test_a_read_only_or_busy_folder_is_refused_before_the_work(no_inputs, cli, command, folder):
    before = content(folder)
    with sole_writer(folder):
        assert "being written by another job" in str(from_another_thread(cli, *command.split()))
    Path(folder).chmod(0o555)
    with pytest.raises(InputError, match="not a writable folder"):
        cli(*command.split())
    Path(folder).chmod(0o755)
    assert content(folder) == before


@pytest.mark.parametrize("command", WRITERS)
def test_an_unwritable_output_is_refused_before_the_work(no_inputs, cli, command):
    Path("closed").mkdir(0o555)
    with pytest.raises(InputError, match="closed is not a writable folder"):
        cli(*command.split()[:-1], "closed/out")


@pytest.mark.parametrize("command", MODEL_WRITERS)
def test_a_model_replaces_no_other_file(no_inputs, cli, command):
    Path("out").write_text("my notes")
    with pytest.raises(InputError, match="out: exists and is no"):
        cli(*command.split())


@pytest.mark.parametrize(
    ("first", "second", "step"),
    [
        (TUNE, ADD, "mt_torch.system.tuning.tune_weights"),
        (ADD, TUNE, "mt_torch.system.extension.add_models"),
        (*[f"train {CORPUS} --output new"] * 2, "mt_torch.jobs.storage._checksum"),
    ],
)
def test_the_first_writer_holds_its_folder_during_the_work(
    run, cli, monkeypatch, first, second, step
):
    module, name = step.rsplit(".", 1)
    original, errors = getattr(__import__(module, fromlist=[name]), name), []

    def interrupted(*arguments):
        monkeypatch.setattr(step, original)
        errors.append(from_another_thread(cli, *second.split()))
        return original(*arguments)

    monkeypatch.setattr(step, interrupted)
    cli(*first.split())
    assert "being written by another job" in str(errors[0])
    assert Translator.load("new" if "new" in first else "stack").translate(["a house"])


def test_a_killed_writer_blocks_nobody_and_leaves_the_old_files(tmp_path):
    (tmp_path / "model.json").write_text("old")
    script = """
import os, sys
from mt_torch.jobs.writing import atomic_folder
with atomic_folder(sys.argv[1], lambda _: ["model.json"]) as folder:
    (folder / "model.json").write_text("half")
    print(flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match="another job"), sole_writer(tmp_path):
            pass
        writer.kill()
    assert (tmp_path / "model.json").read_text() == "old"
    with atomic_folder(tmp_path, lambda _: ["model.json"]) as folder:
        (folder / "model.json").write_text("new")
    assert content(tmp_path) == {"model.json": b"new"}


@pytest.mark.parametrize("moves", range(5))
def test_an_interrupted_exchange_is_undone(tmp_path, monkeypatch, moves):
    before = {"a.json": b"old", "b": b"old", "c": b"mine"}
    for name, data in before.items():
        (tmp_path / name).write_bytes(data)
    move, countdown = shutil.move, iter(range(moves, -99, -1))

    def failing(origin, destination):
        move(origin, destination)
        if next(countdown) == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(shutil, "move", failing)
    with (
        pytest.raises(KeyboardInterrupt),
        atomic_folder(tmp_path, lambda _: ["a.json", "b"]) as new,
    ):
        (new / "a.json").write_text("new")
        (new / "c").write_text("new")
    assert content(tmp_path) == before


def test_a_system_cannot_name_files_outside_its_folder_for_removal(run, cli):
    cli(*ADD.split())
    saved = json.loads(Path("stack/system.json").read_bytes())
    saved["files"] += ["../source.txt", str(Path("target.txt").absolute())]
    write_lines("stack/system.json", [json.dumps(saved)])
    cli(*ADD.split())
    assert Path("source.txt").exists() and Path("target.txt").exists()


def test_an_empty_folder_is_filled_where_it_is(run, cli, monkeypatch):
    Path("here").mkdir()
    monkeypatch.chdir("here")
    monkeypatch.delattr(Path, "is_mount")  # as on Windows
    cli("import-moses", "../moses.ini", "--output", ".")
    assert Path("system.json").exists()


def test_a_rewritten_file_keeps_its_mode_and_a_read_only_one_its_text(run):
    command = "tokenize --lang en --input source.txt --output source.txt"
    Path("source.txt").chmod(0o600)
    run(command)
    assert mode("source.txt") == 0o600
    Path("source.txt").chmod(0o400)
    with pytest.raises(InputError, match="is read-only"):
        run(command)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
@pytest.mark.parametrize("opening", ["ab", "wb"])
def test_standard_output_by_name_goes_on_where_the_shell_is(tmp_path, opening):
    script = "from mt_torch.corpus.lines import write_lines; write_lines('/dev/stdout', ['new'])"
    with (tmp_path / "all.txt").open(opening, buffering=0) as file:
        file.write(b"earlier\n")
        subprocess.run([sys.executable, "-c", script], stdout=file, check=True)
        file.write(b"later\n")
    assert (tmp_path / "all.txt").read_text() == "earlier\nnew\nlater\n"
