"""Backing off, and a user's templates. In this corpus, only the left word's spelling tells."""

import pytest
import torch

from mt_torch import InputError, ReorderingModel
from mt_torch.tensors.vocabulary import Vocabulary


def fit(left, **options):
    """`left(number, is_inverted)` spells the left block."""
    source = [f"{left(number, number % 2)} thing" for number in range(60)]
    links = ["0-0 1-1", "0-1 1-0"] * 30
    return ReorderingModel.fit(source, ["X X"] * 60, links, held_out=0, **options)


def inversion(model, *words):
    return model.predict([(word, "X", "thing", "X") for word in words]).cpu()


def first_letter(word):
    return word[0] if word[0] in "ab" else None


def test_suffixes_tell_the_order_of_unknown_words(device):
    def left(number, is_inverted):
        return f"{number}{'ly' if is_inverted else 'ed'}"

    plain, model = (fit(left, back_off=choice, device=device) for choice in (False, True))
    assert inversion(plain, "newly", "newed").diff().item() == 0
    assert inversion(model, "newed", "newly").diff().item() > 0.8
    assert any(line.startswith("source.left.last.<suffix>=ly\t") for line in model.weight_lines())


def test_pairs_of_classes_learn_what_single_words_cannot():
    source, links = ["a c", "a d", "b c", "b d"], ["0-0 1-1", "0-1 1-0", "0-1 1-0", "0-0 1-1"]
    model = ReorderingModel.fit(source * 20, ["X X"] * 80, links * 20, back_off=True, held_out=0)
    found = model.predict([(line[0], "X", line[2], "X") for line in source])
    assert found.round().tolist() == [0, 1, 1, 0] and (found - 0.5).abs().min() > 0.35


def test_a_word_template_survives_saving_without_its_code(tmp_path, device):
    model = fit(
        lambda n, i: f"{'ab'[i]}{n}", templates=[first_letter], back_off=False, device=device
    )
    assert inversion(model, "a-new", "b-new").diff().item() > 0.8
    assert not any("None" in line for line in model.weight_lines())
    model.save(tmp_path / "model")
    loaded = ReorderingModel.load(tmp_path / "model", device)
    assert inversion(loaded, "a0", "b1").equal(inversion(model, "a0", "b1"))
    words = Vocabulary.from_words(["a0", "b1"])
    weights = {line.split("\t")[0]: float(line.split("\t")[2]) for line in loaded.weight_lines()}
    expected = weights["source.left.last=b1"] + weights["source.left.last.first_letter=b"]
    assert loaded.boundary_tables(words, words).source.logits[1, 1].item() == pytest.approx(
        expected, 1e-4
    )
    again = ReorderingModel.load(tmp_path / "model", device, templates=[first_letter])
    assert inversion(again, "a-new", "b-new").equal(inversion(model, "a-new", "b-new"))


def test_a_phrase_template_is_passed_again(tmp_path, device):
    templates = {"longer": lambda left, _, right, __: f"by {len(left) > len(right)}"}
    model = fit(lambda n, i: f"{'long' * 2 * i}{n}", templates=templates, device=device)
    assert inversion(model, "new", "newcomer").diff().item() > 0.5
    assert any(line.startswith("blocks.longer=by␣True\t") for line in model.weight_lines())
    model.save(tmp_path / "model")
    again = ReorderingModel.load(tmp_path / "model", device, templates=templates)
    torch.testing.assert_close(inversion(again, "newcomer"), inversion(model, "newcomer"))
    with pytest.raises(InputError, match=r"'longer' reads whole phrases.* pass it again"):
        inversion(ReorderingModel.load(tmp_path / "model"), "new")
    with pytest.raises(InputError, match="without a template called 'first_letter'"):
        ReorderingModel.load(tmp_path / "model", templates=[first_letter])


@pytest.mark.parametrize(
    ("templates", "cause"),
    [
        ([lambda a, b: 0], "one word, or four phrases"),
        ([lambda a: 0, lambda b: 1], "name of its own"),
        (["suffix"], "is a function"),
    ],
)
def test_bad_templates_are_refused(templates, cause):
    with pytest.raises(InputError, match=cause):
        fit(lambda number, _: number, templates=templates)
