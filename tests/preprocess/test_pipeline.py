import pytest
import sacrebleu

from mt_torch import InputError
from mt_torch.corpus.lines import read_lines
from mt_torch.preprocess.casing import CaptionState
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings

CORPUS = [
    "The bill is for Bill Gates.",
    "We met Bill Gates in the US.",
    "They pay the bill for us. The iPhone is for us, we said.",
    "",
]


def fit(lines=CORPUS, language="en", device="cpu", **settings):
    return TextPipeline.fit(lines, TextSettings(language, side="target", **settings), device)


@pytest.mark.parametrize(
    ("casing", "first"),
    [
        ("lower", "the bill is for bill gates ."),
        ("truecase", "the bill is for Bill Gates ."),
        ("keep", "The bill is for Bill Gates ."),
    ],
)
def test_a_saved_pipeline_encodes_and_restores_its_corpus(device, tmp_path, casing, first):
    fitted, text = fit(casing=casing, device=device)
    fitted.save(tmp_path / "text")
    pipeline = TextPipeline.load(tmp_path / "text", device)
    assert (text.device, text.lines()[0]) == (device, first)
    assert pipeline.encode(CORPUS) == text.lines()
    assert pipeline.decode(text.lines()) == CORPUS
    assert pipeline.decode([]) == pipeline.encode([]) == []


def test_sentence_starts_get_capitals_and_names_keep_theirs():
    lines = ['" pay us ! pay zoë', "iphone", "3 pay", "... pay"]
    decoded = fit()[0].decode(lines, ["Zoë", "", "", ""])
    assert decoded == ['"Pay us! Pay Zoë', "iPhone", "3 pay", "... pay"]


def test_captions_follow_the_previous_one_across_chunks():
    pipeline, state = fit()[0], CaptionState()
    lines = ["we pay ,", "", 'we " pay . "', "we pay", "we pay"]
    chunks = [pipeline.decode([line], captions=state)[0] for line in lines]
    assert [line[:2] for line in chunks] == ["We", "", "we", "We", "we"]
    assert pipeline.decode(lines, captions=CaptionState()) == chunks
    assert [line[:2] for line in pipeline.decode(lines)] == ["We", "", "We", "We", "We"]


def test_turkish_has_two_letters_i():
    pipeline, text = fit(["Irmak İzmir'de.", "İyi, ılık ve iyi."], "tr")
    assert text.lines()[0] == "ırmak izmir 'de ."
    assert pipeline.decode(["iyi izmir 'de", "ılık"]) == ["İyi İzmir'de", "Ilık"]
    assert TextPipeline(TextSettings("en")).encode(["İzmir I"]) == ["izmir i"]


def test_words_that_only_started_sentences_are_lowercase_unless_they_look_like_names():
    pipeline, _ = fit(
        ["Yarın eve gel.", "Ankara'da kal.", "Irmak Kaya geldi.", "NATO geldi."], "tr"
    )
    tokens = "gel yarın ankara 'da ırmak kaya nato"
    assert pipeline.decode([tokens]) == ["Gel yarın Ankara'da Irmak Kaya NATO"]


def test_a_lowercase_corpus_gets_lowercase_output():
    assert fit(["yes, we do."])[0].decode(["we do . yes"]) == ["we do. yes"]


def test_tokenized_text_is_split_only_at_space_and_tab():
    pipeline, text = fit(["A\xa0b  c,\u3000’\t|||"], tokenized=True, casing="keep")
    assert text.vocabulary.words == ["A\xa0b", "c,\u3000’", "|||"]
    assert pipeline.decode(["a , b"]) == ["a , b"]


def test_a_very_long_line():
    line = " ".join(CORPUS[:2] * 400)
    pipeline = fit()[0]
    assert pipeline.decode(pipeline.encode([line]), [line]) == [line]


def test_bad_settings_and_damaged_files(tmp_path):
    with pytest.raises(InputError, match="unknown casing"):
        TextSettings("en", casing="upper")
    (tmp_path / "source.json").write_text('{"settings": {}}')
    with pytest.raises(InputError, match=r"source\.json: is damaged"):
        TextPipeline.read_from(tmp_path, "source")


def test_ted_comes_back_as_its_references_are_written(real_data):
    folder = real_data / "data/ted-en-fr"
    pipeline, _ = fit(read_lines(folder / "train.fr"), "fr")
    dev = read_lines(folder / "dev2010.fr")
    restored = pipeline.decode(pipeline.encode(dev), read_lines(folder / "dev2010.en"))
    assert sacrebleu.corpus_bleu(restored, [dev], lowercase=True).score > 99.4
    assert sacrebleu.corpus_bleu(restored, [dev]).score > 96
