import json

import pytest
import torch

from mt_torch import InputError, NBest
from mt_torch.nbest.formats import output_format, read_list_blocks
from mt_torch.nbest.settings import ListFormat

JSONL, PAIRS = ListFormat("jsonl"), ListFormat("lines", 2)
LISTS = [["a b", "p ||| q"], ["", "é\u2028c"]]
FILES = {
    ListFormat(): "0 ||| a b\n0 ||| p &#124;&#124;&#124; q\n1 ||| \n1 ||| é\u2028c\n",
    PAIRS: "a b\np ||| q\n\né\u2028c\n",
    JSONL: '{"hypotheses": ["a b", "p ||| q"], "id": 7}\n\n["", "é\u2028c"]\n',
}


def read_lists(path, format, sentences=None):
    return NBest.read(path, sentences, format=format.name, size=format.size)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "lists").write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "lists"

    return save


@pytest.mark.parametrize("block_bytes", [1, 1000])
@pytest.mark.parametrize("format", FILES)
def test_every_format_streams_and_takes_features(saved, format, block_bytes):
    path = saved("\ufeff" + FILES[format].replace("\n", "\r\n"))
    output = b""
    for block in list(read_list_blocks(path, format, 2, block_bytes)):
        ids = (block.lists.sentence_ids() + block.first_sentence)[:, None]
        output += block.append_features(
            ids + torch.tensor([0.1, 1, 2]), {"A": 1, "B": 2}, output_format("-", None, format)
        )
    scored = read_lists(saved(output), ListFormat() if format == PAIRS else format)
    assert scored.tolist() == LISTS
    assert scored["B"].tolist() == [[1, 2], [1, 2], [2, 3], [2, 3]]
    assert scored["A"].flatten().tolist() == pytest.approx([0.1, 0.1, 1.1, 1.1])


def test_json_keeps_its_scores_links_and_other_keys(saved):
    record = {
        "hypotheses": ["a b", "c"],
        "scores": [-1, -2.5],
        "features": {"LM": [1, 2], "TM": [[3, 4], [5, 6]]},
        "alignments": ["0-0 1-1", ""],
        "talk": {"id": 3},
    }
    path = saved("[]\n" + json.dumps(record))
    (block,) = read_list_blocks(path, JSONL, block_bytes=1)
    assert block.lists.scores.tolist() == [-1, -2.5]
    assert block.lists.features.tolist() == [[1, 3, 4], [2, 5, 6]]
    assert block.lists.alignment.tolist() == [[[0, 0], [1, 1]], []]
    written = block.append_features(torch.tensor([[0.1], [7]]), {"New": 1}, "jsonl").splitlines()
    record["features"]["New"] = [0.1, 7]
    assert json.loads(written[1]) == record
    with pytest.raises(InputError, match="already have a feature called LM"):
        block.append_features(torch.zeros(2, 1), {"LM": 1}, "jsonl")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 ||| a", "not one JSON value"),
        ('{"text": "a"}', "needs an object"),
        ("[1]", "needs an object"),
        ('["\\ud800"]', "surrogates"),
        ("[" * 100_000, "recursion"),
        ('{"hypotheses": ["a"], "scores": [1]}', "on every line or on none"),
        ('{"hypotheses": ["a"], "scores": [NaN]}', "finite numbers"),
        ('{"hypotheses": ["a"], "scores": [1, 2]}', "finite numbers"),
        ('{"hypotheses": ["a"], "features": {"x": ["1"]}}', "finite numbers"),
        ('{"hypotheses": ["a"], "features": {"x": [1]}}', "same features"),
        ('{"hypotheses": ["a"], "features": [1]}', "object of named lists"),
        ('{"hypotheses": ["a"], "alignments": [[0, 0]]}', "a string such as"),
        ('{"hypotheses": ["a"], "alignments": ["0:0"]}', "a link such as"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_json_names_its_line(saved, line, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read_lists(saved(f'["a"]\n{line}\n'), JSONL)


def test_counts_must_fit(saved):
    with pytest.raises(InputError, match="3 lines, which is no multiple of the list size 2"):
        read_lists(saved("a\nb\nc\n"), PAIRS)
    for sentences in 1, 3:
        with pytest.raises(InputError, match=f"holds 2 lists, but there are {sentences} sentences"):
            read_lists(saved(FILES[PAIRS]), PAIRS, sentences)
    for arguments in ("lines",), ("moses", 5), ("xml",):
        with pytest.raises(InputError):
            ListFormat(*arguments)


@pytest.mark.parametrize(
    ("scheme", "pieces"),
    [
        ("bpe", "un@@ real@@ ly good@@"),
        ("sentencepiece", "▁un real ly ▁ good"),
        ("joiner", "un￭ real ￭ly good"),
        ("wordpiece", "un ##real ##ly good"),
    ],
)
def test_subwords_are_joined_but_written_as_they_came(saved, scheme, pieces):
    line = f"0 ||| {pieces} ||| F0= 1 ||| 1 ||| 0-3\n"
    (block,) = read_list_blocks(saved(line), ListFormat(subwords=scheme))
    assert block.lists.tolist() == [["unreally good"]]
    assert block.lists.alignment is None
    assert block.append_features(torch.ones(1, 1), {"A": 1}, "moses").decode() == line.replace(
        "= 1", "= 1 A= 1"
    )
    assert NBest.from_lists([[pieces, ""]], subwords=scheme).tolist() == [["unreally good", ""]]
