import pytest
import torch

from mt_torch.errors import InputError
from mt_torch.jobs import storage
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.jobs.writing import atomic_file, atomic_folder


@pytest.fixture
def saved(tmp_path):
    tensors = {"ids": torch.arange(9), "none": torch.zeros(3, 0)}
    save_tensors(tmp_path / "file", "toy", tensors, {"order": 3})
    return tmp_path / "file"


def test_round_trip(saved):
    tensors, settings = load_tensors(saved, "toy")
    assert (tensors["ids"].tolist(), tensors["none"].shape) == ([*range(9)], (3, 0))
    assert settings == {"order": 3}
    with pytest.raises(InputError, match="holds a toy, not a table"):
        load_tensors(saved, "table")


def test_any_damaged_byte_or_truncation_is_refused(saved):
    whole = saved.read_bytes()
    saved.chmod(0o644)
    for place in range(len(whole)):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :],
        ):
            saved.write_bytes(damaged)
            with pytest.raises(InputError):
                load_tensors(saved, "toy")


def test_a_newer_format_is_refused(saved, monkeypatch):
    monkeypatch.setattr(storage, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="newer format version"):
        load_tensors(saved, "toy")


def test_an_interrupted_write_leaves_what_was_there(tmp_path):
    (tmp_path / "old").write_text("kept")
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "old") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "new") as folder:
        (folder / "part").touch()
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "kept"}
