import json

import pyarrow.parquet
import pytest
import torch

from mt_torch import InputError, NBest, Rescorer
from mt_torch.corpus.lines import read_blocks, read_lines, write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.kernels.devices import BatchSize
from mt_torch.rescore import streaming
from mt_torch.rescore.settings import RescorerSettings
from tests.rescore import toy

LANGUAGES = ["--source-lang", "en", "--target-lang", "fr"]


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy.rescorer().save("models")
    write_lines("source", ["the dog", "the cat", "the tree"])
    return "models"


def test_train_then_score_in_blocks(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(streaming, "_BLOCK_BYTES", BatchSize(100, 100))
    sources, lists = toy.lists()
    write_lines("train.en.gz", toy.corpus().source)
    write_lines("train.fr", toy.corpus().target)
    write_lines("source", sources)
    NBest.from_lists(lists).write("lists.gz")
    train = ["rescore", "train", "--source", "train.en.gz", "--target", "train.fr", *LANGUAGES]
    cli(*train, "--classes", 3, "--classes", 6, "--output", "models")
    with pytest.raises(InputError, match="already exists"):
        cli(*train, "--output", "models")
    cli(
        "rescore", "score", "models", "--source", "source", "--nbest", "lists.gz", "--output", "out"
    )
    found, expected = NBest.read("out"), toy.rescorer().score(sources, lists)
    assert (found.tolist(), found.layout) == (lists, expected.layout)
    torch.testing.assert_close(found.features, expected.features, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("labels", ["d: 0 lm: -1 tm: 1 2 w: -2", "LM0= -1 TM0= 1 2", "F0= -1"])
def test_the_rest_of_each_line_is_kept_and_a_skipped_id_shifts_nothing(cli, models, caplog, labels):
    template = f"0 ||| Le  chien ||| {labels}%s ||| -1.50 ||| 0-0\n"
    template += f"2 ||| le ||| {labels}%s ||| -2 ||| 1-0\n"
    score = ["rescore", "score", models, "--source", "source", "--nbest", "-"]
    output = cli(*score, "--features", "Length", stdin=template % ("", ""))
    assert output == template % (" Length= 2", " Length= 1")
    assert "no hypotheses for 1 of 3 sentences" in caplog.text


@pytest.mark.usefixtures("device")
def test_plain_lines_and_json(cli, models):
    score = [
        "rescore",
        "score",
        models,
        "--source",
        "source",
        "--nbest",
        "-",
        "--features",
        "Length",
    ]
    options = ["--nbest-format", "lines", "--list-size", 1, "--subwords", "bpe"]
    output = cli(*score, *options, stdin="le chi@@ en\n\nle\n")
    assert output.splitlines()[0] == "0 ||| le chi@@ en  ||| Length= 2 ||| 0"
    output = cli(*score, "--nbest-format", "jsonl", stdin='["Le chien."]\n[]\n["le", ""]\n')
    assert [json.loads(line)["features"]["Length"] for line in output.splitlines()] == [
        [3],
        [],
        [1, 0],
    ]


def test_a_failure_leaves_no_output(cli, models, tmp_path):
    score = ["rescore", "score", models, "--nbest", "-", "--output", "out"]
    with pytest.raises(InputError, match="sentence id 3, but there are 3 sentences"):
        cli(*score, "--source", "source", stdin="0 ||| a\n3 ||| b\n")
    with pytest.raises(InputError, match="only one file can come from standard input"):
        cli(*score, "--source", "-")
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("device")
def test_ready_language_models_need_no_corpus(cli, models, caplog):
    own = toy.rescorer().language_model
    own.save("own.arpa")
    cli("lm", "train", "-", "--order", 2, "--output", "other.lm", stdin="Le Chien\n")
    cli("rescore", "train", "--lm", "own.arpa", "--lm", "other.lm", *LANGUAGES, "--output", "lms")
    rescorer = Rescorer.load("lms")
    found = rescorer.score(["the dog"], [["Le chien."]])["WordLM"]
    assert found.shape == (1, 2)
    assert found[0, 0].item() == pytest.approx(own.score(["le chien ."]).item() * 2.302585, 1e-4)
    assert "100.0% of the hypothesis tokens in LM 2" in caplog.text
    with pytest.raises(InputError, match="no model for 'IBM1'"):
        rescorer.score(["the dog"], [["le chien"]], ["IBM1"])


def test_moses_lists(real_data, tmp_path):
    ted = real_data / "reference/ted-moses"
    source, target = (read_lines(ted / f"train.{side}.xz")[:1000] for side in ("en", "fr"))
    settings = RescorerSettings("en", "fr", tokenized=True, classes=[20])
    rescorer = Rescorer.fit(ParallelCorpus(source, [target]), settings)
    lines = next(read_blocks(ted / "dev2010.nbest.gz")).lines()[:2000]
    write_lines(tmp_path / "lists", lines)
    streaming.score_file(rescorer, ted / "dev2010.en", tmp_path / "lists", tmp_path / "out")
    for before, after in zip(lines, read_lines(tmp_path / "out"), strict=True):
        start, added = after.split(" IBM1= ")
        assert start + added[added.index(" |||") :] == before

    # Each model prefers a sentence's own translation to the same words in reverse, or to another's.
    sources, references = (read_lines(ted / f"dev2010.{side}")[:200] for side in ("en", "fr"))
    lists = [[line, " ".join(line.split()[::-1])] for line in references]
    right = rescorer.score(sources, lists)
    wrong = rescorer.score(sources, lists[1:] + lists[:1])
    for name in "IBM3", "InverseIBM3", "ReorderingRules", "WordLM", "ClassLM", "BilingualLM":
        own, backwards = right[name].sum(1).view(-1, 2).T
        assert (own > backwards).float().mean() > 0.9, name
    for name in "IBM1", "InverseIBM1", "Hypergeometric", "MutualInformation":
        assert (right[name].mean(0) > wrong[name].mean(0)).all(), name


def test_a_feature_that_the_lists_have_is_not_computed_again(cli, models):
    lines = "".join(f"{n} ||| le chien ||| Length= 7 ||| -1\n" for n in range(3))
    scored = cli("rescore", "score", models, "--source", "source", "--nbest", "-", stdin=lines)
    assert scored.count(" Length= ") == scored.count("Length= 7 IBM1=") == 3
    again = cli("rescore", "score", models, "--source", "source", "--nbest", "-", stdin=scored)
    assert again == scored


def test_parquet_keeps_its_other_columns_and_needs_no_models(cli, models):
    table = pyarrow.table({"id": [7, 8, 9], "hypotheses": [["Le  chien."], [], ["a", "b c"]]})
    pyarrow.parquet.write_table(table, "in.parquet")
    cli("rescore", "score", "--source", "source", "--nbest", "in.parquet", "--output", "o.parquet")
    assert (
        pyarrow.parquet.read_table("o.parquet").select(["id", "hypotheses"]).to_pylist()
        == table.to_pylist()
    )
    assert NBest.read("o.parquet")["Length"].flatten().tolist() == [3, 1, 2]
