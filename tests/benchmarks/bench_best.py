"""The quality `best`, as `bench_quality` measures the others. It takes about two hours."""

from tests.benchmarks.bench_quality import report


def run(bench):
    report(bench, ["best"])
