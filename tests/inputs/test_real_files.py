"""Each kind of awkward input, through every command that reads such a file."""

import lzma
import re
import unicodedata
from pathlib import Path

import pytest

from mt_torch.errors import InputError
from tests.inputs.samples import COMMANDS, FILES, files_of, readers

TEXTS = ["source.txt", "target.txt", "guess.txt"]
PARALLEL = [command for command in COMMANDS if {*TEXTS[:2]} <= {*command.split()}]
LINE_BY_LINE = ("translate stack", "tokenize", "detokenize", "segment", "recase apply")
WORDS = "a red house in the car is une maison rouge la voiture est café"
AWKWARD = "| a|b ||| [] ((( [1] &amp; NULL *EPS* a\rb a\u2028b a\x85b a\xa0b a\u3000b"
OF_TEXTS_ALONE = [c for c in COMMANDS if {*TEXTS} & {*files_of(c)} and "trees" not in c]


def renamed(command, name, other):
    return " ".join(other if word == name else word for word in command.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_how_a_file_was_saved_changes_nothing(run, command):
    clean = run(command)
    # Selection copies lines byte for byte.
    for ending in ["\n"] if command.startswith("select") else ["\r\n", "\r\r\n"]:
        saved = {n: "\ufeff" + FILES[n].replace("\n", ending).removesuffix(ending) for n in FILES}
        assert run(command, saved) == clean
    assert (
        run(command, {n: lzma.compress(FILES[n].encode(), preset=0) for n in files_of(command)})
        == clean
    )


@pytest.mark.parametrize("command", [c for c in COMMANDS if files_of(c)])
def test_any_one_file_can_be_a_pipe(run, command):
    clean = run(command)
    for name in files_of(command):
        piped = renamed(command, name, "-")
        if command.startswith("train") and name not in TEXTS:
            with pytest.raises(InputError, match="cannot be a pipe"):
                run(piped, stdin=FILES[name])
        elif "--pool-source" not in command:  # There the outputs are named for the inputs.
            assert run(piped, stdin=FILES[name]) == clean


@pytest.mark.parametrize("command", PARALLEL)
def test_two_files_cannot_share_standard_input(run, command):
    piped = renamed(renamed(command, "source.txt", "-"), "target.txt", "-")
    with pytest.raises(InputError, match="only one file can come from standard input"):
        run(piped, stdin=FILES["source.txt"])


@pytest.mark.parametrize("name", [name for name in FILES if name != "pairs.tmx"])
def test_other_encodings_are_refused_with_their_line(run, name):
    """But a TMX file declares its own."""
    latin = FILES[name].encode().replace(b"\n", b"\n\xe9", 1)
    for command in readers(name):
        for data, line in (latin, 2), (FILES[name].encode("utf-16-le"), 1):
            with pytest.raises(InputError, match=f"{name}, line {line}: is not UTF-8"):
                run(command, {name: data})
            assert not Path("out").exists()


@pytest.mark.parametrize("command", OF_TEXTS_ALONE)
def test_odd_tokens_are_ordinary_words(run, command):
    odd = dict(zip(WORDS.split(), AWKWARD.split(" "), strict=True))

    def respell(text):
        return re.sub(r"[^ \n]+", lambda word: odd.get(word[0], word[0]), text)

    clean = run(command)
    found = run(command, {n: respell(FILES[n]).replace(" ", " \t ") for n in [*TEXTS, "A3.final"]})
    assert found[0].count("\n") == clean[0].count("\n")
    if command.startswith(LINE_BY_LINE):
        assert found[1].count(b"\n") == clean[1].count(b"\n")
    if command.startswith("cluster"):
        words = {line.split("\t")[0] for line in found[1].decode().split("\n")}
        assert words == set(re.split("[ \n]", respell(FILES["target.txt"])))


@pytest.mark.parametrize("start", ["train", "translate stack", "tokenize", "rescore score"])
def test_raw_text_has_one_spelling(run, start):
    command = next(c for c in readers("source.txt") if c.startswith(start))
    usual = FILES["source.txt"].replace("is the", "it's the")
    typed = unicodedata.normalize("NFD", usual.replace("'", "’"))
    assert run(command, {"source.txt": typed}) == run(command, {"source.txt": usual})


@pytest.mark.parametrize("command", PARALLEL)
def test_unequal_sides_are_named_and_counted(run, command):
    with pytest.raises(InputError, match=r"source.txt has 6 \w+ but target.txt has 7"):
        run(command, {"target.txt": FILES["target.txt"] + "x\n"})


@pytest.mark.parametrize("command", [c for c in PARALLEL if "A3" not in c and "trees" not in c])
def test_empty_and_very_long_pairs_are_skipped_or_used(run, command, caplog):
    caplog.set_level("INFO")
    added = {
        "source.txt": "\nred\n" + "a house " * 550 + "\n",
        "target.txt": "rouge\n\n" + "une maison " * 550 + "\n",
        "links.txt": "\n\n0-0 1099-1099\n",
    }
    clean = run(command)
    caplog.clear()
    found = run(command, {name: lines + FILES[name] for name, lines in added.items()})
    if command.startswith("align"):
        assert (found[0] + found[1].decode()).split("\n")[:3] == ["", "", ""]
    elif command.startswith(("train", "prepare", "rescore")):
        assert "2 with an empty side, 1 too long" in caplog.text
    else:
        assert [bool(part) for part in found] == [bool(part) for part in clean]


@pytest.mark.parametrize("command", [c for c in OF_TEXTS_ALONE if c.startswith(LINE_BY_LINE)])
def test_empty_and_very_long_lines_keep_their_places(run, command):
    name = command.split("--input ")[1].split()[0]
    lines = run(command, {name: "\n" + "house " * 5000 + "\n" + FILES[name]})[1].split(b"\n")
    assert lines[0] == b"" and len(lines[1].split()) >= 5000
    assert lines[2:] == run(command)[1].split(b"\n")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("lm.arpa", "\t", "  "),
        ("lm.arpa", "ngram (.)=", r"ngram  \1=     "),
        ("lm.arpa", "-0.7", "-7e-01"),
        ("lm.arpa", r"\A", "Made by a toolkit\n\n"),
        ("lm.arpa", "\n\n", "\n"),
        ("lm.arpa", "<unk>", "<UNK>"),
        ("phrases.txt", "\n", " ||| ||| {{Tree}} \n\n"),
        ("moses.ini", "\n", " \t# why\n  "),
        ("links.txt", r"(?m)^(\S+) (.*)", r"\2 \1 \1 "),
        ("lattices.plf", ",", " , "),
        ("lattices.plf", r"'(\w+)'", r'"\1"'),
    ],
)
def test_other_toolkits_spellings_change_nothing(run, name, old, new):
    text, count = re.subn(old, new, FILES[name])
    assert count
    for command in readers(name):
        assert run(command, {name: text}) == run(command), command


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("links.txt", "4-4", "4-5", "links.txt, line 2: link 4-5 is out of range"),
        ("links.txt", "3-3\n", "3-3 ||| -9.2\n", r"links.txt, line 1: '\|\|\|' is not a link"),
        ("lm.arpa", "\\end\\", "", "lm.arpa: is truncated"),
        ("lm.arpa", "-0.3\tmaison rouge\n", "", "lm.arpa, line 14: 3 2-grams follow"),
        ("phrases.txt", "0.9 0.8", "0.9 0.8 1", "phrases.txt, line 2: has 5 scores where 4"),
        ("phrases.txt", "red house", "red " * 1001, "line 4: has a phrase of over 1,000 words"),
        ("moses.ini", "0.2 0.2\n", "0.2\n", "moses.ini, line 22: TM0 has 4 scores but 3 weights"),
        ("lattices.plf", "0.5,1", "-0.5,1", "lattices.plf, line 1: node 1: .*--log-scores"),
        ("lattices.plf", "0.3,2", "0.3,3", "lattices.plf, line 1: node 1: .*past the final node"),
        ("lattices.plf", "0.3,2", "0.3,0", "lattices.plf, line 1: node 1: .*from 1 up"),
        ("lattices.plf", "(('café',1,1),)", "()", "lattices.plf, line 3: node 1: .*dead end"),
        ("weights.json", '"TM0"', '"LM0"', 'weights.json: .*"LM0" is given twice'),
        ("weights.json", "0.5", "1e31", "weights.json: the weights of LM0"),
    ],
)
def test_mistakes_are_named_by_every_reader(run, name, old, new, message):
    for command in readers(name):
        with pytest.raises(InputError, match=message):
            run(command, {name: FILES[name].replace(old, new, 1)})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"LM0= (\S+) TM0=", r" LM0: \1 TM0:"),
        (r"(\|\|\| LM0.*) \|\|\| (0-0 1-1)", r"||| \2 ||| WordScores= -1 -2 \1"),
        (r"(\|\|\| LM0.*) \|\|\| 0-0 1-1", r"||| 0.25,0.75 1,1e-05 \1"),
    ],
    ids=["old Moses", "Marian", "Marian with soft links"],
)
def test_other_decoders_lists(run, old, new):
    text, count = re.subn(old, new, FILES["lists.nbest"])
    assert count
    for command in readers("lists.nbest"):
        found = run(command, {"lists.nbest": text})
        if command.startswith("rescore score"):  # It keeps each line, and adds to its features.
            assert re.sub(r"IBM1=[^|]*", "", found[1].decode()) == text
        else:
            assert found == run(command), command


