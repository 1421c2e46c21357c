import pytest
import torch

from mt_torch.errors import InputError
from mt_torch.jobs.parts import Job, Task, open_job
from mt_torch.jobs.processes import Ranks
from mt_torch.jobs.resources import Resources, parse_memory

TOO_LARGE = 1 << 40


def square(number):
    return {"square": torch.tensor([number**2])}


def test_a_job_that_fits_leaves_the_disk_alone(tmp_path):
    with open_job(tmp_path / "out", Resources(2 << 30)) as job:
        task = job.task("squares", [], size=1000)
        assert [int(part["square"]) for part in task.map("part", square, range(3))] == [0, 1, 4]
        assert task.split(torch.ones(5).long()) == [(0, 5)]
        assert not any(tmp_path.iterdir())


def test_a_rerun_makes_only_the_missing_parts_and_cleans_up(tmp_path):
    made = []

    def run(inputs, fails_at=None):
        def work(number):
            if number == fails_at:
                raise KeyboardInterrupt
            made.append(number)
            return square(number)

        with open_job(tmp_path / "out", Resources(2 << 30)) as job:
            parts = job.task("squares", inputs, TOO_LARGE).map("part", work, range(4))
            return [int(part["square"]) for part in parts]

    with pytest.raises(KeyboardInterrupt):
        run([torch.arange(3)], fails_at=2)
    assert run([torch.arange(4)]) == run([torch.arange(3)]) == [0, 1, 4, 9]
    assert made == [0, 1, 0, 1, 2, 3, 2, 3]
    assert not any(tmp_path.iterdir())


def test_parts_fit_the_memory_unless_one_item_is_too_large(tmp_path):
    costs = torch.tensor([4, 4, 4, 30, 1, 0, 9])
    assert Task(tmp_path, memory=12).split(costs, held=2) == [(0, 2), (2, 3), (3, 4), (4, 7)]


def test_processes_without_a_common_folder_or_file_are_told_so(tmp_path):
    job = Job(tmp_path, ranks=Ranks(0, 2))
    with pytest.raises(InputError, match="lacks other processes' parts"):
        job.task("squares", []).map("part", square, range(2))
    with pytest.raises(InputError, match="standard input: is read more than once"):
        job.task("squares", [type(tmp_path)("-")])


def test_budgets():
    sizes = [parse_memory(size) for size in ("2G", "1.5gb", "1500MiB", "unlimited")]
    assert sizes == [2 << 30, 3 << 29, 1500 << 20, None]
    with pytest.raises(InputError, match="write 1500M"):
        parse_memory("2000")
    with pytest.raises(InputError, match="at least 1G"):
        Resources(1000)
