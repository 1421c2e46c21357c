import json
import random

import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

from mt_torch import InputError
from mt_torch.corpus.lines import write_lines
from mt_torch.metrics.report import compare, evaluate
from mt_torch.metrics.settings import EvaluationSettings
from tests.metrics.samples import HYPOTHESES, REFERENCES


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / name for name in ("out.gz", "ref0", "ref1")]
    for path, lines in zip(paths, [HYPOTHESES, *REFERENCES], strict=True):
        write_lines(path, lines)
    return paths


def test_scores_are_sacrebleus():
    scores = evaluate(HYPOTHESES, REFERENCES)
    assert scores["BLEU"].value == sacrebleu.corpus_bleu(HYPOTHESES, REFERENCES).score
    assert scores["chrF"].value == sacrebleu.corpus_chrf(HYPOTHESES, REFERENCES).score
    assert scores["TER"].value == sacrebleu.corpus_ter(HYPOTHESES, REFERENCES).score
    assert scores["BLEU"].signature.startswith("nrefs:2|case:mixed|eff:no|tok:13a")


@pytest.mark.parametrize(  # What mteval-v13a.pl prints, with and without -c
    ("references", "lowercase", "expected"),
    [(1, False, 5.1132), (1, True, 5.2259), (2, False, 6.0658), (2, True, 6.2581)],
)
def test_nist_is_mtevals(device, references, lowercase, expected):
    settings = EvaluationSettings(("nist",), lowercase)
    score = evaluate(HYPOTHESES, REFERENCES[:references], settings, device)["NIST"]
    assert score.value == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("line", "reference"), [("", "a b"), ("a b", ""), ("", "")])
def test_empty_text_scores_zero(line, reference):
    scores = evaluate([line], [[reference]])
    assert [scores[name].value for name in ("BLEU", "chrF", "NIST")] == [0, 0, 0]


def test_case_and_punctuation_can_be_ignored():
    texts = ["où est la gare s il vous plaît"], [["« Où est la gare, s’il vous plaît ? »"]]
    scores = evaluate(*texts, EvaluationSettings(lowercase=True, punctuation=False))
    assert [scores[name].value for name in ("BLEU", "chrF", "TER")] == pytest.approx([100, 100, 0])
    assert "punctuation:no" in scores["TER"].signature
    cased = evaluate(*texts, EvaluationSettings(lowercase=False, punctuation=False))
    assert cased["TER"].value == 100 / 8


def test_a_blank_further_reference_is_a_missing_one():
    hypotheses = ["the red train leaves at noon", "we walk"]
    first = ["the red train leaves at noon", "we walk home after the late show"]
    settings = EvaluationSettings(("bleu", "chrf", "ter", "nist", "wer"))
    scores = evaluate(hypotheses, [first, ["the red train goes at noon", " "]], settings)
    assert scores["BLEU"].value == pytest.approx(53.53, abs=0.005)
    assert scores["BLEU"].signature.startswith("nrefs:var|")
    alone, with_blanks = (evaluate(hypotheses, s, settings) for s in (first, [["", ""], first]))
    assert alone == with_blanks


