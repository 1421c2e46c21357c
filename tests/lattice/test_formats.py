import ast
import gzip
import math
import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import InputError, Lattices
from mt_torch.corpus.lines import read_lines
from mt_torch.lattice.batch import Arc, read_lattices
from mt_torch.lattice.formats import format_confusion, format_plf
from mt_torch.lattice.paths import best_text
from mt_torch.lattice.respelling import respell_arcs
from mt_torch.tensors.text import Text
from tests.decode.toy_models import paths, random_lattice

GOOD = "((('a',1,1),),)\n"
NETWORKS = "das 0.75 dass 0.25\nhaus 0.5 *EPS* 0.5\n\n\nja 1\n\n"

words = st.text("a'\"\\(),é*|0#", max_size=4) | st.just("*EPS*")


@st.composite
def lattice(draw):
    size = draw(st.integers(0, 4))
    scores = st.integers(-40, 0).map(lambda quarters: quarters / 4)
    arcs = [st.builds(Arc, words, scores, st.integers(1, size - node)) for node in range(size)]
    return [draw(st.lists(arc, min_size=1, max_size=3)) for arc in arcs]


def unpack(lattices, digits=4):
    """The nested arcs that `from_arcs` takes."""
    spellings, nodes = [*lattices.vocabulary.words, ""], [[] for _ in range(lattices.node_count)]
    for start, end, word, score in zip(*(part.tolist() for part in lattices.arcs()), strict=True):
        nodes[start].append(Arc(spellings[word], round(score, digits), end - start))
    bounds = lattices.node_offsets.tolist()
    return [nodes[bounds[n] : bounds[n + 1] - 1] for n in range(len(lattices))]


@given(st.lists(lattice(), max_size=3), st.booleans())
def test_plf_round_trip(lattices, log_scores):
    written = format_plf(Lattices.from_arcs(lattices), log_scores).decode()
    assert unpack(Lattices.parse(written, "plf", log_scores)) == lattices


@given(lattice())
def test_reads_what_python_prints(nodes):
    nodes = [[arc._replace(word=arc.word.replace("*EPS*", "")) for arc in arcs] for arcs in nodes]
    line = repr(tuple(tuple((w or "*EPS*", s, d) for w, s, d in arcs) for arcs in nodes))
    assert unpack(Lattices.parse(line, log_scores=True)) == [nodes]


def test_quotes_epsilons_and_empty_lattices():
    text = """( ( ("it's", 0.5, 1), ('*EPS*',5e-1,2,) ), (('a',1,1),('b',0,1)) )\n()\n\n"""
    half = round(math.log(0.5), 4)
    first = [[Arc("it's", half, 1), Arc("", half, 2)], [Arc("a"), Arc("b", -100)]]
    assert unpack(Lattices.parse(text)) == [first, [], []]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("((('a',1,1),),(('b',1,2),),)", "node 1: an arc ends past the final node"),
        ("((('a',1,1),),(('b',1,0),),)", "node 1: an arc's distance"),
        ("((('a',1,1.5),),(('b',1,1),),)", "node 0: an arc's distance"),
        ("((('a',1,1),('b',1,2),),(),)", "node 1: .* dead end"),
        ("((('a',1,1),),(('b',-0.5,1),),)", "node 1: .* negative.*--log-scores"),
        ("((('a',0,1),('b',2e-5,1),),(('b',0,1),),)", "node 0: .* probability 0.*--log-scores"),
        ("((('a',1,1),),(('b',nan,1),),)", "node 1: .* not a finite number"),
        ("((('a',1,1),),(('b',0.5,0.5,1),),)", "node 1: .* several scores"),
        ("((('a',1,1),),(('b,1,1),),)", "node 1: expected arcs"),
        ("((('a',1,1),),(('b',1,1),)", "node 1: expected arcs"),
        ("((('a b',1,1),),)", "node 0: .* space"),
        ("((('\\xe9',1,1),),)", "node 0: a backslash"),
        ("(((str(1),1,1),),)", "node 0: expected arcs"),
        ("plain text", "is not PLF"),
    ],
)
def test_bad_plf_names_line_and_node(tmp_path, line, message):
    (tmp_path / "bad.plf").write_text(GOOD * 3 + line + "\n" + GOOD)
    with pytest.raises(InputError, match=f"bad.plf, line 4: {message}"):
        list(read_lattices(tmp_path / "bad.plf", "plf", block_bytes=20))


@given(st.integers(0, 28), st.integers(0, 3), st.text("()'\",1 \\a", max_size=3))
def test_damaged_plf_is_refused_or_read_as_python_would(place, dropped, added):
    line = "((('a',1,2),),(('b',1,1),),)"
    line = line[:place] + added + line[place + dropped :]
    try:
        found = unpack(Lattices.parse(line, log_scores=True))
    except InputError:
        return
    assert found == [[[Arc(*arc) for arc in arcs] for arcs in ast.literal_eval(line.strip())]]


