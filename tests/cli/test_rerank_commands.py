import json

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
