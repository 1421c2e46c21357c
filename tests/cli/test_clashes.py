import os

import pytest

from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_clashes


@pytest.mark.parametrize(
    "command",
    [
        "translate system --input kept --output ./kept",
        "translate system --input kept --nbest 2 --nbest-file kept",
        "translate system --output kept --nbest 2 --nbest-file kept",
        "align kept other --output kept",
        "cluster kept --output kept",
        "parse pipeline --input kept --output kept",
        "lm train other --vocabulary kept --output kept",
        "lm mix a b --dev kept --output kept",
        "maxent train --source a --target b --alignment kept --output kept",
        "maxent export kept --output kept",
        "rescore score models --source kept --nbest a --output kept",
        "rescore tune --nbest a --reference kept --output kept",
        "rescore rerank --nbest kept --weights a --output kept",
        "rescore mbr --nbest kept --output kept",
        "rescore oracle --nbest a --reference kept --output kept",
        "combine tune --one-best a --reference kept --output kept",
        "combine run --one-best kept --weights a --output kept",
    ],
)
def test_an_output_never_replaces_a_file_of_another_kind(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept").write_text("a b\n")
    with pytest.raises(InputError, match="kept: is named twice"):
        cli(*command.split())
    assert (tmp_path / "kept").read_text() == "a b\n"


def test_only_files_clash(tmp_path):
    refuse_clashes(["-", os.devnull, None], ["-", "-", os.devnull, os.devnull, None])
    (tmp_path / "link").symlink_to(tmp_path / "file")
    with pytest.raises(InputError, match="named twice"):
        refuse_clashes([tmp_path / "file"], [tmp_path / "link"])


def test_align_takes_one_side_from_a_pipe_at_most(cli):
    with pytest.raises(InputError, match="only one file"):
        cli("align", "-", "-", stdin="a b\n")
