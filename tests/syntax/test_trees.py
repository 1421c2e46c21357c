import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError
from mt_torch.syntax.annotation import ANNOTATIONS, annotate_spans
from mt_torch.syntax.reading import read_trees
from mt_torch.tensors.ragged import list_spans
from mt_torch.tensors.text import Text

NONE = "<none>"
BRACKETED = """( (IP (NP-SBJ (PN 我)) (NP (-NONE- *pro*))
   (VP (PP (P 在) (NP (NN 家))) (VP (VV 工作))) (PU 。)) )
"""


def conllu(words, heads):
    rows = enumerate(zip(words, heads, strict=True), 1)
    lines = (f"{i}\t{w}\t_\tX\tT{w}\t_\t{h}\tr{w}\t_\t_\n" for i, (w, h) in rows)
    return "".join(lines) + "\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("trees") / "trees.txt"

    def read(content, lines, rules=None):
        path.write_bytes(content.encode())
        return read_trees(path, Text.from_lines(lines), rules)

    return read


def describe(trees):
    """(sentence, start, end) to its annotations, spelled out."""
    spans = list_spans(trees.words.ids, 1, 99)
    spellings = {name: trees.words.vocabulary.words for name in ANNOTATIONS if "word" in name}
    spellings["width"] = range(100)
    offsets, result = trees.words.ids.offsets.tolist(), {}
    rows = annotate_spans(trees, *spans).T.tolist()
    for row, (sentence, start, end) in zip(rows, torch.stack(spans, 1).tolist(), strict=True):
        result[sentence, start - offsets[sentence], end - offsets[sentence]] = {
            name: spellings.get(name, trees.labels.words)[value]
            for name, value in zip(ANNOTATIONS, row, strict=True)
        }
    return result


@st.composite
def head_lists(draw):
    """Any dependency forest: it may be non-projective and have several roots."""
    order = draw(st.permutations(range(1, draw(st.integers(1, 8)) + 1)))
    heads = {
        word: draw(st.sampled_from([0, *order[:k], *order[:k]])) for k, word in enumerate(order)
    }
    return [heads[word] for word in sorted(heads)]


def annotate_by_sets(heads, start, end):
    def ancestors(word):
        return [word, *(ancestors(heads[word] - 1) if heads[word] else [])]

    def lowest_around(words):
        return min((n for n in nodes if words < n), key=len, default=None)

    words = range(len(heads))
    nodes = {frozenset([w]): f"T{w}" for w in words}
    for head in words:
        below = frozenset(w for w in words if head in ancestors(w))
        if 1 < len(below) == max(below) - min(below) + 1:
            nodes[below] = f"T{head}-P"
    span = frozenset(range(start, end))
    inside = [node for node in nodes if node <= span]
    pieces = sorted((n for n in inside if not any(n < other for other in inside)), key=min)
    head = min(reversed(range(start, end)), key=lambda word: len(ancestors(word)))
    if span in nodes:
        place = "<exact>", nodes[span], NONE, NONE
    else:
        shape = "<inside>" if len(set(map(lowest_around, pieces))) == 1 else "<crossing>"
        place = shape, nodes.get(lowest_around(span), NONE), nodes[pieces[0]], nodes[pieces[-1]]
    edges = [f"T{w}" if w in words else NONE for w in (start - 1, start, end - 1, end)]
    values = [
        str(head),
        f"T{head}",
        f"r{head}",
        *place,
        *edges,
        end - start,
        str(start),
        str(end - 1),
    ]
    return dict(zip(ANNOTATIONS, values, strict=True))


@given(st.lists(head_lists(), min_size=1, max_size=3))
def test_annotations_equal_set_arithmetic(read, device, sentences):
    words = [[str(word) for word in range(len(heads))] for heads in sentences]
    trees = read("".join(map(conllu, words, sentences)), map(" ".join, words)).to(device)
    backwards = torch.arange(len(sentences), device=device).flip(0)
    for (sentence, start, end), found in describe(trees.select(backwards)).items():
        assert found == annotate_by_sets(sentences[-1 - sentence], start, end)


