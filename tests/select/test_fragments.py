import itertools
import math
import random

import pytest
import torch

from mt_torch import InputError
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.kernels.devices import BatchSize
from mt_torch.phrases.table import PhraseTable
from mt_torch.select import fragments as files
from mt_torch.select.fragments import extract_fragments
from mt_torch.select.linking import Linker, find_fragments
from mt_torch.select.settings import FragmentSettings
from mt_torch.tensors.text import Text
from tests.select.spliced import precision_and_recall


def words(prefix, numbers):
    return " ".join(f"{prefix}{number}" for number in numbers)


@pytest.fixture
def table_path(tmp_path):
    """Word sN translates as tN, and `s1 s2` also as `t2 t1`."""
    pairs = [(f"s{n}", f"t{n}") for n in range(300)] + [("s1 s2", "t2 t1")]
    write_lines(tmp_path / "table", (f"{s} ||| {t} ||| 1 1 1 1" for s, t in pairs))
    return tmp_path / "table"


def fragments(table, pairs):
    batches = extract_fragments(table, pairs)
    return [pair for batch in batches for pair in zip(batch.source, batch.target, strict=True)]


def test_fragments_leave_out_what_is_not_translated(table_path, device):
    pairs = [
        ("s90 s91 s0 s1 s2 Zoë s3 s92", "t80 t0 t2 t1 Zoë t81 t3"),
        ("", "t0 t1 t2"),
        (words("s", range(10, 20)), words("t", range(30, 40))),
        (words("s", range(10, 18)), words("t", [14, 15, 16, 17, 99, 10, 11, 12, 13])),
        ("s5 s6", "t5 t6"),
    ]
    assert fragments(PhraseTable.load(table_path, device), [([s], [t]) for s, t in pairs]) == [
        ("s0 s1 s2 Zoë s3", "t0 t2 t1 Zoë t81 t3"),
        ("s10 s11 s12 s13", "t10 t11 t12 t13"),
        ("s14 s15 s16 s17", "t14 t15 t16 t17"),
    ]


@pytest.mark.parametrize("seed", range(10))
def test_the_best_fragment_is_the_best_of_all_chains(table_path, seed):
    rng, linker = random.Random(seed), Linker(PhraseTable.load(table_path, "cpu"))
    source, target = (rng.choices(range(3, 7), k=6) for _ in range(2))
    links = [(i, j) for i, s in enumerate(source) for j, t in enumerate(target) if s == t]
    worth = math.log(301 * 302) / 2 - 2

    def evidence(chain):
        gaps = [b[k] - a[k] - 1 for a, b in itertools.pairwise(chain) for k in (0, 1)]
        return worth * len(chain) - sum(gaps) if set(gaps) <= {0, 1, 2} else 0

    chains = (chain for size in range(1, 7) for chain in itertools.combinations(links, size))
    texts = Text.from_lines([words("s", source)]), Text.from_lines([words("t", target)])
    found = find_fragments(linker, *texts, FragmentSettings(1, 2, -10, gap_cost=1))
    assert float(found.evidence.max()) == pytest.approx(max(map(evidence, chains)))
    for spans in found[:2]:
        covered = torch.cat(list(map(torch.arange, spans.starts, spans.ends)))
        assert len(covered.unique()) == len(covered)


def test_batches_and_their_order_change_nothing(table_path, monkeypatch):
    rng, table = random.Random(0), PhraseTable.load(table_path, "cpu")
    pairs = [[[words(side, rng.choices(range(6), k=12))] for side in "st"] for _ in range(30)]
    expected = fragments(table, pairs)
    assert sorted(fragments(table, pairs[::-1])) == sorted(expected) != []
    monkeypatch.setattr(files, "_BATCH_CHARACTERS", BatchSize(1, 1))
    assert fragments(table, pairs) == expected


@pytest.mark.usefixtures("device")
def test_command_pairs_documents_and_never_joins_sentences(cli, table_path, tmp_path):
    one, two, three = range(10, 15), range(15, 20), range(20, 25)
    source, target = tmp_path / "source", tmp_path / "target"
    write_lines(source, [words("s", one), words("s", two), words("s", three), "", "s7", ""])
    write_lines(target, ["", "t9", words("t", [*one, *two]), " ", "", words("t", three), "t8"])
    command = ["fragments", table_path, "--source", source, "--target", target]
    expected = [f"{words('s', part)}\t{words('t', part)}" for part in (one, two)]
    assert cli(*command, "--documents").splitlines() == expected
    cli(*command, "--documents", "--output", tmp_path / "out")
    assert read_lines(tmp_path / "out/target.txt") == [words("t", one), words("t", two)]
    with pytest.raises(InputError, match=r"has 6 lines but .* has 7"):
        cli(*command)


def test_texts_without_links_give_nothing(table_path):
    table = PhraseTable.load(table_path, "cpu")
    assert fragments(table, [([""], [""])]) == fragments(table, [(["x"], [])]) == []


@pytest.mark.parametrize("document_size", [1, 40])
def test_spliced_clauses_stay_out_of_fragments(real_data, document_size):
    ted = real_data / "reference/ted-moses"
    sides = read_lines(ted / "dev2010.en"), read_lines(ted / "dev2010.fr")
    linker = Linker(PhraseTable.load(ted, "cpu"))
    precision, recall = precision_and_recall(linker, *sides, FragmentSettings(), document_size)
    assert precision >= 0.9
    assert recall >= 0.5
