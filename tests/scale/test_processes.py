"""Two processes on loopback, started with the variables that torchrun sets."""

import json
import os
import random
import signal
import socket
import subprocess
import sys

import pytest

from mt_torch import Translator
from mt_torch.kernels.devices import BatchSize
from tests.scale import worker
from tests.system.conftest import moses_ini, system, toy  # noqa: F401


def run_two(arguments, kill_at="", machines=1):
    """Each process's exit status, the parts that it made, and its messages."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2 // machines, "KILL_AT": kill_at}
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    processes = []
    for rank in range(2):
        own = {name: str(value) for name, value in shared.items()}
        machine, local = divmod(rank, 2 // machines)
        own |= {"RANK": str(rank), "GROUP_RANK": str(machine), "LOCAL_RANK": str(local)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, *arguments]
        processes.append(subprocess.Popen(command, env=inherited | own, **pipes))
    try:
        outputs = [process.communicate(timeout=600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    made = [set(printed.splitlines()) for printed, _ in outputs]
    return [process.returncode for process in processes], made, "".join(e for _, e in outputs)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_equal_one_after_a_kill(system, cli, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    for module, name, size in worker.SMALL_PARTS:
        monkeypatch.setattr(module, name, BatchSize(size, size))
    table, draw = Translator.load(system).model.tables["TM0"], random.Random(0)
    for name, words in [("f", table.source_vocabulary), ("e", table.target_vocabulary)]:
        lines = (" ".join(draw.choices(words.words, k=draw.randint(1, 6))) for _ in range(60))
        (tmp_path / name).write_text("\n".join(lines))
    cli("lm", "train", "e", "--order", 2, "--output", "e.lm")
    languages = ("--source-lang", "en", "--target-lang", "fr", "--tokenized")
    cli("rescore", "train", "--lm", "e.lm", *languages, "--output", "models")

    def commands(out):
        return [
            f"{line} --device cpu --threads 1".split()
            for line in [
                f"align f e --output {out}/links --save-model {out}/aligner",
                f"extract f e {out}/links --smoothing kneser-ney --output {out}/table",
                f"lm train e --order 3 --output {out}/lm",
                f"translate system --input f --output {out}/best --nbest 3 --nbest-file {out}/n",
                f"rescore score models --source f --nbest {out}/n --output {out}/scored",
                f"select --in-domain e --pool {out}/best --share 50% --output {out}/kept",
            ]
        ]

    def contents(out):
        files = [path for path in (tmp_path / out).rglob("*") if path.is_file()]
        return {path.relative_to(tmp_path / out): path.read_bytes() for path in files}

    for command in commands("one"):
        cli(*command)
    (tmp_path / "commands").write_text(json.dumps(commands("two")))
    statuses, before, messages = run_two([worker.__file__, "commands"], kill_at="EM-round-5-1")
    assert statuses == [1, -signal.SIGKILL]
    assert "run the job again to resume" in messages
    assert not (tmp_path / "two/links").exists()

    statuses, after, messages = run_two([worker.__file__, "commands"])
    assert statuses == [0, 0], messages
    assert {"made EM-round-4-1", "made word-grids-1"} <= before[1]
    assert {"made EM-round-5-1", "made translations-1", "made scored-lists-1"} <= after[1]
    assert not (before[0] | before[1]) & (after[0] | after[1])
    assert contents("two") == contents("one")


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_joining_leaves_the_thread_count_alone():
    """One process on each of two machines, for which torchrun does not set OMP_NUM_THREADS."""
    script = (
        "import torch, lightning.fabric.utilities.distributed as fabric\n"
        "from mt_torch.jobs.processes import join_ranks\n"
        "fabric._suggested_max_num_threads = lambda processes: 5\n"
        "torch.set_num_threads(1)\n"
        "ranks = join_ranks()\n"
        "print(f'{ranks.own} of {ranks.size}: {torch.get_num_threads()}')\n"
        "ranks.wait_for_all()"
    )
    _, printed, messages = run_two(["-c", script], machines=2)
    assert printed == [{"0 of 2: 1"}, {"1 of 2: 1"}], messages
