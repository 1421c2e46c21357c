import json
import logging
from dataclasses import replace
from itertools import product

import pytest

from mt_torch import InputError, Translator
from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.decode.settings import SearchSettings
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.training import train_system
from mt_torch.system.tuning import SWEPT_WEIGHTS
from mt_torch.tune.settings import TuningSettings
from tests.preprocess.test_arabic import treebank_lines

MEANINGS = ["book", "house", "pen", "room", "tree", "bag"]
ARABIC = ["كتاب", "بيت", "قلم", "غرفة", "شجرة", "حقيبة"]
TURKISH = ["kitap", "ev", "kalem", "oda", "ağaç", "çanta"]
GERMAN = ["buch", "haus", "stift", "zimmer", "baum", "tasche"]
FORMS = {
    "ar": (ARABIC, {"{}": "{}", "و{}": "and {}", "{}هم": "their {}", "و{}هم": "and their {}"}),
    "tr": (
        TURKISH,
        {"{}+Noun": "{}", "{}+Noun+Loc": "in {}", "{}+P1sg": "my {}", "{}+P1sg+Loc": "in my {}"},
    ),
    "de": (
        GERMAN,
        {
            "{}": "{}",
            "haupt+{}": "main {}",
            "{}++chen": "little {}",
            "haupt+{}++chen": "little main {}",
        },
    ),
}
UNSEEN = {
    "ar": ("وغرفتهم", "and their room"),
    "tr": ("oda+P1sg+Loc", "in my room"),
    "de": ("haupt+baum++chen", "little main tree"),
}


def corpus_of(language):
    nouns, forms = FORMS[language]
    pairs = [
        (form.format(noun).replace("ةه", "ته"), english.format(meaning))
        for (noun, meaning), (form, english) in product(
            zip(nouns, MEANINGS, strict=True), forms.items()
        )
    ]
    pairs = [pair for pair in pairs if pair != UNSEEN[language]]
    pairs += [(f"{a} , {c}", f"{b} , {d}") for (a, b), (c, d) in product(pairs, pairs[::5])]
    return ParallelCorpus([source for source, _ in pairs], [[target for _, target in pairs]])


def train(folder, language, device="cpu", search=None, quality="standard", **morphology):
    settings = TrainingSettings(
        language,
        "en",
        lm_order=2,
        quality=quality,
        search=search or SearchSettings(),
        variant="constant",
        tuning=TuningSettings(iterations=1),
        morphology=MorphologySettings(analysed=language != "ar", **morphology),
    )
    corpus = corpus_of(language)
    dev = corpus.select(range(30, 60))
    report = train_system(
        corpus,
        folder / "system",
        settings,
        dev,
        device=device,
        overwrite=True,
        work_folder=folder / "work",
    )
    return Translator.load(folder / "system", device), report


def words(line):
    return sorted(line.split())


@pytest.mark.parametrize("language", UNSEEN)
def test_an_unseen_form_is_translated_through_its_segments(device, tmp_path, language):
    translator, _ = train(tmp_path, language, device)
    source, meaning = UNSEEN[language]
    assert len(translator.source.morphology.schemes) > 1
    assert [*map(words, translator([source, ""]))] == [words(meaning), []]


def test_any_language_can_bring_its_cuts(tmp_path, cli):
    train(tmp_path, "de")
    for scheme, line in (("words", "hauptbaumchen"), ("coarse", "haupt baumchen")):
        options = "--system", tmp_path / "system", "--scheme", scheme
        assert cli("segment", *options, stdin="haupt+baum++chen") == line + "\n"


def test_links_come_with_the_segments_that_they_count(tmp_path, cli):
    train(tmp_path, "de")
    options = "--nbest", 1, "--nbest-file", "-", "--alignment"
    line = cli("translate", tmp_path / "system", *options, stdin=UNSEEN["de"][0])
    *_, links, path = line.split("|||")
    assert "".join(path.split()) == "hauptbaumchen"
    assert {int(link.split("-")[0]) for link in links.split()} == set(range(len(path.split())))


