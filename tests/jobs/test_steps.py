import importlib
import shutil
import threading
from dataclasses import dataclass, field, replace

import pytest
import torch

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.jobs import steps as module
from mt_torch.jobs.steps import Steps, digest, step, value_step


@dataclass
class Named:
    name: str = field(compare=False)
    size: int = 1


def test_inputs_count_by_content(tmp_path):
    for name, text in ("a", "x"), ("b", "x"), ("c", "y"):
        (tmp_path / name).write_text(text)
    assert digest(tmp_path / "a") == digest(tmp_path / "b")
    assert digest(Named("one")) == digest(Named("two")) != digest(Named("one", 2))
    corpus = ParallelCorpus(["a", "b"], [["c", "d"]])
    values = [tmp_path / "a", tmp_path / "c", tmp_path, corpus, replace(corpus, source=["b", "a"])]
    values += [["a", "b"], ["ab"], ["a\nb", "c"], ["a", "b\nc"], 1, "1"]
    values += [torch.zeros(2), torch.ones(2), torch.zeros(1, 2), torch.zeros(2, dtype=torch.int32)]
    assert len(set(map(digest, values))) == len(values)
    with pytest.raises(TypeError):
        digest(object())


def test_a_step_runs_once_for_its_arguments_however_they_are_given(tmp_path):
    made = []

    @value_step("sum of {first}")
    def add(steps, first, second=2):
        made.append((first, second))
        return first + second

    steps = Steps(tmp_path)
    assert [add(steps, 1), add(steps, 1, second=2), add(Steps(tmp_path), 1, 2)] == [3, 3, 3]
    assert add(steps, 1, 3) == 4 and made == [(1, 2), (1, 3)]
    assert list(steps.seconds) == ["sum of 1"]


def test_a_step_is_made_again_by_other_code(tmp_path, monkeypatch):
    """Be it the package's, or that of a script with steps of its own."""
    source = "from mt_torch.jobs.steps import value_step\n"
    source += "answer = value_step('answer')(lambda steps: {})\n"
    (script := tmp_path / "own_steps.py").write_text(source.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    own, steps = importlib.import_module("own_steps"), Steps(tmp_path / "steps")
    assert own.answer(steps) == 1

    script.write_text(source.format(22))
    module._code_version.cache_clear()
    assert importlib.reload(own).answer(steps) == 22

    before, package = digest(), shutil.copytree(module._PACKAGE / "lm", tmp_path / "upgraded")
    monkeypatch.setattr(module, "_PACKAGE", package)
    assert own.answer(steps) == 22 and len(steps.used) == 3 and digest() != before


def test_a_step_is_made_once_by_those_that_reach_it_together(tmp_path):
    made, started, folders = [], threading.Event(), []

    @step("step")
    def make(steps, folder):
        made.append(folder)
        started.set()
        other.join(0.2)

    def second():
        started.wait()
        folders.append(make(Steps(tmp_path)))

    (other := threading.Thread(target=second)).start()
    folder = make(Steps(tmp_path))
    other.join()
    assert len(made) == 1 and folders == [folder]
