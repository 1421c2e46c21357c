"""Full disks, signals, closed pipes, mistyped outputs, and models that are damaged or hold code."""

import json
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from mt_torch.errors import InputError
from mt_torch.jobs.program import tidy_ending
from tests.inputs.samples import COMMANDS, MODELS, files_of, readers

WRITERS = [command for command in COMMANDS if command.endswith(" out") or command[:4] == "tune"]
IN_PLACE = {
    "tokenize": "source.txt",
    "detokenize": "target.txt",
    "segment": "source.txt",
    "recase apply": "guess.txt",
    "lattice": "lattices.plf",
    "lm convert": "lm.arpa",
    "rescore score": "lists.nbest",
}
STORED = ["stack", "btg", "rescorer", "aligner.safetensors", *MODELS]
TOKENIZE = [Path(sys.executable).with_name("mt-torch"), "tokenize", "--lang", "en"]


def snapshot():
    """All files but the finished stages that `train` keeps for a rerun."""
    files = (path for path in Path().rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.parts[0] != ".out.training"}


def model_files(name):
    return sorted(Path(name).iterdir()) if Path(name).is_dir() else [Path(name)]


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk_leaves_everything_as_it_was(run, cli, command):
    run(command)  # It leaves an old output, and the kernels compiled.
    words = command.split()
    if Path("out").is_dir():
        Path("out").rename("old")
    before = snapshot()
    with (
        pytest.raises(OSError, match=r"File too large: '[^']*(out|system.json)") as failure,
        full_disk(),
    ):
        cli(*words)
    assert ".partial" not in str(failure.value)
    assert snapshot() == before


@pytest.mark.parametrize("command", [c for c in WRITERS if c.endswith(" out")])
def test_an_output_never_replaces_an_input_of_another_kind(run, cli, command):
    models = [str(model_files(word)[0]) for word in command.split() if word in STORED]
    kept = {name for start, name in IN_PLACE.items() if command.startswith(start)}
    run(command)
    makes_folder, before = Path("out").is_dir(), snapshot()
    for name in {*files_of(command), *models} - kept:
        with pytest.raises(InputError, match="already exists" if makes_folder else "named twice"):
            cli(*command.split()[:-1], name)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("lattice --input lattices.plf --output-format dot --output lattices.plf", "named twice"),
        ("align missing missing --output stack", "stack: is a folder"),
        ("lm train missing --output source.txt/lm", "source.txt is not a writable folder"),
        ("import-moses missing --output source.txt/a/b", "source.txt is not a writable folder"),
    ],
)
def test_an_impossible_output_is_refused_before_any_reading(run, command, message):
    with pytest.raises(InputError, match=message):
        run(command)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_the_old_output(tmp_path, number):
    (tmp_path / "out").write_text("old")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A test run in the background would hand down an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*TOKENIZE, "--output", tmp_path / "out"], **pipes) as process:
        signal.signal(signal.SIGINT, inherited)
        os.write(process.stdin.fileno(), b"a\n")
        while process.poll() is None and not any(map(Path.read_bytes, tmp_path.glob(".partial*"))):
            time.sleep(0.01)
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (-number, b"")
    assert (tmp_path / "out").read_text() == "old"
    assert number == signal.SIGKILL or len(list(tmp_path.iterdir())) == 1


def test_workers_end_with_a_parent_that_is_killed():
    script = """
import os, signal
from mt_torch.preprocess.processes import map_lines

def work(lines):
    if lines == ["b"]:
        os.kill(os.getppid(), signal.SIGKILL)
    signal.pause()

map_lines(work, ["a", "b"], 2, 1)
"""
    # It returns once all processes have closed their output.
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=100)
    assert result.returncode == -signal.SIGKILL


def test_a_closed_pipe_ends_a_command_in_silence():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(TOKENIZE, **pipes) as process:
        process.stdout.close()
        errors = process.communicate(b"a\n")[1]
    assert (process.returncode, errors) == (-signal.SIGPIPE, b"")


