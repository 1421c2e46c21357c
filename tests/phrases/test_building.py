from collections import Counter
from math import ceil, exp

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from mt_torch import InputError
from mt_torch.align.links import read_links
from mt_torch.corpus.tokenized import read_text
from mt_torch.phrases.linked_corpus import link_corpus
from mt_torch.phrases.moses_format import read_moses_table
from mt_torch.phrases.scoring import build_phrase_table
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.phrases.trie import trie_phrases
from mt_torch.phrases.word_translations import NULL, WordTranslations
from mt_torch.tensors.hashing import ABSENT
from tests.phrases import oracle
from tests.phrases.tables import by_pair, random_corpus, tensors

SMOOTHED = PhraseSettings(4, "modified-kneser-ney", 3, "phrases", 2.0)


def assert_equals_oracle(table, corpus, max_length):
    found, expected = by_pair(table), oracle.moses_table(corpus, max_length)
    assert found.keys() == expected.keys()
    for pair, (scores, reordering, links) in expected.items():
        assert found[pair].scores + found[pair].reordering == approx(scores + reordering, rel=1e-4)
        assert found[pair].links == links


@given(st.integers(0, 10**6), st.integers(1, 8), st.sampled_from(["a", "ab", "abcdef"]))
def test_equals_brute_force(seed, max_length, words):
    corpus = random_corpus(seed, words=words)
    table = build_phrase_table(*tensors(corpus), PhraseSettings(max_length))
    assert_equals_oracle(table, corpus, max_length)


def test_on_the_device(device):
    corpus = random_corpus(1, sentences=30, words="ab")
    table = build_phrase_table(*tensors(corpus, device))
    assert {buffer.device for buffer in table.buffers()} == {device}
    assert_equals_oracle(table, corpus, 7)
    smoothed = build_phrase_table(*tensors(corpus, device), SMOOTHED).cpu()
    on_cpu = build_phrase_table(*tensors(corpus), SMOOTHED)
    torch.testing.assert_close(smoothed.state_dict(), on_cpu.state_dict())


def test_one_pair_by_hand():
    corpus = [(["red", "car"], ["la", "voiture", "rouge"], [(0, 2), (1, 1)])]
    table = by_pair(build_phrase_table(*tensors(corpus)))
    assert set(table) == {
        ("red", "rouge"),
        ("car", "voiture"),
        ("car", "la voiture"),
        ("red car", "voiture rouge"),
        ("red car", "la voiture rouge"),
    }
    assert table["car", "la voiture"].scores == approx([1, 1, 0.5, 1])
    assert table["red", "rouge"].reordering == approx([0.2, 0.6, 0.2, 0.2, 0.2, 0.6])


def test_phrases_can_be_longer_than_seven_words():
    corpus = random_corpus(5, sentences=3, longest=14)
    corpus.append((list("abcabcabcabc"), list("ABCABCABCABC"), [(i, i) for i in range(12)]))
    assert_equals_oracle(build_phrase_table(*tensors(corpus), PhraseSettings(12)), corpus, 12)


def test_sentence_order_and_threads_change_nothing():
    corpus = random_corpus(2, sentences=3000, words="abcd")
    expected, threads = by_pair(build_phrase_table(*tensors(corpus))), torch.get_num_threads()
    torch.set_num_threads(1 if threads > 1 else 2)
    try:
        assert by_pair(build_phrase_table(*tensors(corpus[::-1]))) == expected
    finally:
        torch.set_num_threads(threads)


def two_alignments(seed):
    first = random_corpus(seed, sentences=60)
    second = [(source, target, links[::2]) for source, target, links in first]
    source, target, alignments = tensors(first)
    return first + second, (source, target, alignments + tensors(second)[2])


def test_several_alignments_pool_their_counts():
    corpus, inputs = two_alignments(3)
    # Half the smoothing, because it is added to the mean of the two counts.
    table = build_phrase_table(*inputs, PhraseSettings(reordering_smoothing=0.75))
    assert_equals_oracle(table, corpus, 7)


