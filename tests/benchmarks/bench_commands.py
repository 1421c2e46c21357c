"""Every command and its Python call, on a small and a ten times larger input, beside its peer.

`$MT_TORCH_JOBS`, such as "lm,rescore score", keeps the jobs whose names start so.
"""

import os
from dataclasses import replace

from tests.benchmarks.job_inputs import LARGE, SMALL, Inputs
from tests.benchmarks.job_peers import PEERS
from tests.benchmarks.jobs import choose_jobs
from tests.benchmarks.measure import PROGRAM, Missing, forget_text, print_table

HEADER = ["Job", "Input", "Python s", "Command s", "MB", "Peer", "Peer s", "Peer MB", "Speed-up"]


def run(bench):
    try:
        data = bench.data("data/pool-en-fr").parents[1]
    except Missing as reason:
        print(f"Using the phrasebook, since {reason}.")
        data = None
    inputs = Inputs(bench.folder, SMALL, data, bench.device)
    jobs = choose_jobs([name for name in os.environ.get("MT_TORCH_JOBS", "").split(",") if name])
    rows = (row for job in jobs for row in measure(bench, job, inputs))
    print_table("From files, loading included", HEADER, rows)


def measure(bench, job, small):
    try:
        job.run(small)  # Loads or compiles its kernels.
    except Missing as reason:
        yield [job.name, f"skipped: {reason}", *[None] * (len(HEADER) - 2)]
        return
    peer = PEERS.get(job.name) if small.data else None
    for size, inputs in ("small", small), ("large", replace(small, scale=LARGE)):
        calls, commands = [], []
        for _ in range(bench.repeats):
            threads = ["--threads", bench.threads] if job.takes_device else []
            commands.append(bench.time_process([PROGRAM, *job.start(inputs), *threads], repeats=1))
            job.start(inputs)
            forget_text()
            calls.append(bench.time_once(lambda inputs=inputs: job.call(inputs)))
        command, comparison = _median(commands), [None] * 4
        if peer and peer.is_available(bench):
            theirs = peer.time(bench, inputs)
            comparison = [peer.name, *theirs, theirs.seconds / command.seconds]
        yield [job.name, size, _median(calls), *command, *comparison]


def _median(values):
    return sorted(values)[len(values) // 2]
