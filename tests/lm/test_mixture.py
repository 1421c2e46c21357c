import itertools
import math
import random

import pytest

from mt_torch import InputError, NGramModel
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.mixture import estimate_weights, mix_models
from mt_torch.tensors.text import Text


def sentences(seed, words, count=30):
    rng = random.Random(seed)
    return [" ".join(rng.choices(words, k=rng.randint(1, 6))) for _ in range(count)]


@pytest.fixture
def models(device):
    texts = [(sentences(0, "aabcd"), 3), (sentences(1, "cddef"), 2), (sentences(2, "afg"), 4)]
    return [estimate_kneser_ney(Text.from_lines(lines).to(device), n) for lines, n in texts]


def listed(model):
    """Each n-gram's log10 probability and back-off weight."""
    table, entries = model.table(), {}
    for n, ngrams in enumerate(table.orders, 1):
        rows = ngrams.words.new_tensor(range(len(ngrams.words)))
        values = zip(ngrams.scores.tolist(), ngrams.backoffs.tolist(), strict=True)
        for ids, value in zip(table.spell_out(n, rows).tolist(), values, strict=True):
            entries[tuple(table.vocabulary.words[i] for i in ids)] = value
    return entries


def probability(entries, ngram):
    if ngram in entries or len(ngram) == 1:
        return 10 ** entries.get(ngram, (-math.inf,))[0]
    return 10 ** entries.get(ngram[:-1], (0, 0))[1] * probability(entries, ngram[1:])


def test_listed_ngrams_get_the_weighted_mean_and_contexts_sum_to_one(models):
    parts, mixture = list(map(listed, models)), listed(mix_models(models, [5, 3, 2]))
    assert mixture.keys() == set().union(*parts)
    for ngram in mixture:
        mean = sum(w * probability(p, ngram) for w, p in zip([0.5, 0.3, 0.2], parts, strict=True))
        assert probability(mixture, ngram) == pytest.approx(mean, rel=1e-4)
    words = [*"abcdefg", "</s>", "<unk>"]
    for context in itertools.product(["<s>", "a", "d"], "acfg", "adf"):
        total = sum(probability(mixture, (*context, word)) for word in words)
        assert total == pytest.approx(1, abs=1e-4)


def test_a_model_mixed_with_itself_is_unchanged(models):
    lines = sentences(3, "abcdz")
    mixed = mix_models([models[0]] * 2, [0.3, 0.7]).score(lines)
    assert mixed.tolist() == pytest.approx(models[0].score(lines).tolist(), abs=1e-3)


def test_no_weights_on_a_grid_beat_those_of_em(models):
    lines, parts = [*sentences(4, "abcdefz", 15), ""], list(map(listed, models))
    padded = [("<s>", *line.split(), "</s>") for line in lines if line]
    events = [words[: n + 1] for words in padded for n in range(1, len(words)) if words[n] != "z"]
    rows = [[probability(part, event) for part in parts] for event in events]

    def likelihood(weights):
        return sum(math.log(sum(map(math.prod, zip(weights, row, strict=True)))) for row in rows)

    weights = estimate_weights(models, Text.from_lines(lines))
    grid = [(a / 20, b / 20, 1 - (a + b) / 20) for a in range(1, 19) for b in range(1, 20 - a)]
    assert sum(weights) == pytest.approx(1)
    assert likelihood(weights) >= max(map(likelihood, grid))


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [0, 0, 0], [1, math.nan, 1]])
def test_bad_weights_are_refused(models, weights):
    with pytest.raises(InputError, match="weights"):
        mix_models(models, weights)


@pytest.mark.usefixtures("device")
def test_command_mixes_by_dev_text_or_by_weights(cli, tmp_path):
    paths = [tmp_path / "a.arpa", tmp_path / "b.lm"]
    for path, words in zip(paths, ["abc", "cde"], strict=True):
        estimate_kneser_ney(Text.from_lines(sentences(0, words)), 2).save(path)
    lines = sentences(1, "abc", 30) + sentences(2, "cde", 10)
    cli("lm", "mix", *paths, "--dev", "-", "-o", tmp_path / "em.arpa", stdin="\n".join(lines))
    cli("lm", "mix", *paths, "--weights", "1,3", "-o", tmp_path / "given.lm")
    em, given = (NGramModel.load(tmp_path / n).score(lines).sum() for n in ("em.arpa", "given.lm"))
    assert em > given
    for options, message in [([], "--dev"), (["--dev", "-"], "no words"), (["--weights=x"], "0.7")]:
        with pytest.raises(InputError, match=message):
            cli("lm", "mix", *paths, *options, "-o", tmp_path / "refused")
