"""Whole commands beside their peers, on inputs for which the peer needs ten seconds or more.

`$MT_TORCH_JOBS` keeps the jobs whose names start with one of its entries.
"""

from statistics import median

from tests.benchmarks.job_inputs import EN_FR, LARGE, Inputs
from tests.benchmarks.job_peers import PEERS
from tests.benchmarks.jobs import Job
from tests.benchmarks.measure import PROGRAM, is_chosen, print_table

# Each has the peer of its name, which reads these inputs in place of its own.
JOBS = {
    Job("lm score", "@ted.lm @20x.pool.fr"): {"large/train.fr": "ted.fr", "pool.fr": "20x.pool.fr"},
    Job("select", "--in-domain @ted.fr --pool @20x.pool.fr --method perplexity --scores"): {
        "train.fr": "ted.fr",
        "pool.fr": "20x.pool.fr",
    },
    Job("lm convert", "@all.arpa --output OUT"): {"text.arpa": "all.arpa"},
    Job("lm train", "@pool.fr --output OUT"): {"text.fr": "pool.fr"},
    Job(
        "rescore score, word LM",
        "@ted.rescorer --source @30x.tst.en --nbest @30x.tst.nbest --features WordLM",
    ): {"large/train.fr": "ted.fr", "test.nbest": "30x.tst.nbest"},
    Job("prune", "@text.tables --text @tst.en --format moses --output OUT"): {
        "train.moses": "text.moses",
        "test.en": "tst.en",
    },
    Job(
        "prepare", f"--source @pool.raw.en --target @pool.raw.fr {EN_FR} --tokenize --output OUT"
    ): {"train.raw.en": "pool.raw.en", "train.raw.fr": "pool.raw.fr"},
    Job("tokenize", "--lang fr --input @2x.pool.raw.fr"): {"text.raw.fr": "2x.pool.raw.fr"},
    Job("detokenize", "--lang fr --input @pool.fr"): {"text.fr": "pool.fr"},
}


def run(bench):
    inputs = Inputs(bench.folder, LARGE, bench.data("data/pool-en-fr").parents[1], bench.device)
    header = ["Job", "Seconds", "MB", "Peer", "Peer s", "Peer MB", "Speed-up"]
    rows = (compare(bench, job, inputs) for job in JOBS if is_chosen(job.name))
    print_table("Large inputs", header, rows)


def compare(bench, job, inputs):
    def time():
        command = [PROGRAM, *job.start(inputs), "--threads", bench.threads]
        return bench.time_process(command, repeats=1)

    time()  # Compiles its kernels, and brings its input into the system's cache.
    seconds, megabytes = map(median, zip(*(time() for _ in range(bench.repeats)), strict=True))
    if not (peer := PEERS[job.name]).is_available(bench):
        return [job.name, seconds, megabytes, *[None] * 4]
    theirs = peer.reading(JOBS[job]).time(bench, inputs)
    return [job.name, seconds, megabytes, peer.name, *theirs, theirs.seconds / seconds]
