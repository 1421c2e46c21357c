import gzip
import shutil
from importlib.util import find_spec

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import InputError
from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.corpus.phrasebook import read_phrasebook, read_phrasebook_into_english
from mt_torch.experiment.data import gather, split_disjointly
from mt_torch.preprocess.tokenizer import line_tokenizer
from tests.experiment.recipes import load, run_toy, steps

ARABIC = read_phrasebook_into_english("ar")
PARTS = {"train": slice(0, 250), "dev": slice(250, 290), "test": slice(290, 330)}

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture
def folder(tmp_path):
    for name, part in PARTS.items():
        write_lines(tmp_path / f"data/btec-ar-en/{name}.ar", ARABIC.source[part])
        write_lines(tmp_path / f"data/btec-ar-en/{name}.en", ARABIC.target[part])
    return tmp_path / "data/btec-ar-en"


@pytest.mark.parametrize("language", ["tr", "ar", "zh"])
def test_the_toy_data_translates_the_phrasebook(language):
    corpus = read_phrasebook_into_english(language)
    assert len(corpus) >= 300 and all(corpus.source)
    assert set(corpus.target) <= set(read_phrasebook().source)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(41, 80)), max_size=30), st.randoms())
def test_splits_share_no_sentence_and_ignore_the_order(numbers, random):
    def split(pairs):
        corpus = ParallelCorpus([f"S {s}." for s, _ in pairs], [[f"t {t}" for _, t in pairs]])
        return split_disjointly(corpus, {"dev": 3, "test": 2})

    pairs = numbers + [(n, n + 100) for n in range(100, 106)]
    splits = split(pairs)
    assert (len(splits["dev"]), len(splits["test"])) == (3, 2)
    sentences = [{*part.source, *part.target} for part in splits.values()]
    assert sum(map(len, sentences)) == len(set.union(*sentences))
    random.shuffle(pairs)
    assert split(pairs) == splits


def test_case_and_punctuation_do_not_make_a_new_sentence():
    corpus = ParallelCorpus(["Hello.", "hello!"], [["a", "b"]])
    with pytest.raises(InputError, match="2 pairs are too few"):
        split_disjointly(corpus, {"dev": 1})


def test_the_hub_defaults_on_local_parquet_files(tmp_path):
    english, arabic = ARABIC.target, ARABIC.source
    pq.write_table(pa.table({"english": english, "non_english": arabic}), tmp_path / "a.parquet")
    rows = [{"ar": f"خبر {n}", "en": f"news {n}"} for n in range(20)]
    rows += [{"ar": ar, "en": en} for ar, en in zip(arabic, english, strict=True)]
    pq.write_table(pa.table({"translation": rows}), tmp_path / "b.parquet")
    arguments = [f"stand_in.path={tmp_path}/a.parquet", f"news.path={tmp_path}/b.parquet"]
    arguments += ["--out", tmp_path / "run", "held_out=30", "stand_in.pairs=200"]
    data = load("arabic", *arguments)
    sizes = {name: len(corpus) for name, corpus in data.splits.items()}
    assert sizes == {"train": 200, "dev": 30, "test": 30, "news": 350 - 60}
    assert set(zip(data.dev.source, data.dev.target, strict=True)) < set(
        zip(arabic, english, strict=True)
    )
    assert load("arabic", *arguments, "--seed", 1).splits == data.splits
    assert len(steps(tmp_path / "run")) == 2
    loaders = data.train_dataloader() | data.val_dataloader() | data.test_dataloader()
    assert gather(loaders) == data.splits and list(data.train_dataloader()) == ["train", "news"]


def test_a_data_set_streams_past_and_gives_the_splits_of_the_whole(tmp_path, monkeypatch):
    class Line(str):
        """Counts how many are alive."""

        alive = most = 0

        def __init__(self, text):
            Line.alive += 1
            Line.most = max(Line.most, Line.alive)

        def __del__(self):
            Line.alive -= 1

    def batch(numbers, kind=Line):
        return ParallelCorpus(
            [kind(f"جملة {n}") for n in numbers], [[f"line {n}" for n in numbers]]
        )

    batches = (batch(range(start, start + 100)) for start in range(0, 20_000, 100))
    monkeypatch.setattr("mt_torch.experiment.data.stream_dataset_corpus", lambda *_: batches)
    options = "stand_in.pairs=500", "held_out=20", "second_table=none"
    splits = load("arabic", "--out", tmp_path, *options).splits
    assert Line.most < 1500
    assert splits == split_disjointly(batch(range(20_000), str), {"dev": 20, "test": 20}, 500)


def test_chinese_from_the_hub_is_in_one_script(tmp_path):
    pytest.importorskip("opencc")
    chinese = [f"{'我們說這個' if n % 2 else '我们说这个'} {n}" for n in range(50)]
    table = pa.table({"english": [f"We say {n}" for n in range(50)], "non_english": chinese})
    pq.write_table(table, tmp_path / "a.parquet")
    options = f"stand_in.path={tmp_path}/a.parquet", "held_out=5", "training.tokenized=true"
    splits = load("chinese", "--out", tmp_path / "run", *options).splits
    assert {line[:5] for corpus in splits.values() for line in corpus.source} == {"我们说这个"}


def test_a_data_set_that_cannot_be_loaded(tmp_path):
    (tmp_path / "a.parquet").write_text("not one")
    with pytest.raises(InputError, match="--data DIR reads a corpus of your own"):
        load("arabic", f"stand_in.path={tmp_path}/a.parquet", "--out", tmp_path / "run")


