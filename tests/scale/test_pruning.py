import pytest
import torch

from mt_torch import InputError, Translator
from mt_torch.jobs.parts import Job
from mt_torch.lattice.batch import Lattices
from mt_torch.phrases import pruning
from mt_torch.phrases.pruning import filter_table, prune_table
from mt_torch.phrases.scoring import build_phrase_table, save_table
from mt_torch.phrases.table import PhraseTable
from mt_torch.tensors.text import Text
from tests.phrases.tables import by_pair, random_corpus, tensors
from tests.system.conftest import moses_ini, system, toy  # noqa: F401


@pytest.fixture
def table(device):
    return build_phrase_table(*tensors(random_corpus(2, sentences=40, words="abc"), device))


@pytest.mark.parametrize(("limit", "least"), [(2, 0), (None, 0.21), (3, 0.9)])
def test_pruning_keeps_the_likeliest_translations(table, limit, least, tmp_path, monkeypatch):
    whole, expected = by_pair(table), {}
    for source in {source for source, _ in whole}:
        ranked = sorted((p for p in whole if p[0] == source), key=lambda p: -whole[p].scores[2])
        likely = [pair for pair in ranked[:limit] if whole[pair].scores[2] >= least]
        expected |= {pair: whole[pair] for pair in likely or ranked[:1]}
    pruned = prune_table(table, limit, least)
    assert by_pair(pruned) == expected != whole
    monkeypatch.setattr(pruning, "_BLOCK_NODES", 8)
    in_parts = prune_table(table, limit, least, Job(tmp_path, len(table) * 60))
    assert len(list(tmp_path.rglob("*.safetensors"))) > 2
    torch.testing.assert_close(in_parts.state_dict(), pruned.state_dict(), check_device=False)


@pytest.mark.parametrize("lines", [["a b c a", "", "c c new b"], ["new"], []])
def test_filtering_keeps_the_phrases_of_the_text(table, lines):
    filtered = filter_table(table, [Lattices.from_text(Text.from_lines([line])) for line in lines])
    assert by_pair(filtered) == {
        pair: entry
        for pair, entry in by_pair(table).items()
        if any(f" {pair[0]} " in f" {line} " for line in lines)
    }


@pytest.mark.usefixtures("device")
def test_a_filtered_system_translates_its_text_as_before(system, cli, tmp_path):  # noqa: F811
    whole = Translator.load(system)
    words = whole.model.tables["TM0"].source_vocabulary.words
    text = f"{words[0]} {words[1]} {words[0]}\n"
    cli("prune", system, "--text", "-", "--output", tmp_path / "small", stdin=text)
    assert len(Translator.load(tmp_path / "small").model.tables["TM0"]) < len(
        whole.model.tables["TM0"]
    )
    lists = ("--nbest", 20, "--nbest-file", "-")
    expected = cli("translate", system, *lists, stdin=text)
    assert cli("translate", tmp_path / "small", *lists, stdin=text) == expected


def test_a_text_table_is_pruned_to_a_text_table(cli, tmp_path):
    rows = ["a ||| X ||| 1 1 0.3 1", "a ||| Y ||| 1 1 0.7 1", "b ||| Z ||| 1 1 1 1"]
    (tmp_path / "table").write_text("\n".join(rows))
    command = ("prune", tmp_path / "table", "--output", tmp_path / "out", "--format", "moses")
    with pytest.raises(InputError, match="nothing would go"):
        cli(*command)
    cli(*command, "--limit", 1, "--text", "-", stdin="a c\n")
    assert set(by_pair(PhraseTable.load(tmp_path / "out", "cpu"))) == {("a", "Y")}


def test_sifting_a_text_table_loses_no_phrase_of_the_text(table, tmp_path):
    save_table(table, tmp_path, "moses")
    text = Text.from_lines(["a b a", "new b"])
    whole, sifted = PhraseTable.load(tmp_path, "cpu"), PhraseTable.load(tmp_path, "cpu", text)
    assert len(sifted) < len(whole)
    filtered = [by_pair(filter_table(t, [Lattices.from_text(text)])) for t in (whole, sifted)]
    assert filtered[0] == filtered[1] != {}
    assert len(PhraseTable.load(tmp_path, "cpu", Text.from_lines(["new"]))) == 0
