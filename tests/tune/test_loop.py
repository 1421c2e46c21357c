import random
from dataclasses import replace

import pytest
import sacrebleu
import torch

from mt_torch import InputError, NBest
from mt_torch.corpus.lines import read_lines
from mt_torch.metrics.scoring import Bleu, make_metric
from mt_torch.nbest.features import weight_vector
from mt_torch.tune.loop import tune_weights
from mt_torch.tune.pool import HypothesisPool
from mt_torch.tune.settings import TuningSettings

QUICK = TuningSettings(iterations=6, restarts=4, directions=2)
START = {"Good": [0.1, 0.1], "Noise": [1.0]}


def make_task(device="cpu", sentences=12, size=12):
    """The two columns of Good add up to minus the number of wrong words."""
    rng = random.Random(0)
    references = [[f"w{rng.randrange(99)}" for _ in range(size)] for _ in range(sentences)]
    lists, rows = [], []
    for words in references:
        errors = rng.sample(range(size), size)
        lists.append([" ".join(words[count:] + ["x"] * count) for count in errors])
        for count in errors:
            disguise = rng.gauss(0, 3)
            rows.append([disguise - count, -disguise, rng.gauss(0, 3)])
    features = torch.tensor(rows)
    nbest = NBest.from_lists(lists).with_feature("Good", features[:, :2])
    return nbest.with_feature("Noise", features[:, 2]).to(device), [list(map(" ".join, references))]


def reranker(nbest):
    def decode(weights):
        vector = weight_vector(weights, nbest.layout, nbest.device)
        return nbest.ranked_by(nbest.features.double() @ vector)

    return decode


def test_it_finds_the_weights_and_reports_their_decoded_bleu(device):
    nbest, references = make_task(device)
    result = tune_weights(reranker(nbest), START, references, QUICK)
    assert result.history[0].bleu < 80
    assert result.bleu == max(step.bleu for step in result.history) == pytest.approx(100)
    for step in result.history:
        best = reranker(nbest)(step.weights).best()
        assert step.bleu == pytest.approx(sacrebleu.corpus_bleu(best, references).score)
        assert step.hypotheses == len(nbest.scores)
    assert sum(abs(v) for values in result.weights.values() for v in values) == pytest.approx(1)


@pytest.mark.parametrize(("metric", "best"), [("chrf", 100), ("wer", 0), ("bleu+chrf", 100)])
def test_other_metrics(metric, best):
    nbest, references = make_task()
    result = tune_weights(reranker(nbest), START, references, replace(QUICK, metric=metric))
    first = make_metric(metric, references).corpus_score(reranker(nbest)(START).best())
    assert result.history[0].score == pytest.approx(first) != pytest.approx(best, abs=10)
    assert (result.score, result.bleu) == pytest.approx((best, 100))


def test_each_metric_gets_its_own_favourite():
    """Wrong endings cost chrF little, and one wrong word costs WER little."""
    lists = [["so wrong", "internationals organisations met", "international x met"]] * 3
    nbest = NBest.from_lists(lists).with_feature("F", torch.eye(3).repeat(3, 1))
    for metric, favourite in ("chrf", 1), ("wer", 2):
        references, settings = (
            [["international organisation met"] * 3],
            replace(QUICK, metric=metric),
        )
        result = tune_weights(reranker(nbest), {"F": [1, 0.9, 0.9]}, references, settings)
        assert reranker(nbest)(result.weights).best()[0] == lists[0][favourite]


def test_a_seed_fixes_the_result():
    nbest, references = make_task()
    threads, results = torch.get_num_threads(), []
    for count, seed in (1, 5), (2, 5), (threads, 6):
        torch.set_num_threads(count)
        results.append(tune_weights(reranker(nbest), START, references, replace(QUICK, seed=seed)))
    assert results[0] == results[1] != results[2]


@pytest.mark.parametrize("start", [0.0, -1.0, 1000.0])
def test_it_recovers_from_any_start(start):
    nbest, references = make_task()
    weights = {"Noise": [0.0], "Good": [start, start]}  # in another order than the columns
    result = tune_weights(reranker(nbest), weights, references, replace(QUICK, iterations=10))
    assert result.bleu == pytest.approx(100)
    assert min(result.weights["Good"]) > 0.3


