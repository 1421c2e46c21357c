import itertools
import json
import math
import random
from dataclasses import replace

import pytest
import sacrebleu
import torch

from mt_torch import InputError, NBest
from mt_torch.metrics.scoring import make_metric
from mt_torch.tune.pool import HypothesisPool
from mt_torch.tune.reranking import (
    find_oracle,
    fit_safely,
    read_weights,
    rerank,
    tune_reranker,
    write_weights,
)
from mt_torch.tune.settings import TOKEN_BLEU, Objective, RerankingSettings


def bleu(lines, references):
    return sacrebleu.corpus_bleu(lines, [references], tokenize="none", force=True).score


def noisy_lists(seed, sentences=60, size=6, useless=3):
    """References with 0 to 4 words spoilt. `Errors` counts them well, and the total badly."""
    draw = random.Random(seed)
    references = [[f"w{draw.randrange(50)}" for _ in range(8)] for _ in range(sentences)]
    lists, errors = [], []
    for words in references:
        spoilt = [draw.sample(range(8), draw.randrange(5)) for _ in range(size)]
        lists.append(
            [
                " ".join("x" if at in places else word for at, word in enumerate(words))
                for places in spoilt
            ]
        )
        errors += map(len, spoilt)
    noise = torch.randn(len(errors), 2 + useless, generator=torch.Generator().manual_seed(seed))
    errors = torch.tensor(errors)
    nbest = NBest.from_lists(lists).with_feature("Errors", errors + 0.3 * noise[:, 0])
    nbest = nbest.with_feature("Noise", noise[:, 2:]).ranked_by(4 * noise[:, 1] - errors)
    return nbest, list(map(" ".join, references))


@pytest.mark.parametrize("method", ["expected-bleu", "mert"])
@pytest.mark.parametrize("has_totals", [True, False])
def test_tuning_finds_the_feature_that_helps_on_new_lists(method, has_totals, device):
    (dev, dev_references), (test, references) = noisy_lists(0), noisy_lists(1)
    if not has_totals:
        dev, test = (replace(part, scores=part.scores * 0) for part in (dev, test))
    result = tune_reranker(dev.to(device), [dev_references], RerankingSettings(method))
    assert list(result.weights) == ["Errors", "Noise", "ListTotal" if has_totals else "ListRank"]
    assert result.before["BLEU"] == pytest.approx(bleu(dev.best(), dev_references))
    assert result.after["BLEU"] == pytest.approx(
        bleu(rerank(dev, result.weights).best(), dev_references)
    )
    reranked = rerank(test.to(device), result.weights).best()
    assert bleu(reranked, references) > bleu(test.best(), references) + 15


def test_without_regularization_expected_bleu_nears_the_oracle():
    nbest, references = noisy_lists(2, sentences=12, useless=1)
    settings = RerankingSettings(regularization=1e-6, length_margin=-0.5)
    weights = tune_reranker(nbest, [references], settings, TOKEN_BLEU).weights
    reranked = rerank(nbest, weights)
    posteriors = reranked.scores.view(12, -1).softmax(1).tolist()
    counts, totals = torch.zeros(4), torch.zeros(4)
    for row, masses, reference in zip(reranked.tolist(), posteriors, references, strict=True):
        for line, mass in zip(row, masses, strict=True):
            score = sacrebleu.sentence_bleu(line, [reference], tokenize="none")
            counts += mass * torch.tensor(score.counts)
            totals += mass * torch.tensor(score.totals)
    expected = 100 * (counts / totals).log().mean().exp()
    assert expected > find_oracle(nbest, [references]).after["BLEU"] - 1.5


def test_the_scale_of_a_feature_changes_nothing():
    nbest, references = noisy_lists(0)
    scaled = replace(nbest, features=nbest.features * torch.tensor([1024, 1, 1 / 64, 1]))
    scores = [
        rerank(lists, tune_reranker(lists, [references]).weights).scores
        for lists in (nbest, scaled)
    ]
    assert torch.allclose(*scores, atol=1e-3)


def test_strong_regularization_keeps_the_decoders_order(caplog):
    nbest, references = noisy_lists(0)
    weights = tune_reranker(nbest, [references], RerankingSettings(regularization=1e9)).weights
    assert rerank(nbest, weights).best() == nbest.best()
    assert weights == {"Errors": [0], "Noise": [0, 0, 0], "ListTotal": [1]}
    assert "nothing better" in caplog.text


def test_cross_validation_exposes_overfitting():
    nbest, references = noisy_lists(3, sentences=20, useless=60)
    nbest = replace(nbest, features=nbest["Noise"], layout={"Noise": 60})
    result = tune_reranker(nbest, [references], RerankingSettings(regularization=0.01), folds=2)
    assert result.held_out["BLEU"] < result.before["BLEU"] + 5 < result.after["BLEU"]
    with pytest.raises(InputError, match="20 sentences into 21 folds"):
        tune_reranker(nbest, [references], folds=21)


@pytest.mark.parametrize("method", ["expected-bleu", "mert"])
def test_constant_features_get_no_weight(method):
    nbest, references = noisy_lists(0)
    jitter = 1 + 1e-7 * (torch.arange(len(nbest.scores)) % 2)
    nbest = nbest.with_feature("Jitter", jitter).with_feature("PerList", nbest.sentence_ids())
    weights = tune_reranker(nbest, [references], RerankingSettings(method)).weights
    assert weights["Jitter"] == weights["PerList"] == [0]
    assert weights["Errors"][0] < 0


