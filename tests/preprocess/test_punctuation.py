import math
from itertools import pairwise, product

import pytest
import torch

from mt_torch import InputError, Lattices
from mt_torch.lattice.paths import best_text
from mt_torch.preprocess.punctuation import Punctuator, strip_punctuation

THINGS = ["tea", "bread", "milk", "rice", "soup", "fish"]
# A comma always follows "well", and follows "now" in half of its lines.
LINES = [
    line.format(first, second)
    for first, second in product(THINGS, repeat=2)
    for line in (
        "Well, we like {} and {}.",
        "Do you like {} and {}?",
        "Now, we want {} and {}.",
        "Now we want {} and {}.",
    )
]


@pytest.fixture(scope="module")
def punctuator():
    return Punctuator.fit(LINES, "en", device="cpu")


def columns(networks):
    """For each network, its columns as dictionaries of probabilities. An epsilon is ''."""
    words = [*networks.vocabulary.words, ""]
    found = [{} for _ in range(networks.node_count)]
    for start, end, word, score in zip(*(field.tolist() for field in networks.arcs()), strict=True):
        assert end == start + 1
        found[start][words[word]] = math.exp(score)
    bounds = networks.node_offsets.tolist()
    return [found[first : stop - 1] for first, stop in pairwise(bounds)]


def test_the_likeliest_marks_are_those_of_the_training_text(device):
    punctuator = Punctuator.fit(LINES, "en", device=device)
    networks = punctuator(["well we like tea and figs", "", "do you like rice and milk"])
    assert networks.device == device
    assert best_text(networks).lines() == [
        "well , we like tea and figs .",
        "",
        "do you like rice and milk ?",
    ]


def test_a_gap_that_could_go_either_way_offers_both(punctuator):
    (network,) = columns(punctuator(["now we want tea and fish"]))
    assert network[0] == {"now": 1}
    assert network[1] == pytest.approx({",": 0.5, "": 0.5}, abs=0.06)
    assert [list(column) for column in network[2:]] == [
        [word] for word in ["we", "want", "tea", "and", "fish", "."]
    ]


def test_unpruned_columns_are_distributions_and_pruning_only_drops_arcs(punctuator):
    line = ["now you want soup well do we"]
    (whole,) = columns(punctuator(line, 0))
    assert whole[::2] == [{word: 1} for word in line[0].split()]
    for column in whole[1::2]:
        assert set(column) == {"", ".", ",", "?"}
        assert sum(column.values()) == pytest.approx(1)
    for least in 0.05, 0.3, 1:
        kept = [
            {word: p for word, p in column.items() if p >= least or p == max(column.values())}
            for column in whole
        ]
        assert columns(punctuator(line, least)) == [[c for c in kept if set(c) != {""}]]


def test_a_line_does_not_depend_on_its_neighbours(punctuator):
    lines = ["well", "", "? do you like tea", "now we", "...", "and fish"]
    alone = [columns(punctuator([line], 0))[0] for line in lines]
    for together, single in zip(columns(punctuator(lines, 0)), alone, strict=True):
        assert together == [pytest.approx(column) for column in single]
    assert len(punctuator([])) == 0


def test_case_and_marks_of_the_input_stay(punctuator):
    networks = punctuator(["WELL we like Tea and 5% milk!", "Well; we like tea and rice"], 1)
    assert best_text(networks).lines() == [
        "WELL , we like Tea and 5 % milk !",
        "Well ; we like tea and rice .",
    ]


def test_stripping_leaves_what_a_speaker_says():
    lines = ["\"Well -- it's 3.5%, isn't it?\" (A well-known R&D cost.)", "...", ""]
    stripped = ["well it's 3.5% isn't it a well-known r&d cost", "", ""]
    assert strip_punctuation(lines, "en") == stripped


def test_a_saved_model_gives_the_same_networks(punctuator, tmp_path, device):
    punctuator.save(tmp_path / "marks")
    lines = ["now we like pears", "do you"]
    found, expected = Punctuator.load(tmp_path / "marks", device)(lines, 0), punctuator(lines, 0)
    assert found.arc_words().lines() == expected.arc_words().lines()
    torch.testing.assert_close(found.scores.cpu(), expected.scores, atol=1e-4, rtol=0)


@pytest.mark.parametrize("lines", [[], ["no marks here", "nor here"], ["...", "- a list"]])
def test_text_without_marks_after_words_is_refused(lines):
    with pytest.raises(InputError, match="give punctuated text"):
        Punctuator.fit(lines, "en", device="cpu")


def test_one_line_is_enough_to_train_on():
    punctuator = Punctuator.fit(["Hello."], "en", device="cpu")
    assert best_text(punctuator(["goodbye"])).lines() == ["goodbye ."]


def test_the_commands_write_networks_that_can_be_read_back(cli, tmp_path):
    text = "".join(f"{line[:-1].replace(',', ' ,')} {line[-1]}\n" for line in LINES)
    model = tmp_path / "marks"
    cli("punctuate", "train", "-", "--lang", "en", "--tokenized", "--output", model, stdin=text)
    written = cli("punctuate", "apply", model, stdin="now we want it's\n\ndo you like tea\n")
    first, empty, last = columns(Lattices.parse(written, "confusion"))
    assert set(first[1]) == {",", ""} and first[4] == {"it's": 1}
    assert empty == [] and max(last[-1], key=last[-1].get) == "?"
