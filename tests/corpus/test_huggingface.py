import json
import os

import datasets
import pytest

from mt_torch import InputError
from mt_torch.corpus.huggingface import DatasetPart, load_dataset_corpus, stream_dataset_corpus
from mt_torch.corpus.parallel import ParallelCorpus

ROWS = [{"translation": {"en": "Yes\nsir", "fr": "Oui"}}, {"translation": {"en": "No", "fr": None}}]
EXPECTED = ParallelCorpus(["Yes sir", "No"], [["Oui", ""]])
CARD = """---
configs:
- config_name: de-en
  data_files: other.jsonl
- config_name: fr-en
  data_files: pairs.jsonl
---
"""

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "README.md").write_text(CARD)
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    (tmp_path / "other.jsonl").write_text('{"english": "Yes", "non_english": "Ja", "id": [1]}')
    return tmp_path


def test_the_pair_names_the_configuration_in_either_order(folder):
    assert load_dataset_corpus(folder, "en", "fr") == EXPECTED
    assert load_dataset_corpus(folder, "de", "en") == ParallelCorpus(["Ja"], [["Yes"]])


def test_split_and_data_files_are_passed_on(folder):
    part = DatasetPart("train[:1]", data_files=["pairs.jsonl"])
    assert load_dataset_corpus(folder, "en", "fr", part=part) == EXPECTED.select([0])


def test_parquet_and_saved_folders(tmp_path):
    dataset = datasets.Dataset.from_list(ROWS)
    dataset.to_parquet(tmp_path / "pairs.parquet")
    datasets.DatasetDict(train=dataset).save_to_disk(tmp_path / "saved")
    (arrow,) = tmp_path.glob("saved/train/*.arrow")
    for name in ("pairs.parquet", "saved", "saved/train", arrow):
        assert load_dataset_corpus(tmp_path / name, "en", "fr") == EXPECTED
        half = load_dataset_corpus(tmp_path / name, "en", "fr", part=DatasetPart("train[50%:]"))
        assert half == EXPECTED.select([1])


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("as_folder", [False, True])
def test_the_named_file_is_read_as_it_is_now(tmp_path, ending, as_folder):
    path = tmp_path / f"pairs[1].{ending}"

    def write(path, text):
        table = datasets.Dataset.from_dict({"en": [text], "fr": ["1.50"]})
        getattr(table, f"to_{ending.removesuffix('l')}")(path)
        os.utime(path, (1e9, 1e9))

    if not as_folder:
        write(tmp_path / f"pairs1.{ending}", "Other")
    for text in "007", "008":
        write(path, text)
        corpus = load_dataset_corpus(tmp_path if as_folder else path, "en", "fr")
        assert corpus == ParallelCorpus([text], [["1.50"]])


def test_a_hub_set_is_fetched_only_as_far_as_it_is_read(monkeypatch):
    def endless():
        while True:
            yield ROWS[0]

    def load_dataset(path, config, streaming, **_):
        assert (path, config, streaming) == ("some/corpus", "fr-en", True)
        return datasets.IterableDataset.from_generator(endless)

    monkeypatch.setattr(datasets, "get_dataset_config_names", lambda *_, **__: ["fr-en"])
    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    monkeypatch.setattr("mt_torch.corpus.huggingface._BATCH_ROWS", 3)
    assert next(stream_dataset_corpus("some/corpus", "en", "fr")) == EXPECTED.select([0] * 3)


def test_named_columns_in_which_null_is_a_word(tmp_path, cli):
    (tmp_path / "t.csv").write_text('b,a\nNULL,"x, y"\n')
    cli(
        *("prepare", "--format", "dataset", "--source", tmp_path / "t.csv", "--columns", "a, b"),
        *("--source-lang", "en", "--target-lang", "fr", "--output", tmp_path / "out"),
    )
    assert [path.read_text() for path in sorted(tmp_path.glob("out/*"))] == ["x, y\n", "NULL\n"]


@pytest.mark.parametrize(
    ("name", "columns", "split", "message"),
    [
        ("pairs.jsonl", ["en", "de"], "train", "no column 'de'.* en, fr"),
        ("other.jsonl", ["english", "id"], "train", "does not hold sentences"),
        ("README.md", [], "train", "none of the endings"),
        (".", [], "test", "cannot be loaded.*test"),
    ],
)
def test_errors_name_the_cause(folder, name, columns, split, message):
    with pytest.raises(InputError, match=message):
        load_dataset_corpus(folder / name, "en", "fr", columns, DatasetPart(split))
