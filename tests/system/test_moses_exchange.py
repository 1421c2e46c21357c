import gzip
import math
import re

import pytest
import torch

from mt_torch import InputError, Translator
from mt_torch.decode.settings import SearchSettings
from mt_torch.system.moses_import import import_moses
from tests.decode.toy_models import chain

SENTENCES = ["a b c d", "d u a", "c c"]


def test_an_imported_system_scores_as_its_files_say(system, toy):
    found = Translator.load(system).nbest(SENTENCES, 1, beam=5000)
    search = SearchSettings(distortion_limit=3)
    expected = [toy.derivations(chain(sentence), search)[0] for sentence in SENTENCES]
    assert found.scores.tolist() == pytest.approx([score for score, _, _ in expected], abs=1e-4)


@pytest.mark.usefixtures("device")
def test_export_and_import_change_nothing(system, cli, tmp_path):
    cli("export-moses", system, "--output", tmp_path / "exported")
    before = Translator.load(system)
    after = import_moses(tmp_path / "exported/moses.ini").to(before.device)
    assert (after.weights, after.search) == (before.weights, before.search)
    assert after.model.table_limits == {"TM0": 20, "TM1": None}
    old, new = (translator.nbest(SENTENCES, 10, alignment=True) for translator in (before, after))
    assert (new.tolist(), new.alignment.tolist()) == (old.tolist(), old.alignment.tolist())
    torch.testing.assert_close(new.features, old.features, atol=1e-4, rtol=0)


def test_files_as_other_systems_save_them(moses_ini):
    expected = import_moses(moses_ini).nbest(SENTENCES, 3).scores
    for path in list(moses_ini.parent.iterdir()):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    table = moses_ini.with_name("TM0")
    table.with_suffix(".gz").write_bytes(gzip.compress(table.read_bytes()))
    table.unlink()
    assert import_moses(moses_ini).nbest(SENTENCES, 3).scores.equal(expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("PhrasePenalty\n", "OpSequenceModel\n", "line 11: the feature OpSequenceModel is not"),
        ("Memory name=TM0", "Compact name=TM0", "line 14: the feature PhraseDictionaryCompact"),
        ("wbe-msd", "hier-mslr", "line 16: type=hier-mslr-bidirectional-fe-allff of Lexical"),
        ("output-factor=0", "output-factor=0,1", "line 14: output-factor=0,1 of Phrase"),
        ("order=3", "oov-feature=1", "line 17: oov-feature=1 of KENLM"),
        ("[feature]", "[mira]\n[feature]", r"line 8: the section \[mira\]"),
        ("[feature]", "[ttable-limit]\n[ttable-file]", "line 9: .* old format; .*ini-to-v2.perl"),
        ("[feature]", "[search-algorithm]\n3\n[feature]", r"line 8: \[search-algorithm\] 3"),
        ("1 T 1", "0 T 1", "line 5: the step '0 T 1'"),
        ("1 T 1\n", "", "line 3: .mapping. must use each of the 2"),
        ("limit]\n3", "limit]\nthree", "line 7: distortion-limit must be a whole number"),
        ("num-features=2", "num-features=5", r"line 21: TM0 has 5 scores but 2 weights"),
        ("LM0= ", "LM0= x", "the weights of LM0 must be numbers"),
        ("LM0= ", "LM7= ", "there is no feature called LM7"),
        ("LM0= ", "# ", "line 17: LM0 has no weights"),
        ("path=LM0", "path=absent", "line 17: there is no file"),
        ("[input-factors]\n", "", "line 1: expected a .section. heading"),
    ],
)
def test_a_configuration_that_cannot_be_honoured(moses_ini, old, new, message):
    moses_ini.write_text(moses_ini.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=f"moses.ini.*{message}"):
        import_moses(moses_ini)


@pytest.mark.parametrize(("file", "line"), [("TM1", 2), ("reordering", 2), ("LM1", 8)])
def test_a_malformed_model_leaves_no_system(moses_ini, cli, tmp_path, file, line):
    lines = moses_ini.with_name(file).read_text().splitlines()
    lines[line - 1] = "a ||| b ||| one"
    moses_ini.with_name(file).write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"{file}, line {line}: "):
        cli("import-moses", moses_ini, "--output", tmp_path / "system")
    assert [path.name for path in tmp_path.iterdir()] == ["moses"]


def test_sections_that_change_no_score_are_passed_over_with_a_note(moses_ini, caplog):
    expected = import_moses(moses_ini).nbest(SENTENCES, 3).scores
    added = "[server]\n[server-port]\n8080\n[mark-unknown]\n1\n[threads]\n4\n"
    moses_ini.write_text(added + moses_ini.read_text())
    assert import_moses(moses_ini).nbest(SENTENCES, 3).scores.equal(expected)
    assert re.findall(r"Passing over \[(.*)\]", caplog.text) == [
        "server",
        "server-port",
        "mark-unknown",
    ]


@pytest.mark.parametrize(("kind", "log10"), [("SRILM", -3), ("IRSTLM", -3), ("KENLM", -1.75)])
def test_only_kenlm_reads_past_the_order_that_is_given(tmp_path, kind, log10):
    (tmp_path / "table").write_text("a ||| x x ||| 1\n")
    (tmp_path / "lm").write_text(
        "\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-9\t<unk>\n-99\t<s>\t-0.5\n-1\t</s>\n"
        "-1\tx\t-0.25\n\n\\2-grams:\n-0.25\t<s> x\n-0.25\tx x\n\n\\end\\\n"
    )
    (tmp_path / "moses.ini").write_text(
        f"[feature]\nPhraseDictionaryMemory name=TM path=table\n{kind} name=LM path=lm order=1\n"
        "[weight]\nTM= 1\nLM= 1\n"
    )
    found = import_moses(tmp_path / "moses.ini").nbest(["a"], 1)
    assert found["LM"].item() == pytest.approx(log10 * math.log(10))


def test_nothing_is_overwritten(system, moses_ini, cli):
    for command in (["import-moses", moses_ini], ["export-moses", system]):
        with pytest.raises(InputError, match="already exists"):
            cli(*command, "--output", system)
    with pytest.raises(InputError, match="already exists"):
        Translator.load(system).save(moses_ini.parent, overwrite=True)