def test_a_full_standard_output_is_one_line():
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run([*TOKENIZE, "--help"], stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (1, b"error: No space left on device\n")


def test_running_out_of_memory_is_one_line_but_a_bug_is_not():
    import torch

    with pytest.raises(SystemExit, match="error: out of memory"), tidy_ending():
        torch.empty(1 << 60, dtype=torch.uint8, device="cpu")
    with pytest.raises(RuntimeError, match="a bug"), tidy_ending():
        raise RuntimeError("a bug")


class Marker:
    """Unpickling it makes a file."""

    def __reduce__(self):
        return Path.touch, (Path("ran").absolute(),)


@pytest.mark.parametrize("name", STORED)
def test_every_damaged_file_of_a_model_is_named_and_never_run(run, name):
    command = readers(name)[-1]
    for path in model_files(name):
        data = path.read_bytes()
        damages = [data[:-3], pickle.dumps(Marker())]
        if path.suffix != ".json":
            damages.append(data[:-1] + bytes([data[-1] ^ 1]))
        elif b"format_version" in data:
            with pytest.raises(InputError, match=f"{path}: has the newer format version 9"):
                run(command, {path: data.replace(b'_version": 1', b'_version": 9')})
        for damage in damages:
            with pytest.raises(InputError, match=str(path)):
                run(command, {path: damage})
    assert not Path("ran").exists()


def test_files_of_two_trainings_do_not_mix(run):
    run(next(command for command in COMMANDS if command.startswith("rescore train")))
    Path("out").rename("models")
    Path("rescorer/ibm1.safetensors").replace("models/ibm1.safetensors")
    with pytest.raises(InputError, match=r"ibm1\.safetensors comes from another training"):
        run("rescore score models --source source.txt --nbest lists.nbest")


def test_a_pickled_checkpoint_is_never_run(run):
    Path("run").mkdir()
    Path("run/checkpoint.safetensors").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(InputError, match="is not an mt_torch MaxEnt checkpoint"):
        run("maxent train --events events.txt --run-folder run --output out")
    assert not Path("ran").exists()


def test_a_spacy_folder_is_never_unpickled(run):
    spacy = pytest.importorskip("spacy")
    language = spacy.blank("xx")
    language.add_pipe("parser").add_label("dep")
    language.initialize()
    language.to_disk("pipeline")
    for name in "config.cfg", "parser/model", "parser/moves", "vocab/vectors", "vocab/key2row":
        path = Path("pipeline", name)
        data = path.read_bytes()
        path.write_bytes(pickle.dumps(Marker()))
        with pytest.raises(InputError, match="cannot be loaded as a spaCy pipeline"):
            run("parse pipeline --input source.txt")
        path.write_bytes(data)
    assert not Path("ran").exists()


@pytest.mark.parametrize("weights", ["pytorch_model.bin", "model.safetensors"])
def test_a_causal_lm_brings_neither_pickles_nor_modules(run, weights):
    pytest.importorskip("transformers")
    files = {
        "vocab.json": '{"a": 0, "<|endoftext|>": 1}',
        "merges.txt": "#version: 0.2\n",
        "own.py": f"open({str(Path('ran').absolute())!r}, 'w')",
        "config.json": json.dumps(
            {
                "model_type": "gpt2",
                "auto_map": dict.fromkeys(["AutoConfig", "AutoModelForCausalLM"], "own.Own"),
            }
        ),
    }
    Path("lm").mkdir()
    for name, text in files.items():
        Path("lm", name).write_text(text)
    Path("lm", weights).write_bytes(pickle.dumps(Marker()))
    with pytest.raises(InputError, match=r"cannot be loaded as a causal LM .*(safetensors|header)"):
        run("rescore score rescorer --source source.txt --nbest lists.nbest --causal-lm lm")
    assert not Path("ran").exists()
