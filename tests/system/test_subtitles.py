from pathlib import Path

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import InputError, Translator
from mt_torch.system.subtitles import translate_subtitles

STACK = Path(__file__).parents[1] / "stored/1/stack"
VTT = """\
WEBVTT - a talk

STYLE
::cue(.red) { color: red }

NOTE the red house

intro
00:01.000 --> 00:03.500 line:0 align:start
<v Ann>the house

00:03.500 --> 00:05.000
<v Ann>is red.
<v Bob>a car &amp; a house
"""


@pytest.fixture(scope="module")
def subtitle(tmp_path_factory):
    """The cues that come out, and the sentences that were translated."""
    path = tmp_path_factory.mktemp("subtitles") / "talk.srt"

    def run(cues, translate, starts=None):
        starts = starts or range(len(cues))
        heads = [
            f"{2 * n + 5} \n00:00:{s:02},000 --> 00:00:{s:02},900 X1:7"
            for n, s in enumerate(starts)
        ]
        path.write_text("\n\n".join(map("{}\n{}".format, heads, cues)), "utf-8", newline="\r\n")
        asked = []

        def record(lines, captions):
            asked.extend(lines)
            return list(map(translate, lines))

        blocks = "\n".join(translate_subtitles(record, path, "srt")).split("\n\n")
        assert ["\n".join(block.split("\n")[:2]) for block in blocks] == heads
        return [block.split("\n", 2)[2] for block in blocks], asked

    return run


@pytest.mark.parametrize(
    ("cues", "sentences"),
    [
        (
            ["We met Mr.", "Brown at\nnoon. He was", "late."],
            ["We met Mr. Brown at noon.", "He was late."],
        ),
        (
            ["- Are you\nthere\n- No. - Why", "-5 is cold"],
            ["Are you there", "No.", "Why -5 is cold"],
        ),
        (
            ["{\\an8}<i>Far away\nfrom here,</i>", "<i>we wait.</i>"],
            ["Far away from here, we wait."],
        ),
        (["<b>Never</b> do", "that <i>again</i>"], ["<b>Never</b> do that <i>again</i>"]),
        (["<i>Oh. Not\nyou.\nNo.</i> Go."], ["<i>Oh. Not you. No.</i> Go."]),
        (
            ["I wonder...", "...who it is.", "Well...", "You?"],
            ["I wonder who it is.", "Well...", "You?"],
        ),
        (
            ["[door slams]\nwho is it", "♪♪", "♪ la la ♪", "♪ di da ♪"],
            ["[door slams]", "who is it", "la la", "di da"],
        ),
        (["我们明天", "去北京。你呢？"], ["我们明天去北京。", "你呢？"]),
    ],
)
def test_cues_are_joined_into_sentences_and_come_back(subtitle, cues, sentences):
    assert subtitle(cues, str) == (cues, sentences)


def test_a_long_pause_ends_a_sentence(subtitle):
    assert subtitle(["one", "two", "three"], str, [0, 1, 9])[1] == ["one two", "three"]


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("S'il se met à pleuvoir, nous restons.", ["S'il se met à pleuvoir,", "nous restons."]),
        ("Il y en a 20 000 000 de plus !", ["Il y en a", "20 000 000 de plus !"]),
        (
            "<b>un deux <i>trois six</i> sept</b>",
            ["<b>un deux</b>", "<b><i>trois six</i> sept</b>"],
        ),
        ("如果明天下雨，我们就留在家里。", ["如果明天下雨，", "我们就留在家里。"]),
        ("ถ้าฝนตกเราจะอยู่บ้าน", ["ถ้าฝนตกเรา", "จะอยู่บ้าน"]),
    ],
)
def test_cuts_fall_between_words_and_prefer_punctuation(subtitle, translation, expected):
    assert subtitle(["If it rains,", "we stay at home."], lambda _: translation)[0] == expected


