"""Quantized scores, shared phrases, and tables for one text."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import PhraseTable
from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.errors import InputError
from mt_torch.phrases.mixture import mix_tables
from mt_torch.phrases.pruning import prune_table
from mt_torch.phrases.quantizing import dequantize, is_quantized, quantize
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.slices import Slices
from tests.phrases.tables import by_pair

CORPUS = read_phrasebook().select(range(300))


@given(st.floats(-100, 0, width=32))
def test_a_score_keeps_the_stated_precision(score):
    (restored,) = dequantize(quantize(torch.tensor([score]))).tolist()
    assert abs(restored - score) <= 0.0092 * (1 - score)


def test_zero_and_the_marks_of_counts_stay_exact():
    scores = torch.tensor([0.0, -1.0])
    assert dequantize(quantize(scores)).equal(scores)


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 4))))
def test_slices_keep_their_rows_when_unused_values_go(rows):
    starts, sizes = torch.tensor(rows, dtype=torch.int32).view(-1, 2).T.contiguous()
    slices = Slices(torch.arange(16), starts, sizes.byte())
    expected = [list(range(start, start + size)) for start, size in rows]
    values, moved = slices.used_values()
    assert Slices(values, moved[starts], slices.sizes).to_ragged().tolist() == expected
    assert values.tolist() == sorted({value for row in expected for value in row})


def test_a_long_row_keeps_its_length():
    assert Slices.of(Ragged.from_lists([[1] * 300, [2]])).lengths.tolist() == [300, 1]


def test_a_quantized_table_differs_only_in_its_precision(device, tmp_path):
    exact, small = (
        PhraseTable.fit(CORPUS.source, CORPUS.target, quantize=flag, device=device)
        for flag in (False, True)
    )
    small.save(tmp_path / "small")
    small = PhraseTable.load(tmp_path / "small", device)
    assert {k: e.links for k, e in by_pair(small).items()} == {
        k: e.links for k, e in by_pair(exact).items()
    }
    torch.testing.assert_close(small.scores, exact.scores, atol=0.0092, rtol=0.0092)
    torch.testing.assert_close(small.reordering, exact.reordering, atol=0.0092, rtol=0.0092)
    assert len(small.pairs.targets.values) <= sum(len(line.split()) for line in CORPUS.target)
    assert by_pair(mix_tables([small, small], [1, 3])) == by_pair(small)
    assert is_quantized(prune_table(small, 2).pairs.stored_scores)
    assert not is_quantized(mix_tables([small, exact], [1, 1]).pairs.stored_scores)


@pytest.mark.parametrize("options", [["--format", "moses"], ["--quantize"]])
def test_extraction_for_a_text_keeps_its_phrases_with_their_scores(cli, tmp_path, options):
    files = [tmp_path / name for name in ("f", "e", "links")]
    write_lines(files[0], ["x | y", *CORPUS.source])
    write_lines(files[1], ["x y", *CORPUS.target])
    write_lines(tmp_path / "text", lines := ["x | z", *CORPUS.source[::40]])
    cli("align", *files[:2], "--output", files[2])
    command = "extract", *files, "--smoothing", "kneser-ney", *options, "--output"
    cli(*command, tmp_path / "all")
    cli(*command, tmp_path / "some", "--text", tmp_path / "text")
    whole, some = (by_pair(PhraseTable.load(tmp_path / name, "cpu")) for name in ("all", "some"))
    text = f" {' / '.join(lines)} "
    assert some == {k: e for k, e in whole.items() if f" {k[0].replace('&#124;', '|')} " in text}
    assert 0 < len(some) < len(whole)

    write_lines(tmp_path / "text", [""])
    with pytest.raises(InputError, match="has no words"):
        cli(*command, tmp_path / "none", "--text", tmp_path / "text")