@pytest.mark.parametrize(
    ("reference", "close", "tokenizer", "ter_mode"),
    [
        ("我想预订一个靠窗的座位。", "我想预订一个靠门的座位。", "zh", "asian:yes"),
        (
            "請用 Python 和 NumPy 來寫這個程式。",
            "請用 Python 和 NumPy 來改這個程式。",
            "zh",
            "asian:yes",
        ),
        ("窓側の席を予約したいのですが。", "通路側の席を予約したいのですが。", "char", "asian:yes"),
        ("ฉันต้องการจองที่นั่งริมหน้าต่าง", "ผมต้องการจองที่นั่งริมหน้าต่าง", "char", "tok:char"),
        ("ខ្ញុំចង់កក់កៅអីក្បែរបង្អួច", "គេចង់កក់កៅអីក្បែរបង្អួច", "char", "tok:char"),
        (
            "저는 내일 창가 쪽 자리를 예약하고 싶습니다.",
            "나는 내일 창가 쪽 자리를 예약하고 싶습니다.",
            "13a",
            "asian:no",
        ),
        (
            "The sign on the door says 你好 to all.",
            "A sign on the door says 你好 to all.",
            "13a",
            "asian:no",
        ),
    ],
)
def test_the_script_chooses_the_tokenizer(reference, close, tokenizer, ter_mode):
    assert evaluate([reference], [reference])["BLEU"].value == pytest.approx(100)
    scores = evaluate([close], [reference], EvaluationSettings(("bleu", "ter", "wer")))
    bleu = sacrebleu.BLEU(tokenize=tokenizer)
    assert scores["BLEU"].value == bleu.corpus_score([close], [[reference]]).score > 50
    assert scores["BLEU"].signature == str(bleu.get_signature())
    assert 0 < scores["TER"].value < 30 > scores["WER"].value > 0
    assert ter_mode in scores["TER"].signature
    if ter_mode != "tok:char":
        ter = sacrebleu.TER(ter_mode == "asian:yes", asian_support=ter_mode == "asian:yes")
        assert scores["TER"].value == ter.corpus_score([close], [[reference]]).score
        assert scores["TER"].signature == str(ter.get_signature())


def test_the_bootstrap_tells_a_gain_from_noise(device):
    rng = random.Random(0)
    reference = [" ".join(rng.choices("abcdefghij", k=10)) for _ in range(100)]

    def spoil(rate):
        return [
            " ".join("x" if rng.random() < rate else word for word in line.split())
            for line in reference
        ]

    baseline, twin, better = spoil(0.3), spoil(0.3), spoil(0.15)
    settings = EvaluationSettings(("bleu", "nist"), samples=500)
    reports = compare([baseline, baseline, twin, better], [reference], settings, device)
    for name in "BLEU", "NIST":
        first, same, similar, gain = (report[name].p_value for report in reports)
        assert (first, same) == (None, 1)
        assert gain < 0.01 < 0.05 < similar
    peer = PairedTest([("a", baseline)], {"BLEU": sacrebleu.BLEU()}, [reference], "bs")
    assert reports[0]["BLEU"].margin == pytest.approx(peer()[1]["BLEU"][0].ci, rel=0.15)


@pytest.mark.usefixtures("device")
def test_the_command(cli, files):
    output, *references = files
    options = [word for path in references for word in ("--reference", path)]
    assert "NIST  6.0658\n" in cli("evaluate", output, *options)
    compared = cli("evaluate", output, "-", *options, stdin="\n".join(REFERENCES[0]))
    assert "BLEU  100.00 ± 0.00  p = " in compared
    (report,) = json.loads(cli("evaluate", output, *options, "--lowercase", "--json"))
    assert report["BLEU"]["value"] == pytest.approx(79.02, abs=0.005)  # as mteval-v13a.pl


def test_other_segments_need_recutting(cli, files):
    arguments = "evaluate", "-", "--reference", files[1], "--metric", "bleu"
    speech = " ".join(REFERENCES[0])
    with pytest.raises(InputError, match=r"has 1 lines but .*ref0 has 6; .*--recut"):
        cli(*arguments, stdin=speech)
    assert cli(*arguments, "--recut", stdin=speech).startswith("BLEU  100.00")


def test_a_btec_file_holds_several_references(cli, files):
    rows = enumerate(zip(*REFERENCES, strict=True))
    write_lines(files[1], (f"S{i}\\{n}\\{text}" for i, row in rows for n, text in enumerate(row)))
    options = "--reference", files[1], "--reference-format", "btec"
    assert "NIST  6.0658\n" in cli("evaluate", files[0], *options)


def test_mistakes_are_explained(caplog):
    with pytest.raises(InputError, match="meteor"):
        EvaluationSettings(("meteor",))
    with pytest.raises(InputError, match="1 translations but 2 references"):
        evaluate(["a"], [["a", "b"]])
    with pytest.raises(InputError, match="5,000 words and TER"):
        evaluate(["a " * 5000], [["a"]])
    evaluate(["it is tokenized ."], [["It is tokenized."]])
    assert "look tokenized" in caplog.text
