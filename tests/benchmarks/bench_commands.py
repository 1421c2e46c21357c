"""Every command and its Python call, on a small and a ten times larger input, beside its peer.

`$MT_TORCH_JOBS`, such as "lm,rescore score", keeps the jobs whose names start so.
"""

from dataclasses import replace
from operator import truediv
from statistics import median

from tests.benchmarks.job_inputs import LARGE, SMALL, Inputs
from tests.benchmarks.job_peers import PEERS
from tests.benchmarks.jobs import JOBS, VARIANTS
from tests.benchmarks.measure import PROGRAM, Missing, forget_text, is_chosen, print_table

HEADER = ["Job", "Python s", "Command s", "MB", "Peer", "Peer s", "Peer MB", "Speed-up"]


def run(bench):
    try:
        data = bench.data("data/pool-en-fr").parents[1]
    except Missing as reason:
        print(f"Using the phrasebook, since {reason}.")
        data = None
    inputs = Inputs(bench.folder, SMALL, data, bench.device)
    rows = (compare(bench, job, inputs) for job in JOBS + VARIANTS if is_chosen(job.name))
    print_table("Small / large input, from files, loading included", HEADER, rows)


def compare(bench, job, small):
    try:
        job.run(small)  # Loads or compiles its kernels.
    except Missing as reason:
        return [f"{job.name} (skipped: {reason})", *[None] * (len(HEADER) - 1)]
    sizes, peer = (small, replace(small, scale=LARGE)), PEERS.get(job.name)
    calls, seconds, megabytes = zip(*(measure(bench, job, inputs) for inputs in sizes), strict=True)
    row = [job.name, calls, seconds, megabytes]
    if not (small.data and peer and peer.is_available(bench)):
        return row + [None] * 4
    theirs, their_megabytes = zip(*(peer.time(bench, inputs) for inputs in sizes), strict=True)
    return [*row, peer.name, theirs, their_megabytes, tuple(map(truediv, theirs, seconds))]


def measure(bench, job, inputs):
    """The medians of the call's seconds, and of the command's seconds and megabytes."""
    runs, threads = [], ["--threads", bench.threads] if job.takes_device else []
    for _ in range(bench.repeats):
        usage = bench.time_process([PROGRAM, *job.start(inputs), *threads], repeats=1)
        job.start(inputs)
        forget_text()
        runs.append((bench.time_once(lambda: job.call(inputs)), *usage))
    return map(median, zip(*runs, strict=True))
