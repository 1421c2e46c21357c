import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mt_torch.corpus.arguments import as_corpus, as_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.errors import InputError

EN, FR = ["one", "two", "three"], ["un", "deux", "trois"]


@pytest.mark.parametrize(
    "make",
    [
        tuple,
        iter,
        np.array,
        pa.array,
        lambda lines: pa.chunked_array([lines[:1], lines[1:]]),
        lambda lines: pd.Series(lines, index=[2, "columns", 0]),
        lambda lines: datasets.Dataset.from_dict({"text": lines})["text"],
        lambda lines: [f"{line}\r\n" for line in lines],
    ],
)
def test_any_column_is_taken_by_position(make):
    assert as_lines(make(EN)) == EN
    assert as_corpus(make(EN), make(FR)) == ParallelCorpus(EN, [FR])
    assert as_corpus(make(EN), [make(FR), make(EN)]) == ParallelCorpus(EN, [FR, EN])


def test_a_string_names_a_file(tmp_path):
    (tmp_path / "en").write_text("one\ntwo\nthree\n")
    assert as_lines(str(tmp_path / "en")) == EN
    assert as_corpus((FR, [tmp_path / "en"] * 2)).references == [EN, EN]
    with pytest.raises(InputError, match="en has 3 sentences but the target has 2"):
        as_corpus(tmp_path / "en", FR[:2])


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pa.table, datasets.Dataset.from_dict])
def test_tables(make):
    nested = {"translation": [{"fr": fr, "en": en} for en, fr in zip(EN, FR, strict=True)]}
    for table in (make({"fr": FR, "en": EN}), make(nested)):
        assert as_corpus(table, columns=("en", "fr")) == ParallelCorpus(EN, [FR])
        with pytest.raises(InputError, match=r"among \['(fr', 'en|en', 'fr)'\]"):
            as_corpus(table, columns=("en", "de"))
        with pytest.raises(InputError, match="whole table"):
            as_lines(table)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (["a", None], "item 1 is missing"),
        (pd.Series(["a", np.nan]), "item 1 is missing"),
        (pd.Series(["a", None], dtype="string"), "item 1 is missing"),
        ([["a", "b"]], "item 0 is of type list"),
        ({"a", "b"}, "in order"),
        (None, "NoneType"),
    ],
)
def test_what_is_no_text_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        as_lines(text)
