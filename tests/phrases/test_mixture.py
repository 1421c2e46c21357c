import math
import random

import pytest
import torch

from mt_torch import InputError
from mt_torch.kernels.devices import BatchSize
from mt_torch.phrases import mixture
from mt_torch.phrases.mixture import mix_tables
from mt_torch.phrases.moses_format import read_moses_table
from mt_torch.phrases.table import PhraseTable
from mt_torch.phrases.trie import trie_phrases


def random_entries(seed, words):
    """Five scores and six reordering scores for each pair."""
    rng = random.Random(seed)

    def phrase():
        return " ".join(rng.choices(words, k=rng.randint(1, 3 - seed % 2)))

    return {(phrase(), phrase().upper()): [rng.random() for _ in range(11)] for _ in range(60)}


def write(folder, entries, link="0-0", has_reordering=True):
    folder.mkdir()
    rows = {" ||| ".join(pair): list(map(str, values)) for pair, values in entries.items()}
    phrases = (f"{pair} ||| {' '.join(values[:5])} ||| {link}\n" for pair, values in rows.items())
    reordering = (f"{pair} ||| {' '.join(values[5:])}\n" for pair, values in rows.items())
    (folder / "phrases").write_text("".join(phrases))
    (folder / "reordering").write_text("".join(reordering))
    return read_moses_table(folder / "phrases", folder / "reordering" if has_reordering else None)


def listed(table):
    """The probabilities of each pair, and its number of links."""
    table = table.cpu()
    nodes = torch.repeat_interleave(table.pair_offsets.diff())
    sources = table.source_vocabulary.decode(trie_phrases(table.trie_keys, nodes))
    targets = table.target_vocabulary.decode(table.pairs.targets.to_ragged())
    values = torch.cat([table.scores, table.reordering], 1).exp().tolist()
    rows = zip(sources, targets, values, table.pairs.links.lengths.tolist(), strict=True)
    entries = {(source, target): (value, links) for source, target, value, links in rows}
    assert len(entries) == len(table)
    return entries


@pytest.mark.parametrize("chunk", [7, 1000])
def test_scores_are_weighted_means(tmp_path, device, monkeypatch, chunk):
    monkeypatch.setattr(mixture, "_CHUNK_PAIRS", BatchSize(chunk, chunk))
    parts = [random_entries(seed, words) for seed, words in enumerate(["ab", "bac", "dba"])]
    tables = [
        write(tmp_path / str(n), entries, "0-0" * (n == 1), n < 2).to(device)
        for n, entries in enumerate(parts)
    ]
    mixed = listed(mix_tables(tables, [2, 5, 3]))
    assert mixed.keys() == set().union(*parts)
    assert parts[0].keys() & parts[1].keys() & parts[2].keys()
    for pair, (values, links) in mixed.items():
        for column, value in enumerate(values):
            shares = zip([0.2, 0.5, 0.3], parts if column < 5 else parts[:2], strict=False)
            held = [(share, part[pair][column]) for share, part in shares if pair in part]
            total = 1 if column < 4 else sum(share for share, _ in held)
            assert value == pytest.approx(sum(map(math.prod, held)) / total if held else 1, 1e-4)
        assert links == (pair in parts[1])


def test_a_weight_of_zero_leaves_a_table_out(tmp_path):
    tables = [write(tmp_path / w, random_entries(0, w), has_reordering=False) for w in ("ab", "cd")]
    assert listed(mix_tables(tables, [0, 1])).keys() == listed(tables[1]).keys()


@pytest.mark.parametrize("table_format", ["native", "moses"])
@pytest.mark.usefixtures("device")
def test_command_reads_and_writes_what_extract_does(cli, tmp_path, table_format):
    for name, line in {"source": "a b", "target": "A B", "links": "0-0 1-1"}.items():
        (tmp_path / name).write_text(line)
    corpus = [tmp_path / name for name in ("source", "target", "links")]
    cli("extract", *corpus, "--output", tmp_path / "one", "--format", table_format)
    (tmp_path / "two").write_text("a ||| X ||| 1 1 1 1\n")
    tables = [tmp_path / "one", tmp_path / "two"]
    options = ["--weights", "3,1", "--format", table_format, "--output", tmp_path / "mixed"]
    cli("mix-tables", *tables, *options)
    mixed = listed(PhraseTable.load(tmp_path / "mixed", "cpu"))
    assert [mixed["a", word][0][2] for word in "AX"] == pytest.approx([0.75, 0.25])

    (tmp_path / "two").write_text("a ||| X ||| 1 1\n")
    for inputs, message in [(tables, "4, 2 scores"), ([tmp_path], "neither")]:
        with pytest.raises(InputError, match=message):
            cli("mix-tables", *inputs, "--output", tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