def test_repeating_an_alignment_changes_nothing():
    source, target, alignments = tensors(random_corpus(4, sentences=60))
    once, thrice = (build_phrase_table(source, target, alignments * n, SMOOTHED) for n in (1, 3))
    torch.testing.assert_close(thrice.state_dict(), once.state_dict())


@pytest.mark.parametrize("smoothing", ["kneser-ney", "modified-kneser-ney"])
@pytest.mark.parametrize("copies", [1, 2])
def test_kneser_ney(smoothing, copies):
    corpus, (source, target, alignments) = two_alignments(6)
    seen = oracle.occurrences(corpus[: len(corpus) * copies // 2], 3)
    counts = {pair: len(each) / copies for pair, each in seen.items()}
    n = Counter(map(ceil, counts.values()))
    y = n[1] / (n[1] + 2 * n[2])
    discounts = [
        k - (k + 1) * y * n[k + 1] / n[k] if "modified" in smoothing else y for k in (1, 2, 3)
    ]
    taken = {pair: discounts[min(ceil(c), 3) - 1] * c / ceil(c) for pair, c in counts.items()}
    presence = {pair: min(c, 1) for pair, c in counts.items()}

    def total(values, pair, side):
        return sum(value for other, value in values.items() if other[side] == pair[side])

    table = build_phrase_table(source, target, alignments[:copies], PhraseSettings(3, smoothing))
    for pair, entry in by_pair(table).items():
        for column, side in [(0, 1), (2, 0)]:
            lower = total(presence, pair, 1 - side) / sum(presence.values())
            smoothed = counts[pair] - taken[pair] + total(taken, pair, side) * lower
            assert entry.scores[column] == approx(smoothed / total(counts, pair, side), rel=1e-5)


def test_discounts_fall_back_on_a_tiny_corpus():
    corpus = [(["a"], ["A"], [(0, 0)]), (["b"], ["B"], [(0, 0)])]
    table = build_phrase_table(*tensors(corpus), PhraseSettings(smoothing="modified-kneser-ney"))
    assert by_pair(table)["a", "A"].scores == approx([1 - 0.5 + 0.5 / 2, 1, 0.75, 1])


def test_count_features():
    corpus = random_corpus(7, sentences=60)
    table = by_pair(build_phrase_table(*tensors(corpus), PhraseSettings(count_features=3)))
    for pair, seen in oracle.occurrences(corpus, 7).items():
        assert table[pair].scores[4:] == approx([exp(-(len(seen) == k)) for k in (1, 2, 3)])


@pytest.mark.parametrize("prior", ["corpus", "phrases"])
def test_reordering_priors(prior):
    corpus = random_corpus(8, sentences=20)
    settings = PhraseSettings(reordering_prior=prior, reordering_smoothing=2)
    seen = oracle.occurrences(corpus, 7)

    def smoothed(pairs, column, towards):
        hits = [each[1 + column // 3] == column % 3 for pair in pairs for each in seen[pair]]
        return (sum(hits) + 2 * towards) / (len(hits) + 2)

    overall = [smoothed(seen, column, 1 / 3) for column in range(6)]
    for pair, entry in by_pair(build_phrase_table(*tensors(corpus), settings)).items():
        sharing = [[other for other in seen if other[side] == pair[side]] for side in (0, 1)]
        for column, towards in enumerate(overall):
            if prior == "phrases":
                towards = sum(smoothed(pairs, column, towards) for pairs in sharing) / 2
            assert entry.reordering[column] == approx(smoothed([pair], column, towards), rel=1e-5)


def test_word_translations_keep_the_word_null_apart_from_the_null_word(device):
    corpus = [(["NULL", "a"], ["X"], [(0, 0)]), (["a"], ["X", "Y"], [(0, 0)])]
    table = WordTranslations.count(link_corpus(*tensors(corpus, device)))
    pairs = [(0, 0), (1, 0), (1, NULL), (NULL, 1), (0, 1), (0, 4), (9, 0), (ABSENT, 0), (0, ABSENT)]
    found = table.look_up(*torch.tensor(pairs, device=device).T)
    assert found.tolist() == [[0.5, 1], [0.5, 0.5], [1, 0.5], [1, 1]] + [[0, 0]] * 5


def test_a_very_long_sentence():
    words = [f"w{i}" for i in range(5000)]
    table = build_phrase_table(*tensors([(words, words, [(i, i) for i in range(5000)])]))
    assert len(table) == sum(5001 - length for length in range(1, 8))


def test_pairs_with_an_empty_side_are_skipped_with_a_count(caplog):
    corpus = [(["a"], [], []), (["a"], ["A"], [(0, 0)]), ([], ["A"], [])]
    assert by_pair(build_phrase_table(*tensors(corpus)))["a", "A"].scores == [1, 1, 1, 1]
    assert "2 sentence pairs with an empty side" in caplog.text


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ([(["a"], ["A"], [(0, 0)]), (["a"], ["A"], [(0, 1)])], "pair 2 has a link that is out"),
        ([(["a"], ["A"], [(-1, 0)])], "pair 1 has a link that is out"),
        ([(["a"], ["A"], [])], "no phrase pair"),
        ([([], [], [])], "no phrase pair"),
    ],
)
def test_unusable_alignments(corpus, message):
    with pytest.raises(InputError, match=message):
        build_phrase_table(*tensors(corpus))


def test_an_alignment_of_another_corpus():
    source, target, _ = tensors(random_corpus(0, sentences=2))
    with pytest.raises(InputError, match="the target 3 and the alignment 5"):
        build_phrase_table(source, target, tensors(random_corpus(0, sentences=4))[2])


@pytest.mark.parametrize(
    "settings",
    [
        {"max_length": 0},
        {"max_length": 21},
        {"smoothing": "kn"},
        {"count_features": -1},
        {"reordering_prior": "none"},
        {"reordering_smoothing": float("nan")},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(InputError):
        PhraseSettings(**settings)


def test_ted_equals_moses(real_data):
    folder = real_data / "reference/ted-moses"
    source, target = read_text(folder / "train.en.xz"), read_text(folder / "train.fr.xz")
    ours = build_phrase_table(
        source, target, [read_links(folder / "train.align.xz", source, target)]
    )
    moses = read_moses_table(folder / "phrase-table.gz", folder / "reordering-table.gz")
    assert len(ours) == 2_638_345

    # Moses' table is cut down to some sources, and keeps all the translations of each.
    our_sources, their_sources = pair_ranges(ours), pair_ranges(moses)
    kept = torch.tensor([row for phrase in their_sources for row in our_sources[phrase]])
    sources = [phrase for phrase, rows in their_sources.items() for _ in rows]
    assert len(kept) == len(moses)
    our_targets = ours.target_vocabulary.decode(ours.pairs.targets.select(kept))
    our_rows = dict(zip(zip(sources, our_targets, strict=True), kept.tolist(), strict=True))
    their_pairs = zip(
        sources, moses.target_vocabulary.decode(moses.pairs.targets.to_ragged()), strict=True
    )
    rows = torch.tensor([our_rows[pair] for pair in their_pairs])
    torch.testing.assert_close(ours.scores[rows], moses.scores, atol=2e-5, rtol=0)
    torch.testing.assert_close(ours.reordering[rows], moses.reordering, atol=2e-5, rtol=0)
    torch.testing.assert_close(ours.pairs.links.select(rows), moses.pairs.links.to_ragged())


def pair_ranges(table):
    nodes = table.pair_offsets.diff().nonzero().squeeze(1)
    phrases = table.source_vocabulary.decode(trie_phrases(table.trie_keys, nodes))
    ranges = map(range, table.pair_offsets[nodes].tolist(), table.pair_offsets[nodes + 1].tolist())
    return dict(zip(phrases, ranges, strict=True))
