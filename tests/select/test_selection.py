import gzip
import json
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import InputError
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.jobs.parts import Task
from mt_torch.jobs.processes import Ranks
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.select import pool as pool_module
from mt_torch.select.pool import Pool, PoolRanking
from mt_torch.select.scoring import rank_pool
from mt_torch.select.selection import DevPerplexity
from mt_torch.select.settings import Cut, RankingSettings
from mt_torch.tensors.text import Text

WORDS = [f"w{number}" for number in range(12)]


def sentences(seed, step, count):
    """A domain is a step with which to walk through the words."""
    rng = random.Random(seed)
    walks = [(rng.randrange(12), rng.randint(4, 9)) for _ in range(count)]
    return [" ".join(WORDS[(start + step * n) % 12] for n in range(size)) for start, size in walks]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """In the pool, the first of every four lines is in the domain."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pool_module, "_BLOCK_BYTES", 300)
    near, far = iter(sentences(1, 1, 20)), iter(sentences(2, 5, 60))
    pool = [next(far if number % 4 else near) for number in range(80)]
    for name, lines in {
        "in": sentences(0, 1, 40),
        "dev": sentences(3, 1, 20),
        "pool": pool,
    }.items():
        write_lines(f"{name}.fr", lines)
        write_lines(f"{name}.en", map(str.upper, lines))
    return pool


ONE_SIDE = ["select", "--in-domain", "in.fr", "--pool", "pool.fr"]
BY_LINES = ["--unit", "sentences", "--order", 2]  # The texts are too short for 5-grams.
PAIRS = [*ONE_SIDE, "--in-domain-source", "in.en", "--pool-source", "pool.en"]


def numbers(output):
    return list(map(float, output.split()))


def test_scores_are_cross_entropies_and_both_sides_add_up(cli, files):
    model = estimate_kneser_ney(Text.from_lines(read_lines("in.fr")), 3)
    expected = -model.score(files) / torch.tensor([len(line.split()) + 1 for line in files])
    for side, factor in {"target": 1, "source": 1, "both": 2}.items():
        scores = numbers(
            cli(*PAIRS, "--scores", "--method", "perplexity", "--order", 3, "--side", side)
        )
        assert scores == pytest.approx((factor * expected).tolist(), abs=1e-5)


@pytest.mark.parametrize("method", ["perplexity", "cross-entropy"])
def test_the_domain_comes_first_and_junk_last(files, device, method):
    write_lines("in.fr", [*read_lines("in.fr"), *["<unk> <unk> <unk>"] * 50])
    write_lines("junk.fr", ["", " \t", "zzz", "x y z", "<unk> <unk> <unk>", "<s> <s> <s>", "</s>"])
    pool = Pool.of_files(["pool.fr", "junk.fr"])
    ranking = rank_pool(pool, "in.fr", RankingSettings(method, order=2), device=device)
    keep, junk = ranking.keep(Cut(20 / 87, "sentences"))
    assert keep.tolist() == [number % 4 == 0 for number in range(80)]
    assert ranking.scores[80:].min() > ranking.scores[:80:4].max() + 0.2
    assert not junk.any()


def test_difference_uses_the_half_of_the_sample_that_lacks_the_line(files):
    model = estimate_kneser_ney(Text.from_lines(read_lines("in.fr")), 2)
    odd = [int(model.vocabulary.find(line.split()).sum()) % 2 for line in files]
    halves = [[line for line, o in zip(files, odd, strict=True) if o != half] for half in (0, 1)]
    general = [
        estimate_kneser_ney(Text.from_lines(half), 2, vocabulary=model.vocabulary)
        for half in halves
    ]
    expected = [
        float(general[half].score([line]) - model.score([line])) / (len(line.split()) + 1)
        for line, half in zip(files, odd, strict=True)
    ]
    settings = RankingSettings("cross-entropy", order=2)
    scores = rank_pool(Pool.of_files(["pool.fr"]), "in.fr", settings).scores
    assert scores.tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", ["perplexity", "cross-entropy", "random"])
def test_blocks_threads_and_pipes_change_nothing(cli, files, monkeypatch, method):
    expected = cli(*ONE_SIDE, "--method", method, "--scores", "--threads", 2)
    monkeypatch.setattr(pool_module, "_BLOCK_BYTES", 1 << 20)
    piped = [*ONE_SIDE[:-1], "-", "--method", method, "--scores", "--threads", 1]
    assert cli(*piped, stdin="\r\n".join(files)) == expected
    assert (cli(*piped, "--seed", 1, stdin="\n".join(files)) != expected) == (method == "random")


def test_processes_share_the_blocks_and_resume(files, tmp_path):
    pool, settings = (
        Pool.of_files(["pool.fr"], ["pool.en"]),
        RankingSettings("cross-entropy", "both"),
    )
    expected = rank_pool(pool, "in.fr", settings, "in.en")

    def run(rank):
        return rank_pool(
            pool, "in.fr", settings, "in.en", task=Task(tmp_path, ranks=Ranks(rank, 2))
        )

    for rank in (0, 1):  # Each finds the other's part of one more side missing.
        with pytest.raises(InputError, match="other processes"):
            run(rank)
    ranking = run(0)
    assert ranking.scores.equal(expected.scores)
    assert ranking.lengths.equal(expected.lengths)


@given(
    st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 9)), min_size=1, max_size=12),
    st.floats(0.01, 1),
    st.sampled_from(["sentences", "tokens"]),
    st.booleans(),
)
def test_a_cut_is_the_shortest_prefix_that_reaches_the_share(lines, share, unit, per_corpus):
    scores, lengths = map(torch.tensor, zip(*lines, strict=True))
    half = len(lines) // 2
    ranking = PoolRanking(scores / 7, lengths.int(), [half, len(lines) - half])
    amounts = [length if unit == "tokens" else 1 for _, length in lines]
    expected = []
    for group in [range(half), range(half, len(lines))] if per_corpus else [range(len(lines))]:
        wanted = max(1, round(share * sum(amounts[n] for n in group)))
        for number in sorted(group, key=lambda n: lines[n][0]):
            expected += [number] * (wanted > 0)
            wanted -= amounts[number]
    kept = torch.cat(ranking.keep(Cut(share, unit, per_corpus)))
    assert kept.nonzero().squeeze(1).tolist() == sorted(expected)


@pytest.mark.usefixtures("device")
def test_pairs_stay_aligned_and_byte_for_byte(cli, files, tmp_path):
    targets = [f" {line.title()}\t\r\n".encode() for line in files]
    sources = [f"{number}\r \u2028  e\u0301’\n".encode() for number in range(80)]
    (tmp_path / "pool.fr").write_bytes(b"".join(targets))
    (tmp_path / "pool.en.gz").write_bytes(gzip.compress(b"".join(sources)))
    options = ["--pool-source", "pool.en.gz", "--target-lang", "fr", "--share", "25%"]
    cli(*ONE_SIDE, *options, *BY_LINES, "--output", "out")
    assert (tmp_path / "out/pool.fr").read_bytes() == b"".join(targets[::4])
    assert gzip.decompress((tmp_path / "out/pool.en.gz").read_bytes()) == b"".join(sources[::4])


def test_files_of_one_name_stay_apart(cli, files):
    cli(*ONE_SIDE, "--pool", "pool.fr", "--share", 0.25, *BY_LINES, "--output", "out")
    assert read_lines("out/1.target.pool.fr") == read_lines("out/2.target.pool.fr") == files[::4]


def test_the_default_is_a_share_of_tokens_by_cross_entropy_difference(cli, files):
    kept = cli(*ONE_SIDE)
    assert kept == cli(*ONE_SIDE, "--method", "cross-entropy", "--unit", "tokens")
    assert cli(*ONE_SIDE, "--scores") != cli(*ONE_SIDE, "--scores", "--method", "perplexity")
    assert 0 <= len(kept.split()) - round(0.3 * len(" ".join(files).split())) < 9


def test_text_need_not_be_in_files(files):
    expected = rank_pool(Pool.of_files(["pool.fr"]), "in.fr").scores
    assert rank_pool(Pool.of_files([files]), iter(read_lines("in.fr"))).scores.equal(expected)


def test_saved_scores_give_the_same_cuts(cli, files, tmp_path):
    (tmp_path / "scores").write_text(cli(*ONE_SIDE, "--method", "cross-entropy", "--scores"))
    for cut in (["--share", 0.1], ["--share", 0.6, "--unit", "tokens"]):
        direct = cli(*ONE_SIDE, "--method", "cross-entropy", *cut)
        assert cli("select", "--pool", "pool.fr", "--from-scores", "scores", *cut) == direct != ""


def test_dev_chooses_the_share_and_the_curve_is_drawn(cli, files, tmp_path):
    shares = ["--share", "1", "--share", "25%", "--share", "0.6"]
    shares += ["--unit", "sentences", "--method", "perplexity"]
    assert cli(*ONE_SIDE, *shares, "--dev", "dev.fr", "--plot", "c.svg").splitlines() == files[::4]
    assert "Dev perplexity" in (tmp_path / "c.svg").read_text()


def test_a_data_set_is_a_pool(cli, files, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("mt_torch.corpus.huggingface._BATCH_ROWS", 30)
    rows = ({"translation": {"en": line.upper(), "fr": line}} for line in files)
    write_lines("web.jsonl", map(json.dumps, rows))
    pool = ["--pool-dataset", "web.jsonl", "--source-lang", "en", "--target-lang", "fr"]
    cli(
        "select",
        "--in-domain",
        "in.fr",
        *pool,
        "--tokenized",
        "--share",
        0.25,
        *BY_LINES,
        "--output",
        "out",
    )
    assert read_lines("out/web.fr") == files[::4]
    assert read_lines("out/web.en") == [line.upper() for line in files[::4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--share 30", "0.3 or 30%"),
        ("--share most", "0.3 or 30%"),
        ("--share 0.1 --share 0.2", "--dev"),
        ("--side both", "--pool-source"),
        ("--side source --pool-source pool.en --scores", "--in-domain-source"),
        ("--pool-source pool.en", "--output"),
        ("--pool-source dev.en", "dev.en has 20 sentences but pool.fr has 80"),
        ("--pool dev.fr --pool-source pool.en", "for each --pool"),
        ("--pool latin1", "latin1, line 2: is not UTF-8"),
        ("--from-scores dev.fr", "line 1: is not one number"),
        ("--from-scores empty", "0 scores, but the pool has 80"),
        ("--in-domain empty", "empty: there are no words"),
        ("--dev empty", "empty: has no words"),
        ("--plot c.png", "--dev"),
        ("--plot c.txt --dev dev.fr", "must end in"),
        ("--output .", "already exists"),
        ("--dev - --pool -", "only one file"),
    ],
)
def test_mistakes_are_explained(cli, files, tmp_path, options, message):
    (tmp_path / "empty").touch()
    (tmp_path / "latin1").write_bytes(b"w1\nd\xe9j\xe0\n")
    with pytest.raises(InputError, match=message):
        cli(*ONE_SIDE, *options.split())


def test_scores_agree_with_kenlm(real_data):
    ted = real_data / "reference/ted-moses"
    ranking = rank_pool(
        Pool.of_files([ted / "tst2010.fr"]), ted / "train.fr.xz", RankingSettings("perplexity")
    )
    totals = -ranking.scores * (ranking.lengths + 1)
    assert totals.tolist() == pytest.approx(numbers((ted / "tst2010.kenlm").read_text()), abs=1e-3)


def test_selection_beats_the_random_control_on_talks(real_data, tmp_path):
    ted, news = real_data / "data/ted-en-fr", real_data / "data/pool-en-fr/news.fr.xz"
    talks = read_lines(ted / "train.fr")
    write_lines(tmp_path / "in", talks[:4000])
    write_lines(tmp_path / "pool", talks[4000:6000] + read_lines(news)[:6000])
    pool, cuts = Pool.of_files([tmp_path / "pool"]), [Cut(0.3, "tokens")]
    judge = DevPerplexity(pool, tmp_path / "in", ted / "dev2010.fr", RankingSettings())
    selected, control = (
        judge.curve(rank_pool(pool, tmp_path / "in", RankingSettings(method)), cuts)[0].perplexity
        for method in ("cross-entropy", "random")
    )
    assert selected < control


@pytest.mark.parametrize("size", [0, 7, 40, 500])
def test_the_sample_is_that_of_the_lowest_keys_however_the_pool_is_cut(tmp_path, monkeypatch, size):
    lines = [f"line {number}" for number in range(300)]
    write_lines(tmp_path / "a", lines[:200])
    rows = sorted(np.random.default_rng(3).random(len(lines)).argsort()[:size])
    for block_bytes in (20, 1 << 20):
        monkeypatch.setattr("mt_torch.select.pool._BLOCK_BYTES", block_bytes)
        sample = Pool.of_files([tmp_path / "a", lines[200:]]).sample("target", size, 3)
        assert sample.lines() == [lines[row] for row in rows]