@pytest.mark.parametrize("method", ["expected-bleu", "mert"])
def test_lists_without_a_choice_are_refused(method):
    with pytest.raises(InputError, match="nothing to tune"):
        tune_reranker(NBest.from_lists([["a b"], []]), [["a b", "c"]], RerankingSettings(method))


def test_reranking_is_the_weighted_sum():
    nbest = NBest.from_lists([["a", "b", "c"], [], ["d"]])
    nbest = nbest.with_feature("F", torch.tensor([[0.0, 1], [3, 1], [0, 1], [1, 1]]))
    reranked = rerank(nbest, {"ListRank": [2.0], "F": [1.0, -1.0]})
    assert reranked.tolist() == [["b", "a", "c"], [], ["d"]]
    assert reranked.scores.tolist() == pytest.approx([2 - math.log(4), -1, -1 - math.log(9), 0])
    with pytest.raises(InputError, match="no totals"):
        rerank(nbest, {"ListTotal": [1.0], "F": [1.0, -1.0]})
    with pytest.raises(InputError, match="F has 2 scores but 1 weights"):
        rerank(nbest, {"F": [1.0]})


def test_raw_references_draw_a_warning_unless_both_sides_are_folded(caplog):
    nbest = NBest.from_lists([["no , i do .", "yes , i think so ."]])
    references = [["Yes, I think so."]]
    assert find_oracle(nbest, references, Objective("bleu", lowercase=True)).after[
        "BLEU"
    ] == pytest.approx(100)
    assert not caplog.text
    find_oracle(nbest, references)
    assert "name that system; or else ignore case" in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_the_oracle_equals_enumeration(seed, device):
    draw = random.Random(seed)

    def sentence():
        return " ".join(draw.choices("ab", k=draw.randint(4, 9)))

    lists = [[sentence() for _ in range(size)] for size in (3, 0, 4, 3)]
    references = [sentence() for _ in lists]
    choices = itertools.product(*(row or [""] for row in lists))
    found = find_oracle(NBest.from_lists(lists).to(device), [references])
    assert found.after["BLEU"] == pytest.approx(max(bleu(lines, references) for lines in choices))
    assert found.after["BLEU"] == pytest.approx(bleu(found.lines, references))


def test_the_oracle_of_many_lists_settles_in_a_few_rounds(monkeypatch):
    """Each list alone gains by growing longer, but together they would be far too long."""
    lists = [["a b c d", "a b c d e f x x x x x x"]] * 1000
    references = ["a b c d e f g h"] * 1000
    monkeypatch.setattr("mt_torch.tune.reranking._MAX_ROUNDS", 5)
    found = find_oracle(NBest.from_lists(lists), [references])

    def with_long(count):
        length = 4000 + 8 * count
        precisions = [(1000 * (4 - n) + 2 * count) / (length - 1000 * n) for n in range(4)]
        return 100 * math.prod(precisions) ** 0.25 * math.exp(min(1 - 8000 / length, 0))

    assert found.after["BLEU"] == pytest.approx(max(map(with_long, range(1001))))


def test_a_weights_file_has_one_line_per_feature(tmp_path):
    weights, path = {"LM0": [0.5], "tm [1]": [1e-9, -2.0]}, tmp_path / "weights.json"
    write_weights(path, weights)
    assert len(path.read_text().splitlines()) == 4
    assert read_weights(path) == json.loads(path.read_text()) == weights
    path.write_bytes(b'\xef\xbb\xbf{"LM0":\r\n 1}')
    assert read_weights(path) == {"LM0": [1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [("LM0= 1", "line 1: is not JSON"), ("[1]", "named weights"), ('{"A": [NaN]}', "finite")],
)
def test_a_bad_weights_file_is_explained(tmp_path, text, message):
    (tmp_path / "weights").write_text(text)
    with pytest.raises(InputError, match=message):
        read_weights(tmp_path / "weights")


def test_weights_that_lose_on_held_out_sentences_are_not_taken(caplog):
    nbest, references = noisy_lists(3, sentences=20, useless=60)
    metric = make_metric("bleu+chrf", [references])
    pool = HypothesisPool.from_nbest(nbest, metric)
    is_better = metric.score(pool.statistics)
    noise = replace(pool, features=torch.column_stack([nbest["Noise"], is_better.float() / 1000]))
    prior = torch.eye(61, dtype=torch.float64)[-1]
    assert fit_safely(noise, prior).equal(prior)
    assert "held-out" in caplog.text
    assert fit_safely(pool, torch.eye(61, dtype=torch.float64)[-1] / 100)[0] < 0


def test_the_default_does_not_trade_one_metric_for_the_other():
    """Dropping a long right word gains BLEU, since the text is too long, and loses chrF."""
    reference = "a b c d e f g h internationalization"
    rows = ["a b c d e f g h x y z internationalization", "a b c d e f g h x"]
    nbest = NBest.from_lists([rows] * 9 + [["a b x d e f g h", "a b c d e f g h"]])
    nbest = nbest.with_feature("Short", [0, 1] * 9 + [0, 0]).with_feature("Fix", [0] * 19 + [1])
    alone = tune_reranker(nbest, [reference] * 10, objective=Objective("bleu"))
    assert alone.after["chrF"] < alone.before["chrF"]
    both = tune_reranker(nbest, [reference] * 10, RerankingSettings(regularization=0.1))
    assert all(both.after[name] > score for name, score in both.before.items())
