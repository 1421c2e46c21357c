import numpy as np
import pandas as pd
import pytest
from datasets import Dataset

from mt_torch import Feature, InputError, ReorderingModel, Translator
from mt_torch.corpus.parallel import ParallelCorpus
from tests.system.test_training import CORPUS, DEV, write_corpus

LANGUAGES = {"source_lang": "en", "target_lang": "fr"}
QUICK = LANGUAGES | {"lm_order": 3, "tuning": {"iterations": 1, "restarts": 2}, "device": "cpu"}
FEW = CORPUS.select(range(60))  # Too few to hold any out, so nothing is tuned.


def files_of(translator, folder):
    translator.save(folder)
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_fit_gives_what_the_command_saves(cli, tmp_path):
    train, dev = write_corpus(tmp_path, "train", FEW), write_corpus(tmp_path, "dev", DEV)
    command = ["train", "--source", train[0], "--target", train[1], "--output", tmp_path / "saved"]
    command += ["--dev-source", dev[0], "--dev-target", dev[1], "--background-text", train[1]]
    cli(*command, "--source-lang", "en", "--target-lang", "fr", "--max-phrase-length", 3)
    options = {"dev": tuple(dev), "background_text": train[1], "max_phrase_length": 3}
    fitted = Translator.fit(*train, **LANGUAGES, **options)
    saved = {file.name: file.read_bytes() for file in (tmp_path / "saved").iterdir()}
    assert files_of(fitted, tmp_path / "fitted") == saved


def test_every_form_of_a_corpus_gives_the_same_system(tmp_path):
    columns = {"en": FEW.source, "fr": FEW.target}
    frame = pd.DataFrame(columns, index=np.random.default_rng(0).permutation(len(FEW)))
    rows = [{"fr": fr, "en": en} for en, fr in zip(FEW.source, FEW.target, strict=True)]
    forms = [(frame["en"], frame["fr"].reset_index(drop=True)), (frame,)]
    forms += [(Dataset.from_dict({"translation": rows}),), (iter(FEW.source), np.array(FEW.target))]
    expected = files_of(Translator.fit(FEW.source, FEW.target, **QUICK), tmp_path / "lists")
    for number, form in enumerate(forms):
        assert files_of(Translator.fit(*form, **QUICK), tmp_path / str(number)) == expected
    named = Translator.fit(frame.set_axis(["a", "b"], axis=1), columns=["a", "b"], **QUICK)
    assert files_of(named, tmp_path / "named") == expected


def test_a_subclass_fits_itself_with_a_background_corpus():
    class Mine(Translator):
        pass

    translator = Mine.fit(FEW, background=(["zebra"] * 9, ["zèbre"] * 9), **QUICK)
    assert type(translator) is Mine and translator.translate(["zebra"])[0].lower() == "zèbre"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lm_ordr": 3}, "did you mean lm_order"),
        ({"beam": 3}, "did you mean search.beam"),
        ({"dev": (["a"], ["b", "c"])}, "1 sentences but"),
        ({"decoder": "btg", "variant": "lar"}, "needs source trees"),
        ({"memory": "lots"}, "not a memory budget"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Translator.fit(FEW, **QUICK, **options, work_folder=tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_reordering_model_that_does_not_suit_is_refused_before_alignment(tmp_path):
    def model(name, source, target, **settings):
        links = ["0-0 1-2 2-1"] * len(source)
        ReorderingModel.fit(source, target, links, device="cpu", **settings).save(tmp_path / name)
        return tmp_path / name

    def fit(maxent, **more):
        options = {"tokenized": True, "decoder": "btg", "work_folder": tmp_path / "work"}
        return Translator.fit(corpus, maxent=maxent, **options, **more, **QUICK)

    corpus = ParallelCorpus(["the red car ."] * 30, [["la voiture rouge ."] * 30])
    trees = ["(S (D the) (A red) (N car) (P .))"] * 30
    (tmp_path / "trees").write_text("\n".join(trees))
    lar = model("lar", corpus.source, corpus.target, kind="lar", trees=tmp_path / "trees")
    right = model("right", corpus.source, corpus.target)
    Translator.fit(FEW, **QUICK).model.language_models["LM0"].save(tmp_path / "lm")
    for file, options, message in [
        (model("swapped", corpus.target, corpus.source), {}, "the other direction"),
        (model("german", ["das rote auto ."] * 30, corpus.target), {}, "knows 25% of the source"),
        (tmp_path / "lm", {}, "not a reordering model"),
        (lar, {}, "needs source trees"),
        (right, {"variant": "bracket"}, "is a bound model"),
    ]:
        with pytest.raises(InputError, match=message):
            fit(file, **options)
    assert not list(tmp_path.glob("work/word-alignment*"))
    assert fit(right).search.decoder == "btg"


def test_a_users_feature_is_tuned_and_never_meets_another_ones_weights(tmp_path):
    class Length(Feature):
        def __init__(self, sign):
            super().__init__()
            self.sign = sign

        def score_options(self, phrases):
            return self.sign * (phrases.target_lengths == 2)

    options = QUICK | {"dev": DEV, "work_folder": tmp_path}
    first, second = (Translator.fit(FEW, features=[Length(sign)], **options) for sign in (1, -1))
    assert 0 != first.weights["Length0"][0] != second.weights["Length0"][0]
    assert "Length0" in first.nbest(DEV.source[:1], 2).layout