@pytest.mark.parametrize("wobble", [0, 1e-7])
def test_constant_features_stay_as_they_are(wobble):
    nbest, references = make_task()
    telltale = nbest["Good"].sum(1) == 0  # It would give BLEU 100 alone, were it not rounding.
    nbest = nbest.with_feature("Flat", wobble * telltale).with_feature("Id", nbest.sentence_ids())
    result = tune_weights(reranker(nbest), START | {"Flat": [0], "Id": [0.8]}, references, QUICK)
    assert (result.weights["Flat"], result.weights["Id"]) == ([0], [pytest.approx(0.4)])
    assert result.bleu == pytest.approx(100)


def test_frozen_features_keep_their_weights():
    nbest, references = make_task()
    unknown = nbest.with_feature("UnknownWordPenalty0", -100.0 * (nbest["Good"].sum(1) < -9.5))
    weights = START | {"UnknownWordPenalty0": [1.0]}
    result = tune_weights(reranker(unknown), weights, references, QUICK)
    assert (result.weights["UnknownWordPenalty0"], result.bleu) == ([1], pytest.approx(100))
    settings = replace(QUICK, frozen=("Noise",), iterations=12)
    result = tune_weights(reranker(nbest), START, references, settings)
    assert result.history[0].weights == START
    assert result.weights["Noise"] == [1] and min(result.weights["Good"]) > 1


def test_a_setback_is_undone():
    nbest, references = make_task()
    asked = []

    def decode(weights):
        asked.append(weights)
        return reranker(nbest)(weights if len(asked) == 1 else {"Good": [-1, -1], "Noise": [0]})

    result = tune_weights(decode, START, references, QUICK)
    assert result.weights == asked[0]
    vectors = [weight_vector(weights, nbest.layout) for weights in asked]
    assert vectors[-1].dist(vectors[0]) < vectors[1].dist(vectors[0]) / 4


def test_merging_keeps_one_of_each_and_an_empty_list_counts_as_empty(device):
    def pool(lists, values):
        nbest = NBest.from_lists(lists).with_feature("F", torch.tensor(values)).to(device)
        return HypothesisPool.from_nbest(nbest, Bleu([["a b", "c d e"]], device=device))

    merged = pool([["a", "a b"], []], [1.0, 2]).merge(pool([["a b", "a"], ["c"]], [2.0, 3, 1]))
    rows = torch.cat([merged.sentence_ids()[:, None], merged.features, merged.statistics[:, :2]], 1)
    expected = [[0, 1, 1, 2], [0, 2, 2, 2], [0, 3, 1, 2], [1, 0, 0, 3], [1, 1, 1, 3]]
    assert sorted(rows.tolist()) == expected


def test_failure_is_never_reported_as_success(caplog):
    nbest, references = make_task()
    unrelated = [["q"] * len(nbest)]
    with pytest.raises(InputError, match="all weights are zero"):
        tune_weights(reranker(nbest), {"Good": [0, 0], "Noise": [0]}, unrelated, QUICK)
    assert tune_weights(reranker(nbest), START, unrelated, QUICK).bleu == 0
    assert "BLEU stayed at 0" in caplog.text
    with pytest.raises(InputError, match="12 sentences but references for 1"):
        tune_weights(reranker(nbest), START, [["a"]], QUICK)
    with pytest.raises(InputError, match="2 scores but 1 weights"):
        tune_weights(lambda _: nbest, START | {"Good": [1]}, references, QUICK)
    with pytest.raises(InputError, match="cannot freeze LM0"):
        tune_weights(reranker(nbest), START, references, TuningSettings(frozen=("LM0",)))
    with pytest.raises(InputError, match="restarts must be at least 1"):
        TuningSettings(restarts=0)


def test_old_moses_lists(real_data):
    folder = real_data / "data/moses-regression/tests/mert.extractor-txt/data"
    nbest, references = NBest.read(folder / "nbest.1.gz"), [read_lines(folder / "reference")]
    weights = {name: [1.0] * count for name, count in nbest.layout.items()}
    result = tune_weights(reranker(nbest), weights, references, QUICK)
    assert (
        result.bleu
        > max(result.history[0].bleu, Bleu(references, "none").corpus_score(nbest.best())) + 1
    )