def test_a_skipped_list_is_reported_and_shifts_nothing(run, caplog):
    text = re.sub(r"(?m)^2 .*\n", "", FILES["lists.nbest"])
    for command in readers("lists.nbest"):
        caplog.clear()
        found = run(command, {"lists.nbest": text})[1].split(b"\n")
        assert "no hypotheses for 1 of 6 sentences (the first is id 2)" in caplog.text
        if command.startswith(("rescore rerank", "rescore mbr", "rescore oracle")):
            clean = run(command)[1].split(b"\n")
            assert found == [*clean[:2], b"", *clean[3:]]


def test_the_escapes_of_moses_tokenizer_are_undone_for_models_without_them(run):
    plain = FILES["lists.nbest"].replace("la maison", "l' maison \"")
    escaped = plain.replace("'", "&apos;").replace('"', "&quot;")
    score = "rescore score rescorer --source source.txt --nbest lists.nbest"
    for command in score, f"{score} --tokenized":
        found = run(command, {"lists.nbest": escaped})[0]
        expected = run(command, {"lists.nbest": plain})[0]
        assert found == expected.replace("'", "&apos;").replace('"', "&quot;")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rescore rerank --nbest lists.nbest --weights combination.json", "for `combine run`"),
        ("combine run --one-best guess.txt --weights weights.json", "`combine tune` wrote"),
        ("add-models stack --table lm.native --output out", "language model, not a phrase table"),
        ("add-models stack --table lm.arpa --output out", "lm.arpa, line 1: has no scores"),
        ("add-models stack --lm bound.maxent --output out", "reordering model, not a language"),
        ("recase apply stack", "stack: has no recaser.json; .*`recase train`"),
        ("translate rescorer", "rescorer: has no system.json"),
        ("translate moses.ini", "moses.ini: is not a folder; .*`import-moses`"),
        ("translate stak", "stak: does not exist"),
        ("lm score lm.arpa lm.native", "lm.native, line 1: is not UTF-8 text, but .* a model"),
        ("prune stack --text /dev/null --output out", "has no words"),
        ("prune table --text /dev/null --output out", "has no words"),
    ],
)
def test_a_wrong_kind_of_file_is_explained(run, command, message):
    with pytest.raises(InputError, match=message):
        run(command)


