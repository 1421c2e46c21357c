"""IBM model 3's formula, for one sentence pair and one alignment."""

import math


def log_probability(model, given, predicted, links):
    """`links` holds each predicted word's given position, or -1."""
    es, fs = (
        [words.index(word) if word in words else -1 for word in sentence]
        for words, sentence in (
            (model.table.given.words, given),
            (model.table.predicted.words, predicted),
        )
    )
    pairs = map(tuple, model.table.pair_words.T.tolist())
    table = dict(zip(pairs, model.table.probabilities.tolist(), strict=True))
    terms, nulls = [], links.count(-1)
    if es:
        if 2 * nulls > len(fs):
            return -math.inf
        p0, p1 = model.null_rates.tolist()
        terms.append(math.comb(len(fs) - nulls, nulls) * p0 ** (len(fs) - 2 * nulls) * p1**nulls)
    for i, e in enumerate(es):
        listed = min(links.count(i), 9)
        excess = math.exp(-5 * (links.count(i) - listed))
        terms.append(math.factorial(listed) * model.fertilities[e, listed].item() * excess)
    for j, (f, i) in enumerate(zip(fs, links, strict=True)):
        if i == -1:
            terms.append(model.nulls[f].item())
        else:
            distance = j - math.floor((i + 0.5) * len(fs) / len(es))
            terms.append(model.distortions[50 + min(max(distance, -50), 50)].item())
            terms.append(
                table.get((es[i], f), 0) + (model.reserves[es[i]] * model.unigrams[f]).item()
            )
    return sum(map(math.log, terms))