def test_several_references_compressed_files_and_a_further_test_set(folder):
    english = ARABIC.target[PARTS["dev"]]
    (folder / "dev.en").rename(folder / "dev.en.2")
    write_lines(folder / "dev.en.10.xz", ["Other.", *english[1:]])
    (folder / "official.ar.gz").write_bytes(gzip.compress((folder / "test.ar").read_bytes()))
    shutil.copy(folder / "test.en", folder / "official.en")
    data = load("arabic", "--data", folder.parent)
    assert data.dev.references == [english, ["Other.", *english[1:]]]
    assert data.test_sets["official"] == data.test
    assert data.joined_by(["dev"]).train.target[250:253] == [english[0], "Other.", english[1]]
    assert "news" not in data.splits


def test_a_blank_line_is_no_reference(folder):
    english = ARABIC.target[PARTS["test"]]
    write_lines(folder / "test.en", ["", *english[1:]])
    write_lines(folder / "test.en.1", [*english[:2], " ", *[""] * 37])
    assert load("arabic", "--data", folder).joined_by(["test"]).train.target[250:] == english


def test_sets_that_would_mislead_are_warned_of(folder):
    def doubts(**parts):
        for name, part in parts.items():
            write_lines(folder / f"{name}.ar", ARABIC.source[part] * 2)
            write_lines(folder / f"{name}.en", ARABIC.target[part] * 2)
        return " ".join(load("arabic", "--data", folder).doubts())

    assert not doubts()
    assert "60 of the test set's 80 sentences are also in the dev" in doubts(test=slice(260, 300))
    assert "official set's 10 sentences are also in the training" in doubts(official=slice(5))
    assert "(distinct sentences: 19)" in doubts(dev=slice(250, 269))


def test_a_drawn_official_set_leaves_most_of_a_small_corpus(folder):
    for path in folder.glob("*.ar"):
        path.rename(path.with_suffix(".zh"))
    data = load("chinese", "--data", folder, "training.tokenized=true")
    assert len(data.splits["official"]) == 38 and len(data.train) > 200


def test_a_copy_of_btec_with_a_treebank(folder, tmp_path):
    for path in list(folder.iterdir()):
        lines = list(enumerate(path.read_text("utf-8").splitlines()))
        again = [f"ID_{n}\\2\\Well, {line}" for n, line in lines if path.suffix == ".en"]
        write_lines(path, [f"ID_{n}\\1\\{line}" for n, line in lines] + again)
    with pytest.raises(InputError, match="add format=btec"):
        load("arabic", "--data", folder)
    sentence = [
        "# text = وغرفته",
        "# text_en = And his room",
        "1\tو\tو\tCCONJ\t_\t_\t2\tcc\t_\tSpaceAfter=No",
        "2\tغرفت\tغرفة\tNOUN\t_\t_\t0\troot\t_\tSpaceAfter=No",
        "3\tه\tهو\tPRON\t_\t_\t2\tnmod\t_\t_",
        "",
    ]
    write_lines(treebank := folder.parent / "treebanks/ar_mine.conllu", sentence * 5)
    options = "--data", folder.parent, "format=btec", f"training.morphology.treebank={treebank}"
    assert "Table 4/btec+news/test BLEU" in run_toy("arabic", tmp_path / "run", *options)
    report = (tmp_path / "run/report.md").read_text("utf-8")
    assert "train 500, dev 40, test 40, news 5. References: dev 2, test 2" in report
    assert "BLEU: nrefs:2" in report


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "test.en").unlink(), "has no test.en"),
        (lambda folder: (folder / "official.en").write_text("a"), "has no official.ar"),
        (
            lambda folder: [
                write_lines(folder / f"official.{s}", ["a " * 300]) for s in ("ar", "en")
            ],
            "official set has a line of over 250 words",
        ),
        (lambda folder: (folder / "dev.en").write_text("a"), "has 40 sentences but"),
        (lambda folder: (folder / "dev.en").write_text("\n" * 40), "the dev set is empty"),
        (lambda folder: (folder / "dev.ar").write_text("\n" * 40), "has no source text"),
        (lambda folder: (folder / "dev.ar.gz").touch(), "has both dev.ar and dev.ar.gz"),
        (lambda folder: write_lines(folder / "dev.en", ["a " * 300] * 40), "over 250 words"),
        (lambda folder: shutil.rmtree(folder), "is not a folder"),
    ],
)
def test_bad_data_stops_a_run_before_any_step(damage, message, folder, tmp_path):
    damage(folder)
    with pytest.raises(InputError, match=message):
        run_toy("arabic", tmp_path / "run", "--data", folder)
    assert not steps(tmp_path / "run")


@pytest.mark.parametrize(
    ("language", "missing", "option", "message"),
    [
        ("turkish", "zemberek", "seed=0", "training.morphology.analysed=true"),
        ("turkish", "", "training.morphology.analysed=true", "has no tags"),
        ("chinese", "rjieba", "seed=0", "rjieba"),
        ("chinese", "spacy", "training.parser=zh_core_web_sm", "spacy"),
        ("chinese", "", "features=[IBM2]", "unknown feature 'IBM2'"),
        ("chinese", "", "rescoring.classes=5000", "2000 classes"),
        ("arabic", "matplotlib", "seed=0", "matplotlib"),
        ("arabic", "", f"training.morphology.treebank={__file__}", "CoNLL-U"),
    ],
)
def test_what_is_missing_stops_a_run_before_any_step(
    language, missing, option, message, monkeypatch, tmp_path
):
    line_tokenizer.cache_clear()
    monkeypatch.setattr(
        "mt_torch.errors.find_spec", lambda name: None if name == missing else find_spec(name)
    )
    with pytest.raises(InputError, match=message):
        run_toy(language, tmp_path, option)
    assert not list(tmp_path.glob("steps/[!.]*"))