def test_one_analysis_serves_all_schemes(tmp_path):
    assert "source analysis" in train(tmp_path, "tr", schemes=("ms11",))[1].seconds
    stages = train(tmp_path, "tr", schemes=("morph", "ms15"))[1].seconds
    assert "source analysis" not in stages
    assert "word alignment" in stages


def test_approximation_translates_what_would_be_copied(tmp_path):
    unknown = ["الحقيبة"]
    assert train(tmp_path, "ar", schemes=("clitics",))[0](unknown) == ["bag"]
    assert train(tmp_path, "ar", schemes=("clitics",), approximate=False)[0](unknown) == unknown


def test_the_sweep_keeps_its_best_weight(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "mt_torch"):
        translator, report = train(tmp_path, "ar", lattice_weight="sweep")
    scores = dict(r.args[::2] for r in caplog.records if r.msg.startswith("Lattice weight"))
    assert tuple(scores) == SWEPT_WEIGHTS
    assert scores[translator.weights["InputFeature0"][0]] == max(scores.values())
    assert report.dev_bleu > 90


def test_the_btg_decoder_takes_one_scheme(tmp_path):
    search = SearchSettings(decoder="btg")
    # A 7-gram class LM would know that the unseen phrase never occurs in this corpus.
    translator, _ = train(tmp_path, "ar", search=search, quality="fast")
    paths = translator.nbest(["وغرفتهم"], 1, alignment=True).source_paths
    assert paths.lines() == translator.source.encode(["وغرفتهم"])
    assert translator(["وغرفتهم", "الحقيبة"]) == ["and their room", "bag"]
    with pytest.raises(InputError, match="single scheme"):
        train(tmp_path, "ar", search=search, schemes=("words", "clitics"))


def test_the_command_line_with_a_treebank(cli, tmp_path):
    corpus, system = corpus_of("ar"), tmp_path / "system"
    for name, lines in (("ar", corpus.source), ("en", corpus.target), ("ud", treebank_lines())):
        write_lines(tmp_path / name, lines)
    options = [
        "--source-lang",
        "ar",
        "--target-lang",
        "en",
        "--scheme",
        "clitics",
        "--no-approximate",
    ]
    files = "--source", tmp_path / "ar", "--target", tmp_path / "en", "--treebank", tmp_path / "ud"
    cli("train", *options, *files, "--output", system)
    (tmp_path / "ud").unlink()
    assert cli("segment", "--system", system, stdin="وغرفتهم") == "و+ غرفة +هم\n"
    assert words(cli("translate", system, stdin="وغرفتهم")) == words("and their room")

    saved = json.loads((system / "source.json").read_text())
    saved["morphology"]["schemes"] = ["ms11"]
    (system / "source.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match=r"source\.json: is damaged"):
        Translator.load(system)


def test_turkish_may_reorder_further_unless_told_otherwise():
    assert TrainingSettings("tr", "en").search.distortion_limit == 15
    assert TrainingSettings("tr", "en", search=SearchSettings()).search.distortion_limit == 6
    assert TrainingSettings("ar", "en").search == SearchSettings()


def test_when_words_stay_whole():
    arabic = TrainingSettings("ar-EG", "en")
    assert arabic.source_morphology() is not None
    assert replace(arabic, tokenized=True).source_morphology() is None
    assert replace(arabic, source_language="fr").source_morphology() is None
    assert replace(arabic, morphology=MorphologySettings(("none",))).source_morphology() is None


@pytest.mark.parametrize(
    ("language", "morphology", "cause"),
    [
        ("ar", MorphologySettings(("ms11",)), "unknown scheme 'ms11'"),
        ("fr", MorphologySettings(("fine",)), "no analyser for 'fr'"),
        ("tr", MorphologySettings(treebank="file"), "for raw Arabic"),
        ("tr", MorphologySettings(("none", "ms11")), "no other scheme"),
        ("tr", MorphologySettings(("ms11",), lattice_weight="sweep"), "several schemes"),
    ],
)
def test_settings_that_make_no_sense(language, morphology, cause):
    with pytest.raises(InputError, match=cause):
        TrainingSettings(language, "en", morphology=morphology)
