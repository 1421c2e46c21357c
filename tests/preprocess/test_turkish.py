import logging
import math

import numpy as np
import pytest

from mt_torch import InputError
from mt_torch.corpus.lines import read_lines
from mt_torch.lattice.batch import Lattices
from mt_torch.preprocess.morphology import turkish
from mt_torch.preprocess.morphology.files import fit_segmenter
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.preprocess.morphology.turkish import split_turkish
from mt_torch.preprocess.morphology.zemberek import load_zemberek, require_zemberek
from tests.lattice.test_union import all_paths

RAW = "Öksürüğümü durduramıyorum"
MORPH = "öksürük+P1sg+Acc dur+Caus+Able+Neg+Prog1+A1sg"
OFLAZER = "öksürük+Noun+A3sg+P1sg+Acc dur+Verb^DB+Verb+Caus^DB+Verb+Able+Neg+Prog1+A1sg"
TABLE_2 = {
    "morph": MORPH,
    "ms11": "öksürük +P1sg dur+Caus+Able+Neg+Prog1 +A1sg",
    "ms13": "öksürük +P1sg dur+Caus+Able+Prog1 +Neg +A1sg",
    "ms14": "öksürük +P1sg dur+Caus+Prog1 +Able +Neg +A1sg",
    "ms15": "öksürük +P1sg dur+Prog1 +Caus +Able +Neg +A1sg",
}


@pytest.fixture(scope="module")
def zemberek():
    try:
        require_zemberek()
    except InputError:
        pytest.skip("the turkish extra is not installed")
    before = logging.getLogger().handlers[:], np.geterr()
    library = load_zemberek()
    assert (logging.getLogger().handlers, np.geterr()) == before
    return library


@pytest.mark.parametrize("scheme", TABLE_2)
def test_the_papers_table_from_raw_text(zemberek, cli, scheme):
    assert cli("segment", "--lang", "tr", "--scheme", scheme, stdin=RAW) == TABLE_2[scheme] + "\n"


@pytest.mark.parametrize("scheme", TABLE_2)
def test_the_papers_table_from_analyses(cli, scheme):
    options = "--lang", "tr", "--analysed", "--scheme", scheme.upper()
    lines = cli("segment", *options, stdin=f"{OFLAZER}\n\n{MORPH}\n").split("\n")
    assert lines == [TABLE_2[scheme], "", TABLE_2[scheme], ""]


def test_the_papers_lattice_from_raw_text(zemberek, cli):
    options = "--scheme", "ms15", "--scheme", "ms11", "--scheme", "ms13"
    lattices = Lattices.parse(cli("segment", "--lang", "tr", *options, stdin=RAW))
    found = {" ".join(words): math.exp(score) for words, score in all_paths(lattices, 0)}
    weights = {"ms11": 1, "ms13": 0.6065, "ms15": 0.3679}
    assert found == pytest.approx({TABLE_2[name]: w for name, w in weights.items()}, abs=1e-4)


@pytest.mark.parametrize(
    ("analysis", "ms15"),
    [
        ("oda+Noun+A3sg+P1sg+Loc^DB+Verb+Zero+Pres+A1sg", "oda +P1sg +Loc +Cop +A1sg"),
        ("hasta+Adj^DB+Verb+Zero+Past+A1pl", "hasta +Cop+Past +A1pl"),
        ("kitap+Noun+A3pl+Pnon+Abl", "kitap+A3pl +Abl"),
        ("Ankara+Noun+Prop+A3sg+Pnon+Nom", "Ankara"),
        ("ben+Pron+Pers+A1sg+Pnon+Acc", "ben+Acc"),
        ("uyu+Verb+Pos+Prog1+A3pl+Past", "uyu+Prog1+Past +A3pl"),
        ("gel+Verb+Neg+Imp+A2sg", "gel+Imp +Neg"),
        ("yap+Verb^DB+Verb+Caus^DB+Verb+Pass+Pos+Past+A2pl", "yap+Past +Caus +Pass +A2pl"),
        ("mu+Ques+Pres+A2sg", "mi +A2sg"),
        ("++Punc", "+"),
        ("c++", "c++"),
    ],
)
def test_the_rules_beyond_the_papers_example(analysis, ms15):
    assert " ".join(split_turkish(analysis, "ms15")) == ms15


def test_names_numbers_and_unknown_words(zemberek, cli):
    lines = ["Mary'ye 1990'da İstanbul’dan", "", "xqzw 中 a+b", "ev" + "ler" * 100]
    assert cli("segment", "--lang", "tr", stdin="\n".join(lines)).splitlines() == [
        "mary +Dat 1990 +Loc istanbul +Abl",
        "",
        "xqzw 中 a + b",
        lines[-1],
    ]


def test_analyses_can_be_kept_and_segmented_later(zemberek, cli):
    assert cli("segment", "--lang", "tr", "--analyse-only", stdin=RAW) == OFLAZER + "\n"


def test_the_search_chooses_as_zembereks_own_does(zemberek):
    sentences = [
        "yarın evine gelecek misin",
        "bu yüz bana yabancı değil",
        "adamı kitabını okurken gördüm",
        "yaz geldi ve gül açtı",
        "onun kalemi masada xqzw kaldı",
    ]
    for sentence, ours in zip(sentences, turkish.analyse_turkish(sentences), strict=True):
        with np.errstate(over="ignore"):
            theirs = zemberek.analyze_and_disambiguate(sentence).best_analysis()
        expected = [
            word if best.is_unknown() else best.item.root + turkish.oflazer_tags(best)
            for word, best in zip(sentence.split(), theirs, strict=True)
        ]
        assert ours.split() == expected


def test_the_wrong_notation_is_refused(cli):
    with pytest.raises(InputError, match="say that it is analysed"):
        cli("segment", "--lang", "tr", stdin=OFLAZER)
    with pytest.raises(InputError, match="it is not analysed"):
        cli("segment", "--lang", "tr", "--analysed", stdin=RAW)


def test_most_words_are_segmented_as_from_a_treebanks_analyses(zemberek, real_data):
    rows = [line.split() for line in read_lines(real_data / "data/treebanks/trmor2016.test.xz")]
    words, analyses = zip(*(row[:2] for row in rows[:1000] if row[0].isalpha()), strict=True)
    ours = fit_segmenter("tr", MorphologySettings())
    ours = ours.morphology.analyse(ours.words([" ".join(words)]))[0].split()
    same = [
        split_turkish(a, "ms11")[1:] == split_turkish(b, "ms11")[1:]
        for a, b in zip(ours, analyses, strict=True)
    ]
    assert sum(same) > 0.85 * len(same)