def test_no_cue_is_left_empty(subtitle):
    cues, _ = subtitle(["<i>thank\nyou</i>", "<i>very</i>\n<i>much</i>"], lambda line: line[:3])
    assert cues == ["<i>tha</i>", "<i>ver</i>"]
    assert subtitle(["unknown"], lambda _: "")[0] == ["unknown"]


WORDS = st.sampled_from(
    ["a", "bb", "Cc.", "d,", "<b>e f</b>", "好", "g...", "?", "[h]", "<u>I.</u>"]
)
LINES = st.tuples(
    st.sampled_from(["{}", "- {}", "<i>{}</i>", "{{\\an8}}{}"]),
    st.lists(WORDS, min_size=1, max_size=4),
).map(lambda drawn: drawn[0].format(" ".join(drawn[1])))


@given(st.lists(st.lists(LINES, min_size=1, max_size=2).map("\n".join), min_size=1, max_size=4))
def test_every_word_comes_back_once_and_each_cue_is_well_nested(subtitle, cues):
    def longer(line):
        return regex.sub(r"(?<!</?)\b[a-z]\b", r"\g<0>x y", line)

    def letters(text):
        return regex.sub(r"<[^>]*>|\{[^}]*\}|[^\p{L}]", "", text)

    found, _ = subtitle(cues, longer)
    assert letters("".join(found)) == letters(longer("\n".join(cues)))
    for cue, source in zip(found, cues, strict=True):
        assert bool(letters(cue)) == bool(letters(source))
        assert [cue.count(mark) for mark in ("- ", "{\\an8}")] == [
            source.count(mark) for mark in ("- ", "{\\an8}")
        ]
        tags = "".join(regex.findall("<[^>]*>", cue))
        assert regex.fullmatch(r"(<(\w)>(?1)*</\w>)*", tags)


def test_a_sentence_that_a_pause_interrupts_goes_on_in_lower_case(tmp_path):
    cues = "1\n0:00:01,0 --> 0:00:02,0\nThe house\n\n2\n0:00:09,0 --> 0:00:10,0\nis red. A car."
    (tmp_path / "talk").write_text(cues)
    translator = Translator.load(STACK)
    lines = translate_subtitles(translator.translate, tmp_path / "talk", "srt")
    assert [text[0].isupper() for text in (lines[2], *lines[6].split(". "))] == [True, False, True]


def test_the_command_and_the_call_change_only_the_text(cli, tmp_path):
    (tmp_path / "talk.vtt").write_text(VTT)
    translator = Translator.load(STACK)
    translator.translate_subtitles(tmp_path / "talk.vtt", tmp_path / "out.vtt")
    lines = (tmp_path / "out.vtt").read_text().splitlines()
    assert lines == cli("translate", STACK, "--input-format", "vtt", stdin=VTT).splitlines()
    assert [line for line in lines if "<v" not in line] == [
        line for line in VTT.splitlines() if "<v" not in line
    ]
    first, second, third = (line.partition(">") for line in lines if "<v" in line)
    assert [first[0], second[0], third[0]] == ["<v Ann", "<v Ann", "<v Bob"]
    expected = translator.translate(["the house is red.", "a car & a house"])
    assert [f"{first[2]} {second[2]}", third[2].replace("&amp;", "&")] == expected
    assert "&amp;" in third[2]


@pytest.mark.parametrize(
    ("format", "text", "cause"),
    [
        ("srt", VTT, "is not SRT"),
        ("vtt", "1\n00:00:01,000 --> 00:00:02,000\nHi\n", "is not VTT"),
        ("vtt", VTT.replace("00:03.500 --> 00:05.000", "00:03,500 --> 00:05"), "line 12: this cue"),
        (
            "srt",
            "1\n00:00:01,000 --> 00:00:02,000\nHi\n\n2\n00:00:03,000 -> 00:00:04,000\nHo\n",
            "line 6",
        ),
        ("srt", "", "is not SRT"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, format, text, cause):
    (tmp_path / "talk").write_text(text)
    with pytest.raises(InputError, match=cause):
        translate_subtitles(list, tmp_path / "talk", format)
