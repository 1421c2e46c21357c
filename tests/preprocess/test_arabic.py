import pytest

from mt_torch import InputError
from mt_torch.corpus.lines import write_lines
from mt_torch.preprocess.morphology.arabic import (
    Split,
    StemSegmenter,
    possible_splits,
    split_arabic,
)
from mt_torch.preprocess.morphology.arabic_tagger import CliticTagger, Cuts, read_cuts
from mt_torch.preprocess.tokenizer import tokenize
from tests.benchmarks.bench_morphology import clitic_accuracy, split_treebank

CORPUS = [
    "غرفة الغرفة كتاب الكتاب بيت البيت لغة اللغة سماء",
    "كتبوا يذهب مستشفى المستشفى وزير الوزير",
] * 2
NOUNS = ["كتاب", "بيت", "قلم", "درس", "جمل", "شارع", "مطعم", "غرفة", "شجرة", "حقيبة", "مدينة"]


def token(number, form, lemma="_", tag="X", misc="_"):
    return f"{number}\t{form}\t{lemma}\t{tag}\t_\t_\t0\troot\t_\t{misc}"


def treebank_lines():
    """Each noun alone, after a conjunction as in PADT, and before a pronoun as in PUD."""
    for noun in NOUNS:
        yield token(1, noun, noun, "NOUN")
        yield from (token("2-3", "و" + noun), token(2, "و"), token(3, noun, noun, "NOUN"))
        yield token(4, noun.replace("ة", "ت"), noun, "NOUN", "SpaceAfter=No")
        yield from (token(5, "هم", misc="SpaceAfter=No"), token(6, "."), "")


def test_normalizing():
    assert tokenize(["إِلَى ﺍﻟﻜﺘﺎﺏ ذلک ۳ جـداً؟"], "ar", fold=True) == ["الي الكتاب ذلك 3 جدا ?"]


@pytest.mark.parametrize(
    ("word", "clitics", "article"),
    [
        ("وبالكتاب", "و+ ب+ الكتاب", "و+ ب+ ال+ كتاب"),
        ("غرفتي", "غرفة +ي", "غرفة +ي"),
        ("بيتها", "بيت +ها", "بيت +ها"),
        ("للبيت", "ل+ البيت", "ل+ ال+ بيت"),
        ("للغة", "ل+ اللغة", "ل+ ال+ لغة"),
        ("كتبوه", "كتبوا +ه", "كتبوا +ه"),
        ("سمائه", "سماء +ه", "سماء +ه"),
        ("مستشفاهم", "مستشفي +هم", "مستشفي +هم"),
        ("وسيذهب", "و+ سيذهب", "و+ س+ يذهب"),
        ("لها", "ل+ +ها", "ل+ +ها"),
        ("وزير", "وزير", "وزير"),
        ("والذي", "و+ الذي", "و+ الذي"),
        ("Tom", "tom", "tom"),
    ],
)
def test_clitics_leave_a_known_stem(cli, tmp_path, word, clitics, article):
    write_lines(tmp_path / "corpus", CORPUS)
    options = "--lang", "ar", "--corpus", tmp_path / "corpus"
    assert cli("segment", *options, stdin=word) == clitics + "\n"
    assert cli("segment", *options, "--scheme", "article", stdin=word) == article + "\n"
    assert cli("segment", *options, "--scheme", "words", stdin=word) == word.lower() + "\n"


def test_the_input_is_its_own_corpus(cli):
    lines = cli("segment", "--lang", "ar", stdin="\n".join([*CORPUS, "", "غرفتي؟"])).splitlines()
    assert lines[-2:] == ["", "غرفة +ي ?"]
    assert cli("segment", "--lang", "ar") == ""


def test_the_order_of_the_corpus_does_not_matter():
    assert StemSegmenter.fit(CORPUS) == StemSegmenter.fit(CORPUS[::-1])


def test_the_article_excludes_a_pronoun():
    splits = possible_splits("الكتابه")
    assert splits[0] == Split((), "الكتابه")
    assert Split(("ال",), "كتابه") in splits
    assert Split(("ال",), "كتاب", "ه") not in splits


def test_both_styles_of_treebank(tmp_path):
    write_lines(tmp_path / "trees", treebank_lines())
    found = read_cuts(tmp_path / "trees")
    assert found.total() == 3 * len(NOUNS)
    assert {
        Cuts("بيت", 0, 0, False),
        Cuts("وبيت", 1, 0, False),
        Cuts("بيتهم", 0, 2, False),
        Cuts("غرفتهم", 0, 2, True),
    } <= found.keys()


@pytest.mark.parametrize(
    ("lines", "cause"), [(["1 و و"], "line 1: CoNLL-U needs"), ([token(1, "word")], "splits no")]
)
def test_a_wrong_treebank_is_refused(cli, tmp_path, lines, cause):
    write_lines(tmp_path / "trees", lines)
    with pytest.raises(InputError, match=cause):
        cli("segment", "--lang", "ar", "--treebank", tmp_path / "trees", stdin="بيت")


def test_the_tagger_splits_unseen_words(device, tmp_path):
    write_lines(tmp_path / "trees", treebank_lines())
    tagger = CliticTagger.fit(read_cuts(tmp_path / "trees"), device)
    words = ["وطعام", "طعامهم", "سيارتهم", "طعام"]
    splits = CliticTagger.from_state(tagger.state()).split(words)
    analyses = map(Split.analysis, splits, words)
    found = [" ".join(split_arabic(analysis, "clitics")) for analysis in analyses]
    assert found == ["و+ طعام", "طعام +هم", "سيارة +هم", "طعام"]
    assert tagger.split([]) == []


def test_accuracy_on_a_treebank(real_data, tmp_path):
    train, test = split_treebank(real_data / "data/treebanks/ar_pud-ud-test.conllu.xz", tmp_path)
    assert clitic_accuracy(CliticTagger.fit(train), test)[0] > 0.975
    stems = StemSegmenter.fit([cuts.word for cuts in (train + test).elements()])
    assert clitic_accuracy(stems, test)[0] > 0.94
