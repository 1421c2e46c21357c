"""One declaration gives a setting's checks, its keyword and its option."""

import pickle
from dataclasses import FrozenInstanceError, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest
from typer.testing import CliRunner

from mt_torch import InputError
from mt_torch.cli.commands import Commands, Offer
from mt_torch.errors import StrPath
from mt_torch.settings import MAX_SEED, Settings, setting


class Search(Settings):
    beam: int = setting(5, "Candidates.", ge=1, le=100)
    limit: int | None = setting(6, "Jumps.", ge=0, aliases={-1: None})
    drop: bool = setting(
        False, "Unknown words.", flag="--unknown", aliases={"copy": False, "drop": True}
    )


class Job(Settings):
    language: str = setting(..., "The language.", flag="--lang")
    method: Literal["a", "b"] = setting("a", "The method.")
    share: float = setting(0.5, "The share.", gt=0)
    seed: int = setting(0, "The seed.", ge=0, le=MAX_SEED)
    names: tuple[str, ...] = setting((), "Names.", flag="--name")
    careful: bool = setting(True, "Take care.")
    file: StrPath | None = setting(None, "A file.")
    search: Search = setting(Search(beam=9), "", options={"beam": "--width", "drop": None})
    hidden: int = 1

    def check(self):
        if self.method == "b" and not self.careful:
            raise InputError("b needs care")


def test_settings_are_frozen_dataclasses():
    job = Job("en", "b", file=Path("x"))
    assert replace(job, share=1) == Job("en", "b", 1.0, file=Path("x"))
    assert pickle.loads(pickle.dumps(job)) == job
    with pytest.raises(FrozenInstanceError):
        job.share = 1


def test_numpy_values_become_plain_ones():
    job = Job("en", share=np.float32(0.25), seed=np.int64(MAX_SEED), names=np.array(["x", "y"]))
    assert repr(job) == repr(Job("en", share=0.25, seed=MAX_SEED, names=("x", "y")))


def test_one_name_is_not_split_into_letters():
    assert Job("en", names="xy").names == ("xy",)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"share": 0}, "share must be above 0, not 0"),
        ({"share": float("nan")}, "share must be"),
        ({"share": float("inf")}, "share must be a number of size"),
        ({"hidden": 1.5}, "hidden must be a whole number, not 1.5"),
        ({"hidden": True}, "hidden must be a number, not True"),
        ({"method": "c"}, "unknown method 'c'; use a, b"),
        ({"search": {"beam": 101}}, "search: beam must be at most 100, not 101"),
        ({"search": {"baem": 1}}, "unknown setting baem; did you mean beam"),
        ({"method": "b", "careful": False}, "b needs care"),
    ],
)
def test_bad_values_are_named(values, message):
    with pytest.raises(InputError, match=message):
        Job.of(lang="en", **values)


def test_keywords_are_fields_or_options():
    expected = Job("en", search=Search(9, None, True))
    assert Job.of(lang="en", unknown="drop", search={"limit": -1}) == expected
    assert expected.updated(width=2).search == Search(2, None, True)
    with pytest.raises(InputError, match="language is missing"):
        Job.of()


def test_a_command_gets_its_options_from_the_settings():
    app, seen = Commands("", ""), []

    @app.command()
    def run(job: Job, search: Annotated[dict, Offer({"limit": None}, changes=Search)]):
        seen.append((job, search))

    def call(words):
        return CliRunner().invoke(app, words.split())

    call("--lang en")
    call("--lang en --name x --name y --no-careful --unknown drop --limit -1")
    changed = Job("en", names=("x", "y"), careful=False, search=Search(9, drop=True))
    assert seen == [(Job("en"), {}), (changed, {"limit": None})]
    assert "--width must be at least 1, not 0" in str(call("--lang en --width 0").exception)
    assert "Missing option '--lang'" in call("").output
    assert "Candidates.  [default: 9]" in call("--help").output
    assert "hidden" not in call("--help").output
