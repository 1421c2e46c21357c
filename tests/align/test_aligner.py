import gzip
import logging
import random

import pytest
import torch

from mt_torch.align.aligner import Aligner
from mt_torch.align.lexicon import stem_of
from mt_torch.align.settings import AlignerSettings
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.errors import InputError
from mt_torch.tensors.text import Text
from tests.align.gold import error_rate, read_gold


def cipher_corpus(count, seed=0):
    """Word-for-word translations with a swap and an inserted particle, and their true links."""
    rng = random.Random(seed)
    sources, targets, links = [], [], []
    for _ in range(count):
        words = rng.sample(range(40), rng.randint(3, 9))
        order = list(range(len(words)))
        swap = rng.randrange(len(words) - 1)
        order[swap : swap + 2] = swap + 1, swap
        order.insert(rng.randrange(len(order)), None)
        sources.append(" ".join(f"s{word:03}" for word in words))
        targets.append(" ".join("ne" if i is None else f"t{words[i]:03}" for i in order))
        links.append(sorted([i, j] for j, i in enumerate(order) if i is not None))
    return sources, targets, links


SOURCES, TARGETS, LINKS = cipher_corpus(300)
SOURCE, TARGET = Text.from_lines(SOURCES), Text.from_lines(TARGETS)


def error(links, truth):
    gold = {(n, i, j) for n, row in enumerate(truth) for i, j in row}
    return error_rate(links.tolist(), (gold, gold))


def align_lines(aligner, sources, targets):
    return aligner.align(Text.from_lines(sources), Text.from_lines(targets))


@pytest.fixture(scope="module")
def aligner():
    return Aligner.fit(SOURCE, TARGET)


@pytest.mark.parametrize("agreement", [True, False])
def test_it_learns_a_cipher_and_a_saved_copy_agrees(tmp_path, device, agreement):
    source, target = SOURCE.to(device), TARGET.to(device)
    settings = AlignerSettings(agreement=agreement)
    aligner, posteriors = Aligner.fit_with_posteriors(source, target, settings)
    assert error(posteriors.links("posterior"), LINKS) < 7
    aligner.save(tmp_path / "aligner")
    loaded = Aligner.load(tmp_path / "aligner", device)
    again = loaded.posteriors(source, target)
    assert loaded.settings == settings
    assert again.candidates.tolist() == posteriors.candidates.tolist()
    assert again.forward.equal(posteriors.forward)
    assert again.reverse.equal(posteriors.reverse)


def test_new_text_gets_the_same_links_alone_as_in_company(aligner):
    sources, targets, truth = cipher_corpus(20, seed=1)
    links = align_lines(aligner, sources, targets)
    assert error(links, truth) < 2
    alone = [
        align_lines(aligner, [s], [t]).tolist()[0] for s, t in zip(sources, targets, strict=True)
    ]
    assert alone == links.tolist()


def test_unseen_words_are_linked_by_stem_or_by_spelling(aligner):
    links = align_lines(aligner, ["s001ler s002im Zürich s003"], ["t002s t001ed zurich t003"])
    assert links.tolist() == [[[0, 1], [1, 0], [2, 2], [3, 3]]]
    assert stem_of("Écoles", 4) == "ecol"


@pytest.mark.parametrize("count", [300, 4000])
def test_the_number_of_threads_changes_nothing(count):
    source, target = map(Text.from_lines, cipher_corpus(count)[:2])
    threads, results = torch.get_num_threads(), []
    try:
        for number in (1, 3):
            torch.set_num_threads(number)
            results.append(Aligner.fit_with_posteriors(source, target)[1])
    finally:
        torch.set_num_threads(threads)
    assert results[0].forward.equal(results[1].forward)
    assert results[0].reverse.equal(results[1].reverse)


def test_empty_and_long_pairs_are_counted_and_change_no_other(aligner, caplog):
    sources = ["", "s001", " ".join(["s002"] * 1100), "", *SOURCES, "new " * 5000]
    targets = ["t001", "", " ".join(["t002"] * 1100), "", *TARGETS, "t003"]
    with caplog.at_level(logging.WARNING):
        _, posteriors = Aligner.fit_with_posteriors(*map(Text.from_lines, (sources, targets)))
    assert posteriors.links().tolist() == [[]] * 4 + aligner.align(SOURCE, TARGET).tolist() + [[]]
    assert caplog.messages == [
        "Left 3 of 305 pairs unaligned: an empty side.",
        "Left 2 of 305 pairs unaligned: more than 250 words on a side.",
    ]


def test_corpora_with_next_to_nothing(aligner):
    assert align_lines(aligner, [], []).tolist() == []
    assert align_lines(aligner, [""], ["t001"]).tolist() == [[]]
    one = Text.from_lines(["hello"]), Text.from_lines(["bonjour"])
    assert Aligner.fit(*one).align(*one).tolist() == [[[0, 0]]]
    with pytest.raises(InputError, match="no sentence pair to train on"):
        Aligner.fit(Text.from_lines([""]), one[1])
    with pytest.raises(InputError, match="300 sentences but the target has 1"):
        Aligner.fit(SOURCE, one[1])


@pytest.fixture
def files(tmp_path):
    write_lines(tmp_path / "source.gz", SOURCES)
    write_lines(tmp_path / "target", TARGETS)
    return tmp_path / "source.gz", tmp_path / "target"


@pytest.mark.usefixtures("device")
def test_the_command_saves_and_reuses_a_model(cli, files, tmp_path, aligner):
    model, output = tmp_path / "model", tmp_path / "links.gz"
    printed = cli("align", *files, "--save-model", model, "--heuristic", "grow-diag")
    rows = aligner.align(SOURCE, TARGET, "grow-diag").tolist()
    assert printed.splitlines() == [" ".join(f"{i}-{j}" for i, j in row) for row in rows]
    options = "--model", model, "--heuristic", "grow-diag", "--output", output
    assert cli("align", "-", files[1], *options, stdin="\r\n".join(SOURCES)) == ""
    assert gzip.decompress(output.read_bytes()).decode() == printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "m", "--independent"], "keeps its settings"),
        (["--heuristic", "union", "--threshold", "0.7"], "applies only"),
        (["--heuristic", "posterior", "--threshold", "30"], "below 1"),
        (["--max-length", "5000"], "at most 1000"),
        (["--hmm-iterations", "0"], "at least 1"),
        (["--output", "target"], "would be overwritten"),
        (["--model", "target"], "not an mt_torch word aligner"),
    ],
)
def test_the_command_refuses_bad_options(cli, files, monkeypatch, options, message):
    monkeypatch.chdir(files[0].parent)
    with pytest.raises(InputError, match=message):
        cli("align", *files, *options)


def test_files_of_unequal_length_are_both_named(cli, files):
    write_lines(files[1], TARGETS[:7])
    with pytest.raises(InputError, match=r"source.gz has 300 sentences but .*target has 7"):
        cli("align", *files)


def test_error_rate_on_hansards_with_a_tenth_of_the_corpus(real_data):
    folder = real_data / "data/alignment-en-fr"
    texts = [Text.from_lines(read_lines(folder / f"corpus.{x}.xz")[:10_000]) for x in ("en", "fr")]
    links = Aligner.fit_with_posteriors(*texts)[1].links()
    assert error_rate(links.slice(0, 447).tolist(), read_gold(folder / "gold.txt")) < 8