def test_bracketed_heads_and_categories(read):
    spans = describe(read("(())\n" + BRACKETED, ["", "我 在 家 工作 。"]))
    seen = {key[1:]: list(found.values())[:7] for key, found in spans.items()}
    assert seen[0, 1] == ["我", "PN", "NP/IP", "<exact>", "NP", NONE, NONE]
    assert seen[1, 3] == ["在", "P", "PP/VP", "<exact>", "PP", NONE, NONE]
    assert seen[0, 4] == ["工作", "VV", "ROOT/ROOT", "<inside>", "IP", "NP", "VP"]
    assert seen[2, 4] == ["工作", "VV", "ROOT/ROOT", "<crossing>", "VP", "NP", "VP"]


def test_english_and_custom_head_rules(read, tmp_path):
    tree = "(S (NP (DT The) (NN cat) (-RRB- -RRB-)) (VP (VBD sat) (RB down)) (. .))\n"
    line = ["the cat ) sat down ."]
    spans = describe(read(tree, line))
    assert [spans[0, 0, end]["head_word"] for end in (3, 6)] == ["cat", "sat"]
    (tmp_path / "rules").write_text("# determiners rule\nNP left\nS left NP\n")
    assert describe(read(tree, line, tmp_path / "rules"))[0, 0, 6]["head_word"] == "the"
    (tmp_path / "rules").write_text("NP DT\n")
    with pytest.raises(InputError, match="line 1: a head rule"):
        read(tree, line, tmp_path / "rules")


def test_conllu_as_treebanks_write_it(read):
    clean = conllu("ab", [2, 0]) + conllu("#", [0])
    extras = "# text = a b\n1-2\tab" + "\t_" * 8 + "\n"
    messy = "\ufeff" + extras + clean.replace("\n\n", "\n2.1\tx" + "\t_" * 7 + "\tA B\n \n", 1)
    lines = ["a b", "", "#"]
    assert describe(read(messy.replace("\n", "\r\n").rstrip(), lines)) == describe(
        read(clean, lines)
    )
    assert describe(read(clean.replace("Ta", "_"), lines))[0, 0, 1]["head_tag"] == "X"


def test_text_without_words_has_no_trees(read):
    assert describe(read("", ["", ""])) == describe(read("(())\n", [""])) == {}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (conllu("ab", [2, 0]) + conllu("x", [0]), "line 4: .* 'x', but source line 3 is 'c'"),
        (conllu("abc", [2, 0, 2]), "line 1: .* 'a b c', but source line 1 is 'a b'"),
        (conllu("ab", [2, 0]), "has 1 trees, but the source has 2"),
        ("", "has 0 trees"),
        (conllu("ab", [2, 1]), "line 1: the heads form a cycle"),
        (conllu("ab", [0, 3]), "line 2: HEAD"),
        (conllu("ab", ["_", 0]), "line 1: HEAD"),
        (conllu("ab", [2, 0]).replace("2\tb", "3\tb"), "line 2: word ids"),
        ("a b\nc\n", "line 1: CoNLL-U needs 10 fields"),
        ("(S (A a) (B b))\n(S (C c)\n", "line 2: this tree is never closed"),
        ("(S (A a) (B b)))\n", r"line 1: has a \) too many"),
        ("(S (A a) (B b))\n(S c d)\n", "line 2: each word needs brackets"),
        ("(S (A a) (B b))\n\n(S\n(C d))", "line 4: .* source line 3"),
    ],
)
def test_errors_name_the_line(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, ["a b", "", "c"])


def test_a_real_treebank(real_data):
    path = real_data / "data/treebanks/zh_gsdsimp-ud-dev.conllu.xz"
    blocks = "\n".join(read_lines(path)).strip().split("\n\n")
    rows = [[line.split("\t") for line in block.split("\n") if line[0] != "#"] for block in blocks]
    source = Text.from_lines(" ".join(word[1] for word in row) for row in rows)
    trees, offsets = read_trees(path, source), source.ids.offsets
    heads = annotate_spans(trees, torch.arange(len(rows)), offsets[:-1], offsets[1:])[0]
    roots = [word[1] for row in rows for word in row if word[6] == "0"]
    assert [source.vocabulary.words[head] for head in heads] == roots
