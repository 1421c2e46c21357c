"""Lists as neural toolkits and Python programs give them. The samples are model-written."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import InputError, NBest, Rescorer
from mt_torch.nbest import pool_lists
from mt_torch.nbest.settings import ListFiles

LISTS, TOTALS = [["Il pleut.", "Il pleuvait."], ["Merci.", "Merci bien."]], [-0.25, -1, -0.5, -2]
PIECES = [["▁Il ▁pleut .", "▁Il ▁pleuv ait ."], ["▁Merci .", "▁Merci ▁bien ."]]
ROWS = [
    (n // 2, TOTALS[n], LISTS[n // 2][n % 2], PIECES[n // 2][n % 2]) for n in range(len(TOTALS))
]


def fairseq(kinds="HDP"):
    lines = ["2024-01-01 10:00:00 | INFO | fairseq_cli.generate | loading model(s)"]
    for sentence, total, text, pieces in ROWS[2:] + ROWS[:2]:
        bits = total / math.log(2)
        printed = {"H": f"{bits}\t{pieces}", "D": f"{bits}\t{text}", "P": "-0.1000 -0.2000"}
        lines += [f"S-{sentence}\tsource", *(f"{k}-{sentence}\t{printed[k]}" for k in kinds)]
    return [*lines, "Generate test with beam=2: BLEU4 = 1.00"]


def records(make):
    return [json.dumps(make(n, TOTALS[2 * n : 2 * n + 2])) for n in range(2)]


def tokens(sentence):
    return [line.split() for line in PIECES[sentence]]


JOINED = {"subwords": "sentencepiece"}
FILES = {
    "fairseq": ("fairseq", {}, fairseq()),
    "fairseq, joined here": ("fairseq", JOINED, fairseq()),
    "fairseq, only H": ("fairseq", JOINED, fairseq("H")),
    "translate_file": ("ctranslate2", JOINED | {"size": 2}, [f"{r[1]} ||| {r[3]}" for r in ROWS]),
    "token arrays": (
        "ctranslate2",
        JOINED,
        records(lambda n, totals: {"hypotheses": tokens(n), "scores": totals}),
    ),
    "older results": (
        "ctranslate2",
        JOINED,
        records(
            lambda n, t: [{"tokens": h, "score": s} for h, s in zip(tokens(n), t, strict=True)]
        ),
    ),
    "sockeye 3": (
        "sockeye",
        {},
        records(lambda n, t: {"translations": LISTS[n], "scores": [[-s, 9] for s in t]}),
    ),
    "sockeye 2": (
        "sockeye",
        {},
        records(lambda n, t: {"translations": LISTS[n], "scores": [-s for s in t]}),
    ),
    "opennmt": ("opennmt", {"size": 2}, [f"{r[2]}\t{r[1]}" for r in ROWS]),
    "opennmt, aligned": ("opennmt", {"size": 2}, [f"{r[2]} ||| 0-0 1-1\t{r[1]}" for r in ROWS]),
    "costs": ("moses", {"totals": "costs"}, [f"{r[0]} ||| {r[2]} ||| {-r[1]}" for r in ROWS]),
}


@pytest.fixture
def saved(tmp_path):
    def save(lines):
        (tmp_path / "lists").write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return tmp_path / "lists"

    return save


@pytest.mark.parametrize(("format", "options", "lines"), FILES.values(), ids=FILES)
def test_each_toolkits_output_is_read(saved, format, options, lines):
    nbest = NBest.read(saved(lines), 2, format=format, **options)
    assert nbest.tolist() == LISTS
    assert nbest.scores.tolist() == pytest.approx(TOTALS)


def test_fairseqs_lines_may_be_sorted_and_may_skip_a_sentence(saved, caplog):
    nbest = NBest.read(saved(sorted(fairseq(), reverse=True)), 3, format="fairseq")
    assert nbest.best() == ["Il pleut.", "Merci.", ""]
    assert "no hypotheses for 1 of 3" in caplog.text
    with pytest.raises(InputError, match="line 3: has sentence id 1"):
        NBest.read(saved(fairseq()), 1, format="fairseq")


def test_sockeyes_single_translations_and_empty_inputs(saved):
    lines = [
        '{"translation": "", "score": -Infinity}',
        '{"translation": "a", "score": 2}',
        "0.5\tb",
    ]
    nbest = NBest.read(saved(lines), format="sockeye")
    assert (nbest.tolist(), nbest.scores.tolist()) == ([[""], ["a"], ["b"]], [0, -2, -0.5])


@pytest.mark.parametrize("wrong", [{}, {"format": "lines", "size": 2}])
@pytest.mark.parametrize(
    ("lines", "name"),
    [
        *((FILES[key][2], key.split()[0]) for key in ("fairseq", "sockeye 3", "opennmt")),
        (FILES["translate_file"][2], "ctranslate2"),
        (FILES["token arrays"][2], "jsonl"),
    ],
)
def test_a_wrong_format_names_the_right_one(saved, lines, name, wrong):
    with pytest.raises(InputError, match=f"looks like the list format {name},.*--nbest-format"):
        NBest.read(saved(lines), **wrong)


def test_costs_must_be_named(saved, caplog):
    costs = [-total for total in TOTALS]
    assert NBest.from_lists(LISTS, costs, totals="costs").scores.tolist() == TOTALS
    assert not caplog.text
    NBest.from_lists(LISTS, costs)
    assert "as costs do" in caplog.text
    path = saved(FILES["costs"][2])
    with pytest.raises(InputError, match=r"rise down every list, as costs do.*--totals"):
        NBest.read(path)
    assert NBest.read(path, totals="scores").best() == ["Il pleuvait.", "Merci bien."]


@pytest.mark.parametrize(
    ("lists", "scheme", "message"),
    [
        (["merci beaucoup."], "sentencepiece", "have no ▁"),
        (["▁merci ▁beau coup ."], "bpe", "in sentencepiece pieces"),
        (["merci beau@@ coup ."], "sentencepiece", "in bpe pieces"),
        (["▁merci ▁beau coup ."], None, "in sentencepiece pieces"),
    ],
)
def test_a_mismatch_of_subwords_is_an_error(saved, lists, scheme, message):
    with pytest.raises(InputError, match=message):
        NBest.read(saved(lists), format="lines", size=1, subwords=scheme)


def test_options_are_given_once_or_for_each_list():
    files = ListFiles(("a", "b", "c"), ("lines", "moses", "opennmt"), (4, 8), ("bpe",))
    described = [(f.name, f.size, f.subwords) for _, f in files.described(["d"])]
    sizes = [("lines", 4), ("moses", None), ("opennmt", 8), ("lines", 1)]
    assert described == [(*each, "bpe") for each in sizes]
    with pytest.raises(InputError, match="--subwords is given 2 times for 3"):
        files.updated(subwords=("bpe", "none")).described()


TEXTS = st.lists(st.sampled_from(["a", "É", " ", "\t", "\n", "\r", "|||", "«\u00a0"])).map("".join)


@given(st.lists(st.lists(TEXTS, max_size=3), max_size=3))
def test_any_string_comes_back_exactly(tmp_path_factory, lists):
    nbest = NBest.from_lists(lists)
    nbest = nbest.with_feature("Place", range(len(nbest.scores)))
    reversed_lists = [row[::-1] for row in lists]
    assert nbest.ranked_by(nbest["Place"]).tolist() == reversed_lists
    assert NBest.concatenate([nbest[1:], nbest[:1]]).tolist() == lists[1:] + lists[:1]
    assert NBest.from_arrow(nbest.to_arrow()).tolist() == lists
    path = tmp_path_factory.getbasetemp() / "exact.jsonl"
    nbest.write(path)
    assert NBest.read(path, format="jsonl").tolist() == lists


def test_moses_format_keeps_the_spaces_within_a_hypothesis(tmp_path):
    lists = [["a  b\t||| c", "d e"]]
    NBest.from_lists(lists).write(tmp_path / "lists")
    assert NBest.read(tmp_path / "lists").tolist() == lists


def test_parquet_goes_both_ways(tmp_path):
    nbest = NBest.from_lists([[], *LISTS], TOTALS, {"A": [0.1, 2, 3, 4], "B": np.eye(4)[:, :2]})
    nbest.write(tmp_path / "lists.parquet")
    again = NBest.read(tmp_path / "lists.parquet")
    assert (again.tolist(), again.layout) == ([[], *LISTS], {"A": 1, "B": 2})
    assert again.features.equal(nbest.features) and again.scores.equal(nbest.scores)
    assert NBest.from_arrow(nbest.to_arrow().to_pandas()).features.equal(nbest.features)
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        NBest.read(__file__, format="parquet")


def test_a_data_set_is_scored_in_map():
    datasets = pytest.importorskip("datasets")
    data = datasets.Dataset.from_dict({"source": ["It rains.", "Thanks."], "hypotheses": LISTS})
    assert NBest.from_lists(data["hypotheses"]).tolist() == LISTS

    def score(batch):
        return Rescorer().score(batch["source"], NBest.from_arrow(batch), ["Length"]).to_arrow()

    scored = data.map(score, batched=True, batch_size=1)
    assert NBest.from_arrow(scored)["Length"].flatten().tolist() == [3, 3, 2, 3]


@pytest.mark.parametrize(
    "scores",
    [TOTALS, [TOTALS[:2], TOTALS[2:]], np.array(TOTALS).reshape(2, 2), torch.tensor(TOTALS)],
)
def test_lists_come_from_generators_arrays_and_tensors(scores):
    for lists in (iter(row) for row in LISTS), np.array(LISTS):
        nbest = NBest.from_lists(lists, scores=scores)
        assert (nbest.tolist(), nbest.scores.tolist()) == (LISTS, TOTALS)
    assert (nbest[0], nbest[-1], nbest[np.int64(1)], list(nbest)) == (*LISTS, LISTS[1], LISTS)
    with pytest.raises(IndexError):
        nbest[2]


def test_results_of_ctranslate2_and_of_generate():
    results = [SimpleNamespace(hypotheses=tokens(n), scores=TOTALS[2 * n :][:2]) for n in (0, 1)]
    words = ["prompt", *LISTS[0], *LISTS[1]]
    tokenizer = SimpleNamespace(batch_decode=lambda rows, **_: [words[row] for (row,) in rows])
    sequences = torch.tensor([[0, 1], [0, 2], [0, 3], [0, 4]])
    output = SimpleNamespace(sequences=sequences, sequences_scores=torch.tensor(TOTALS))
    for nbest in NBest.from_lists(results, **JOINED), NBest.from_generate(output, tokenizer, 2, 1):
        assert (nbest.tolist(), nbest.scores.tolist()) == (LISTS, TOTALS)
    with pytest.raises(InputError, match="4 sequences do not make lists of 3"):
        NBest.from_generate(sequences, tokenizer, 3)


def test_values_line_up_with_the_given_order_and_totals_choose():
    nbest = NBest.from_lists([["a", "b", "c"]], scores=[[-3, -1, -2]]).with_feature("F", [1, 2, 3])
    assert (nbest.best(), nbest.top(2)[0]) == (["b"], ["b", "c"])
    assert nbest.ranked()["F"].flatten().tolist() == [2, 3, 1]


def test_feature_values_are_taken_or_refused_at_once(tmp_path):
    nbest = NBest.from_lists(LISTS)
    for values in TOTALS, np.array(TOTALS), torch.tensor(TOTALS, requires_grad=True):
        nbest.with_feature("COMET-22", values).write(tmp_path / "lists")
        assert NBest.read(tmp_path / "lists")["COMET-22"].flatten().tolist() == TOTALS
    with pytest.raises(InputError, match="name without spaces"):
        nbest.with_feature("COMET 22", TOTALS)
    with pytest.raises(InputError, match="must be numbers"):
        nbest.with_feature("F", ["1", "2", "3", "4"])
    for use in nbest.ranked_by, lambda values: nbest.with_feature("F", values):
        with pytest.raises(InputError, match="not finite, in sentence id 1"):
            use(torch.tensor([0, 1, math.nan, 2]))


def test_pooled_lists_say_which_system_gave_what(device):
    first = NBest.from_lists([["A  b", "c"], []], [-1, -3], {"Shared": [1, 2], "Own": [4, 6]})
    second = NBest.from_lists([["c", "d"], ["e"]], [-5, -6, -1], {"Shared": [2, 3, 7]})
    pooled = pool_lists([first.to(device), second.to(device)])
    assert pooled.tolist() == [["c", "A  b", "d"], ["e"]]
    assert pooled["SystemLists"].tolist() == [[1, 1], [1, 0], [0, 1], [0, 1]]
    assert pooled["SystemFirst"].tolist() == [[0, 1], [1, 0], [0, 0], [0, 1]]
    assert pooled["SystemTotal"].tolist() == [[-2, 0], [0, -1], [-2, -1], [0, 0]]
    assert pooled["Shared"].flatten().tolist() == [2, 1, 3, 7]
    assert pooled["Own"].flatten().tolist() == [6, 4, 5, 0]