@pytest.mark.parametrize("block_bytes", [1, 25, 1000])
@pytest.mark.parametrize(
    "text", [NETWORKS, NETWORKS.rstrip(), "\ufeff" + NETWORKS.replace("\n", " \t\r\n")]
)
def test_confusion_networks_in_any_blocks(tmp_path, text, block_bytes):
    path = tmp_path / "networks.gz"
    path.write_bytes(gzip.compress(text.encode()))
    found = Lattices.concatenate(list(read_lattices(path, "confusion", False, block_bytes)))
    half = round(math.log(0.5), 4)
    assert unpack(found)[0][1] == [Arc("haus", half), Arc("", half)]
    assert format_confusion(found, False).decode() == NETWORKS


@pytest.mark.parametrize(
    ("line", "message"),
    [("a 1 b", "one score after each"), ("a 0,5", "finite number"), ("a -1", "--log-scores")],
)
def test_bad_networks_name_the_line(tmp_path, line, message):
    (tmp_path / "bad").write_text(NETWORKS + "a 1\n" + line)
    with pytest.raises(InputError, match=f"bad, line 8: .*{message}"):
        list(read_lattices(tmp_path / "bad", "confusion", block_bytes=9))


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    for arc, message in [
        (Arc("a", 0, 2), "no confusion network"),
        (Arc("*EPS*"), "as a word"),
        (Arc("a", -900), "write logs"),
    ]:
        with pytest.raises(InputError, match=message):
            Lattices.from_arcs([[[arc], [Arc("b")]]]).write(tmp_path / "out", "confusion")
    assert not list(tmp_path.iterdir())


def test_probabilities_above_one_are_kept_with_a_warning(caplog):
    assert Lattices.parse("a 2", "confusion").scores.exp().tolist() == pytest.approx([2])
    assert "exceed 1" in caplog.text


def scored_strings(nodes, respell=lambda word: word):
    def describe(path):
        return " ".join(respell(a.word) for _, a in path).split(), sum(a.score for _, a in path)

    return sorted(map(describe, paths(nodes)))


def test_best_paths_and_respelling_equal_enumeration(device):
    rng = random.Random(0)
    nested = [random_lattice(rng, size) for size in (5, 0, 7, 1)]
    lattices = Lattices.from_arcs(nested).to(device)
    for line, nodes in zip(best_text(lattices).lines(), nested, strict=True):
        strings = scored_strings(nodes)
        assert (line.split(), max(score for _, score in strings)) in strings

    respell = {"a": "x y z", "b": "", "c": "c", "d": "d d", "u": "x"}.get
    rows = [respell(arc.word) for nodes in nested for arcs in nodes for arc in arcs]
    respelled = respell_arcs(lattices, Text.from_lines(rows).to(device))
    expected = [scored_strings(nodes, respell) for nodes in nested]
    assert list(map(scored_strings, unpack(respelled))) == expected
    parts = [respelled.slice(0, 1), respelled.slice(1, 4)]
    assert unpack(Lattices.concatenate(parts)) == unpack(respelled)


@pytest.mark.usefixtures("device")
def test_the_command_converts_and_draws(cli):
    plf = cli("lattice", "--input-format", "confusion", "--write-log-scores", stdin=NETWORKS)
    assert plf.endswith("('*EPS*',-0.6931472,1),),)\n()\n((('ja',0,1),),)\n")
    assert (
        cli("lattice", "--log-scores", "--output-format", "text", stdin=plf) == "das haus\n\nja\n"
    )
    drawing = cli("lattice", "--log-scores", "--output-format", "dot", stdin=plf)
    assert drawing.count("digraph") == 3
    assert '0 -> 1 [label="das / 0.75", penwidth=3]' in drawing
    assert '1 -> 2 [label="ε / 0.5", penwidth=1]' in drawing
    literal = cli("lattice", "--input-format", "text", stdin='*EPS* "\n')
    assert cli("lattice", "--output-format", "text", stdin=literal) == '*EPS* "\n'
    assert 'label="\\" / 1"' in cli("lattice", "--output-format", "dot", stdin=literal)


def test_speech_lattices_read_as_python_reads_them(real_data):
    path = real_data / "data/fisher-es-en/dev.plf.xz"
    with pytest.raises(InputError, match=r"line 3: node 1: .*--log-scores"):
        Lattices.read(path)
    lattices, lines = Lattices.read(path, log_scores=True), read_lines(path)
    assert len(lattices) == len(lines)
    nested = [ast.literal_eval(line or "()") for line in lines[-500:]]
    expected = Lattices.from_arcs([[[Arc(*a) for a in arcs] for arcs in one] for one in nested])
    found = lattices.slice(len(lines) - 500, len(lines))
    assert found.arc_words().lines() == expected.arc_words().lines()
    for field in ("node_offsets", "arc_offsets", "ends", "scores"):
        torch.testing.assert_close(getattr(found, field), getattr(expected, field))
