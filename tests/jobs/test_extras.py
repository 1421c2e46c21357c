import sys
import tomllib
from pathlib import Path

import pytest
import torch

from mt_torch.errors import EXTRAS, InputError
from mt_torch.kernels.devices import choose_device
from mt_torch.preprocess.tokenizer import line_tokenizer

COMMANDS = {
    "chinese": "tokenize --lang zh --input text",
    "neural": "rescore score {rescorer} --source text --nbest text --causal-lm model",
    "parse": "parse pipeline --input text",
    "plot": "select --in-domain text --pool text --dev text --plot curve.png",
    "turkish": "segment --lang tr --input text",
}
TESTS = Path(__file__).parents[1]


def test_every_extra_for_users_is_known():
    project = tomllib.loads((TESTS.parent / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"].keys() - {"dev", "cuda", "cuda12"} == EXTRAS.keys()


def test_the_cuda_extra_is_named_where_there_is_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", list)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(InputError, match="'cuda' extra"):
        choose_device("cuda")


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_is_named(extra, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    line_tokenizer.cache_clear()
    monkeypatch.setitem(sys.modules, EXTRAS[extra][0], None)
    Path("text").write_text("a b\n")
    words = [word.format(rescorer=TESTS / "stored/1/rescorer") for word in COMMANDS[extra].split()]
    with pytest.raises(InputError, match=rf"pip install 'mt-torch\[{extra}\]'"):
        cli(*words)
