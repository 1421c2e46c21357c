import json
from pathlib import Path

import pytest
import sacrebleu

from mt_torch import InputError, NBest
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.nbest.formats import write_lists

GOOD, BAD = "the night train leaves at nine", "the train of night go at nine"
LISTS = {
    "moses": "{id} ||| {text} ||| LM0= {value} Constant= 1 ||| -{rank}.5 ||| 0-0",
    "old moses": "{id}||| {text} ||| d: 0 0 lm: {value} ||| -{rank}.5",
    "marian": "{id} ||| {text} ||| F0= {value} ||| -{rank}.5",
    "no totals": "{id} ||| {text} ||| LM0= {value}",
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_test_lists(template, ids):
    rows = [(BAD, -9), (GOOD, -2)]
    write_lines(
        "lists",
        [
            template.format(id=number, text=text, value=value, rank=rank)
            for number in ids
            for rank, (text, value) in enumerate(rows)
        ],
    )


@pytest.mark.parametrize("template", LISTS.values(), ids=LISTS)
@pytest.mark.usefixtures("device")
def test_any_decoders_lists_are_tuned_and_reranked(cli, template, caplog):
    write_test_lists(template, [0, 2])
    write_lines("reference", [GOOD] * 3)
    cli("rescore", "tune", "--nbest", "lists", "--reference", "reference", "--output", "weights")
    rerank = "rescore", "rerank", "--weights", "weights", "--nbest"
    assert cli(*rerank, "lists") == f"{GOOD}\n\n{GOOD}\n"
    assert "no hypotheses for 1 of 3 sentences" in caplog.text
    reordered = [line.split(" ||| ")[:2] for line in cli(*rerank, "lists", "--lists").splitlines()]
    assert reordered == [[number, text + " "] for number in "02" for text in (GOOD, BAD)]


def test_json_lines_in_subwords_come_from_a_pipe(cli):
    record = {"hypotheses": ["a@@ b", "c@@ d"], "features": {"F": [0, 1]}}
    write_lines("weights", ['{"F": 1}'])
    options = "--nbest", "-", "--nbest-format", "jsonl", "--subwords", "bpe", "--weights", "weights"
    assert cli("rescore", "rerank", *options, stdin=json.dumps(record)) == "cd\n"


def test_weights_for_other_features_are_refused(cli):
    write_test_lists(LISTS["marian"], [0])
    write_lines("weights", ['{"LM0": [1]}'])
    with pytest.raises(InputError, match=r"weights: does not fit.*LM0, but the features are F0"):
        cli("rescore", "rerank", "--nbest", "lists", "--weights", "weights")


def test_the_source_counts_lists_that_are_missing_at_the_end(cli):
    write_test_lists(LISTS["marian"], [0])
    write_lines("source", ["one", "two"])
    assert cli("rescore", "mbr", "--nbest", "lists", "--source", "source") == f"{BAD}\n\n"


@pytest.mark.usefixtures("device")
def test_mbr_takes_plain_samples(cli):
    options = "--nbest", "-", "--nbest-format", "lines", "--list-size", 3
    assert cli("rescore", "mbr", *options, stdin="no\nyes\nyes\n") == "yes\n"


@pytest.mark.usefixtures("device")
def test_the_oracle_prints_both_scores_and_writes_its_choice(cli):
    write_test_lists(LISTS["moses"], [0])
    write_lines("reference", [GOOD])
    report = cli(
        "rescore", "oracle", "--nbest", "lists", "--reference", "reference", "--output", "o"
    )
    first = sacrebleu.corpus_bleu([BAD], [[GOOD]]).score
    assert report == f"Oracle BLEU 100.00; first hypotheses {first:.2f}\n"
    assert read_lines("o") == [GOOD]


def test_small_blocks_keep_their_ids():
    write_test_lists(LISTS["marian"], range(4))
    write_lists(NBest.stream("lists", block_bytes=1), "again")
    assert [line[0] for line in read_lines("again")] == list("00112233")


def test_moses_old_style_lists(cli, real_data):
    folder = real_data / "data/moses-regression/tests/mert.extractor-txt/data"
    lists, references = ("--nbest", folder / "nbest.1.gz"), read_lines(folder / "reference")
    cli("rescore", "tune", *lists, "--reference", folder / "reference", "--output", "weights")
    lines = cli("rescore", "rerank", *lists, "--weights", "weights").splitlines()
    firsts = NBest.read(folder / "nbest.1.gz").best()
    before, after = (
        sacrebleu.corpus_bleu(x, [references], tokenize="none") for x in (firsts, lines)
    )
    assert after.score > before.score + 0.5


def write_records(path, lists, **columns):
    rows = ({"hypotheses": row} | columns for row in lists)
    write_lines(path, map(json.dumps, rows))
    return "--nbest", path, "--nbest-format", "jsonl"


def test_lists_go_by_their_totals_in_any_order(cli, caplog):
    caplog.set_level("INFO", "mt_torch")
    lists = write_records("lists", [["a b c d e", "x y z w v"]], scores=[-9, -1])
    write_lines("reference", ["x y z w v"])
    cli("rescore", "tune", *lists, "--reference", "reference", "--output", "weights")
    assert "Dev BLEU went from 100.00 to 100.00" in caplog.text
    assert cli("rescore", "convert", *lists, "--best") == "x y z w v\n"


def test_costs_are_named_and_then_turned(cli):
    lists = write_records("lists", [[GOOD, BAD]], scores=[1, 9])
    with pytest.raises(InputError, match="as costs do"):
        cli("rescore", "mbr", *lists)
    assert cli("rescore", "mbr", *lists, "--totals", "costs") == f"{GOOD}\n"


@pytest.mark.parametrize("options", [[], ["--tokenize"]])
def test_bleu_is_sacrebleus_on_raw_text(cli, options):
    line, reference = "Well, it's 3.5 km (or so) away.", "Well, it's 3.5 km (or more) away!"
    lists = write_records("lists", [[line]])
    write_lines("reference", [reference])
    report = cli("rescore", "oracle", *lists, "--reference", "reference", *options)
    assert f"BLEU {sacrebleu.corpus_bleu([line], [[reference]]).score:.2f};" in report


@pytest.mark.parametrize("is_raw", [True, False])
def test_a_system_finishes_tokens_and_leaves_ordinary_text(cli, is_raw):
    system = Path(__file__).parents[1] / "stored/1/stack"
    reference = "Merci, c'est  très BIEN." if is_raw else "Merci, c'est très bien."
    lists = write_records("lists", [[reference if is_raw else "merci , c' est très bien ."]])
    write_lines("reference", [reference])
    report = cli("rescore", "oracle", *lists, "--reference", "reference", "--system", system)
    assert report.startswith("Oracle BLEU 100.00")
    assert cli("rescore", "mbr", *lists, "--system", system) == f"{reference}\n"


def test_lists_of_different_formats_are_pooled_and_reranked(cli):
    wanted = "Le  train « de nuit » part à 9 h."
    write_lines("a", [f"{-n} ||| ▁Un ▁train ▁{word} ." for n, word in enumerate("ab")] * 3)
    write_records("b", [["Le train part.", wanted]] * 3, scores=[-1, -2], features={"QE": [0, 1]})
    write_lines("reference", [wanted] * 3)
    lists = "--nbest a --nbest-format ctranslate2 --list-size 2 --subwords sentencepiece"
    lists += " --nbest b --nbest-format jsonl --subwords none"
    cli("rescore", "tune", *lists.split(), "--reference", "reference", "--output", "weights")
    assert cli("rescore", "rerank", *lists.split(), "--weights", "weights") == f"{wanted}\n" * 3
    cli("rescore", "convert", *lists.split(), "--output", "pooled.parquet")
    assert {*NBest.read("pooled.parquet")[2]} == {
        "Un train a.",
        "Un train b.",
        "Le train part.",
        wanted,
    }
    with pytest.raises(InputError, match="b: the hypotheses have no ▁"):
        cli("rescore", "mbr", *lists.split()[:-2])


def test_mbr_takes_a_users_utility_and_other_references(cli, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    rows = "zip(hypotheses, references, sources)"
    body = f"    return [h == f'{{r}} {{s}}' for h, r, s in {rows}]"
    write_lines("own_utility.py", ["def joins(hypotheses, references, sources):", body])
    lists = write_records("lists", [["a", "b", "c d"]])
    write_records("others", [["c"]])
    write_lines("source", ["d"])
    options = "--metric", "own_utility:joins", "--pseudo-references", "others", "--source", "source"
    assert cli("rescore", "mbr", *lists, *options) == "c d\n"
    with pytest.raises(InputError, match="cannot import the utility"):
        cli("rescore", "mbr", *lists, "--metric", "own_utility:missing")
