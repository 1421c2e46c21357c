import json
import random
from dataclasses import replace

import pytest
import sacrebleu
import torch

from mt_torch import Combiner, InputError, NBest, Rescorer
from mt_torch.combine.candidates import count_votes
from mt_torch.combine.expansion import starting_weights
from mt_torch.combine.mbr import rank_by_utility
from mt_torch.combine.settings import CombinationSettings
from mt_torch.combine.tuning import tune_combiner
from mt_torch.corpus.lines import write_lines
from tests.rescore import toy


def bleu(lines, references):
    return sacrebleu.corpus_bleu(lines, [references], tokenize="none", force=True).score


def translations(seed, error_rates=(0.15, 0.15, 0.15), count=40):
    """Sources, references, and systems that each get other words wrong."""
    draw = random.Random(seed)
    sources, references = map(list, zip(*(toy.pair(draw) for _ in range(count)), strict=True))

    def spoil(line, rate):
        words = [f"oov{draw.choice('abc')}" if draw.random() < rate else w for w in line.split()]
        return " ".join(words)

    return sources, references, [[spoil(line, rate) for line in references] for rate in error_rates]


def test_votes_are_binary_and_an_empty_list_abstains(device):
    voters = [["a", "b"], []], [["b"], ["c"]], [["a"], [""]]
    votes = count_votes([NBest.from_lists(voter).to(device) for voter in voters])
    assert votes.tolist() == [["a", "b"], ["c", ""]]
    assert votes.features.tolist() == [[1, 0, 1], [0, 1, 0], [0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(("votes", "winner"), [([0, 1, 1, 1], "b"), ([0, 3, 1, 1], "a")])
def test_the_heaviest_coalition_wins(votes, winner):
    combiner = Combiner(starting_weights(False), None, votes, CombinationSettings())
    assert combiner.combine([["a"], ["b"], ["b"]]).best() == [winner]


def test_the_combination_beats_every_system_on_new_text(device, tmp_path):
    _, dev_references, dev = translations(0)
    _, references, test = translations(1)
    lists = [NBest.from_lists([[line] for line in lines]).to(device) for lines in dev]
    result = tune_combiner(lists, [dev_references])
    assert [scores["BLEU"] for scores in result.systems] == pytest.approx(
        [bleu(lines, dev_references) for lines in dev]
    )
    assert result.vote["BLEU"] == pytest.approx(
        bleu(result.combiner.combine(dev).best(), dev_references)
    )
    result.combiner.save(tmp_path / "weights")
    combined = Combiner.load(tmp_path / "weights").combine(test).best()
    assert bleu(combined, references) > max(bleu(lines, references) for lines in test) + 10
    rows = zip(combined, references, *test, strict=True)
    assert any(line == reference and line not in given for line, reference, *given in rows)


def test_a_reliable_system_gets_the_heaviest_vote():
    _, references, systems = translations(0, (0.5, 0.02, 0.5))
    votes = tune_combiner(systems, [references]).combiner.votes
    assert votes[2] > votes[1] + votes[3]


def test_identical_systems_come_out_as_they_went_in():
    _, references, (lines,) = translations(0, (0.1,), count=5)
    combiner = tune_combiner([lines, lines], [references]).combiner
    assert combiner.combine([lines, lines]).best() == lines
    assert combiner.combine([[], []]).best() == []


def test_unknown_words_go_but_numbers_stay():
    sources, lines = ["the dog sees 42 zebras", "zebra"], ["Le chien voit 42 zebras.", "zebra"]
    settings = CombinationSettings(drop_unknown=True)
    combiner = tune_combiner([lines], [lines], toy.rescorer(), sources, settings).combiner
    assert combiner.combine([lines], toy.rescorer(), sources).best() == ["Le chien voit 42.", ""]


def test_mistakes_are_explained():
    combiner = Combiner(starting_weights(False), None, [1, 1, 1], CombinationSettings())
    with pytest.raises(InputError, match="for 2 systems, but there are 1"):
        combiner.combine([["a"]])
    with pytest.raises(InputError, match=r"numbers of sentences: \[1, 2\]"):
        combiner.combine([["a"], ["a", "b"]])
    with pytest.raises(InputError, match="tuned without rescoring models"):
        combiner.combine([["a"], ["a"]], toy.rescorer(), ["x"])
    with pytest.raises(InputError, match="need the source"):
        tune_combiner([["a"]], [["a"]], toy.rescorer())
    with pytest.raises(InputError, match="which words are unknown"):
        tune_combiner([["a"]], [["a"]], settings=CombinationSettings(drop_unknown=True))
    with pytest.raises(InputError, match="overlap must be"):
        CombinationSettings(overlap=4)


def test_mbr_follows_the_crowd_unless_the_totals_are_sure():
    nbest = NBest.from_lists([["quite unlike", "the red dog", "the dog", "the dogs"], []])
    nbest = replace(nbest, scores=torch.tensor([-1.0, -2, -2, -2], dtype=torch.float64))
    assert rank_by_utility(nbest, "bleu", scale=0).best() == ["the dog", ""]
    assert rank_by_utility(nbest, "chrf", scale=50).best() == ["quite unlike", ""]
    lines = nbest.tolist()[0]
    means = [sum(sacrebleu.sentence_chrf(h, [r]).score for r in lines) / 4 for h in lines]
    assert rank_by_utility(nbest, scale=0).scores.tolist() == pytest.approx(sorted(means)[::-1])


@pytest.mark.usefixtures("device")
def test_the_commands_take_lists_and_plain_files_with_models(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources, references, systems = translations(0)
    toy.rescorer().save("models")
    write_lines("source", sources)
    write_lines("reference", [line.capitalize().replace(" .", ".") for line in references])
    write_lines("a.gz", [f"{number} ||| {line}" for number, line in enumerate(systems[0])])
    write_lines("b", systems[1])
    write_lines("c", systems[2])
    inputs = ["--nbest", "a.gz", "--one-best", "b", "--one-best", "c"]
    inputs += ["--models", "models", "--source", "source"]
    cli("combine", "tune", *inputs, "--reference", "reference", "--output", "weights")
    expected = Combiner.load("weights").combine(systems, toy.rescorer(), sources)
    lines = cli("combine", "run", *inputs, "--weights", "weights").splitlines()
    assert lines == expected.best()
    assert bleu(lines, references) > 90
    lines = cli("combine", "run", *inputs, "--weights", "weights", "--no-vote").splitlines()
    assert lines == expected.expansion.best()


def test_files_of_unequal_length_leave_no_output(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Combiner(starting_weights(False), None, [1, 1, 1], CombinationSettings()).save("weights")
    write_lines("long", ["a", "b"])
    write_lines("short", ["a"])
    run = "combine", "run", "--one-best", "long", "--one-best", "short", "--output", "out"
    with pytest.raises(InputError, match="short: ends after 1 sentences, but long goes on"):
        cli(*run, "--weights", "weights")
    assert not (tmp_path / "out").exists()
    write_lines("weights", ['{"LM0": [1]}'])
    with pytest.raises(InputError, match="not a file that `combine tune` wrote"):
        cli(*run, "--weights", "weights")


def as_text(line):
    return f"«\u00a0{line.title()}\u00a0»".replace(" .", ".").replace(" ", "  ", 1)


@pytest.mark.parametrize("expand", [True, False])
def test_ordinary_text_keeps_its_form_and_the_lists_own_features(expand, tmp_path):
    sources, references, systems = translations(0, (0.4, 0.4))
    references = list(map(as_text, references))
    first = NBest.from_lists([[as_text(a), r] for a, r in zip(systems[0], references, strict=True)])
    outputs = [first.with_feature("QE", [0, 1] * len(first)), list(map(as_text, systems[1]))]
    toy.rescorer().save(tmp_path / "models")
    seen = []
    models = Rescorer.load(tmp_path / "models")
    models.add_feature("Own", lambda fs, es: seen.extend(es) or [0] * len(es))
    Combiner.fit(outputs, references, models, sources, expand=expand).save(tmp_path / "weights")
    combiner = Combiner.load(tmp_path / "weights").to("cpu")
    assert combiner.rescoring["QE"][0] > 0
    assert set(references) <= set(seen) and all(line.startswith("«") for line in seen)
    assert combiner.combine(outputs, models, sources).best() == references
    with pytest.raises(InputError, match="tuned with the feature QE"):
        combiner.combine([first, outputs[1]], models, sources)


def test_a_combiner_replaces_only_a_combiner(tmp_path):
    combiner, path = (
        Combiner(starting_weights(False), None, [1, 1], CombinationSettings()),
        tmp_path / "c",
    )
    combiner.save(path)
    combiner.save(path)
    with pytest.raises(InputError, match="already exists"):
        combiner.save(path, overwrite=False)
    path.write_text("notes")
    with pytest.raises(InputError, match="is no combiner"):
        combiner.save(path)


def test_weights_of_the_first_release_still_combine(tmp_path):
    stored = {"expansion": starting_weights(True), "votes": [9, 1]}
    stored["rescoring"] = starting_weights(True) | {"WordLM": [0.1]}
    stored["settings"] = {"beam": 24, "overlap": 1, "drop_unknown": False}
    write_lines(tmp_path / "weights", [json.dumps(stored)])
    lists = NBest.from_lists([["le chien voit le chat ."]]).with_feature("LM0", [1])
    combined = Combiner.load(tmp_path / "weights").combine([lists], toy.rescorer(), ["the dog"])
    assert combined.best() == lists.best()


def test_a_stray_raw_line_among_tokens_comes_back_as_given():
    sources, references, _ = translations(0, count=8)
    references[0] = "Le chien  voit le Chat."
    combiner = Combiner.fit([references], references, toy.rescorer(), sources, expand=False)
    assert combiner.in_tokens
    assert combiner.combine([references], toy.rescorer(), sources).best() == references