@pytest.mark.parametrize("command", [c for c in COMMANDS if files_of(c)])
def test_a_folder_for_a_file_is_named(run, command):
    for name in files_of(command):
        with pytest.raises((InputError, IsADirectoryError), match="recaser"):
            run(renamed(command, name, "recaser"))


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("text", "a\nred " + "house " * 20_000, "'red house .* has 20,001 words"),
        ("confusion", "a 1\n\nred 1\n" + "house 1 " * 2001, "'red house .* 2,001 arcs from one"),
        ("confusion", ("a 1 " * 2000 + "\n") * 501, "has 1,002,000 arcs, and the limit"),
    ],
    ids=["words", "arcs of a node", "arcs"],
)
def test_inputs_past_the_limits_are_refused(run, format, text, message):
    with pytest.raises(InputError, match=message):
        run(f"translate stack --input-format {format}", stdin=text)


def test_lists_past_the_limits_are_refused(run):
    floored = FILES["lists.nbest"].replace("LM0= -8", "LM0= -3e38", 1)
    with pytest.raises(InputError, match="give it a floor"):
        run("rescore tune --nbest - --reference target.txt --output out", stdin=floored)
    with pytest.raises(InputError, match="line 3: sentence id 1999998 skips over 1,000,000"):
        run("rescore mbr --nbest -", stdin="".join(f"{n * 999_999} ||| a\n" for n in range(300)))
    with pytest.raises(InputError, match="where a finite number is expected"):  # in linear time
        run("rescore mbr --nbest -", stdin=f"0 ||| a ||| {'1' * 500_000}x ||| 0")


def test_a_message_quotes_little_of_a_huge_word(run):
    with pytest.raises(InputError, match=r"line 1: 'x+ \.\.\. x+' is not a number$") as refusal:
        run("prune - --limit 1 --output out", stdin="a ||| b ||| " + "x" * 100_000)
    assert len(str(refusal.value)) < 1000
