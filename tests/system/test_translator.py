import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from mt_torch import InputError, NBest, Translator
from mt_torch.kernels.devices import BatchSize
from mt_torch.system import inputs

SENTENCES = [" ".join(random.Random(n).choices("abcdu", k=n % 13)) for n in range(60)]
INPUT = "".join(f"{sentence}\n" for sentence in SENTENCES)


def test_chunks_order_threads_and_device_change_nothing(device, system, cli, monkeypatch):
    expected = Translator.load(system, "cpu").translate(SENTENCES)
    translator = Translator.load(system, device)
    assert translator(SENTENCES[::-1]) == expected[::-1]
    assert translator.translate([]) == translator.nbest([], 5).best() == []
    monkeypatch.setattr(inputs, "_CHUNK_CHARACTERS", BatchSize(200, 200))
    assert translator.nbest(iter(SENTENCES), 3).best() == expected
    output = cli("translate", system, "--threads", 1, "--device", device, stdin=INPUT)
    assert output.split("\n")[:-1] == expected


def test_lists_are_written_beside_the_translations(system, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_CHUNK_CHARACTERS", BatchSize(200, 200))
    options = ["--nbest", 4, "--segmentation", "--alignment", "--nbest-file"]
    output = cli("translate", system, *options, tmp_path / "lists", stdin=INPUT)
    written = NBest.read(tmp_path / "lists")
    expected = Translator.load(system).nbest(SENTENCES, 4, alignment=True).to("cpu")
    assert written.best() == output.split("\n")[:-1]
    assert written.tolist() == expected.tolist()
    assert written.alignment.tolist() == expected.alignment.tolist()
    torch.testing.assert_close(written["LM1"], expected["LM1"], rtol=1e-5, atol=0)
    assert cli("translate", system, *options, "-", stdin=INPUT) == (tmp_path / "lists").read_text()


def test_search_options(system, cli):
    def lists(*options):
        options = [*options, "--nbest", 500, "--nbest-file", "-"]
        lines = cli("translate", system, *options, stdin="p q 7\n").splitlines()
        return sorted(line.split("|||")[1].strip() for line in lines)

    assert lists("--distortion-limit", 0) == lists("--ibm-window", 1) == ["p q 7"]
    assert len(lists("--distortion-limit", -1)) == 6
    assert len(lists("--beam", 1)) == 1
    assert lists("--unknown", "drop") == ["7"]
    assert lists("--unknown", "drop", "--no-distinct") == ["7"] * 6


def test_weights_change_without_reloading(system):
    translator = Translator.load(system)
    before = translator.translate(SENTENCES)
    translator.weights = {"WordPenalty0": [-20]}
    assert len(" ".join(translator.translate(SENTENCES))) > len(" ".join(before))
    with pytest.raises(InputError, match="TM0 has 2 scores but 1 weights"):
        translator.weights = {"TM0": [1]}


def test_the_state_dict_holds_the_weights(system):
    changed, fresh = Translator.load(system), Translator.load(system)
    changed.weights = {"WordPenalty0": [-20]}
    fresh.load_state_dict(changed.state_dict())
    assert fresh.weights == changed.weights


def test_a_line_of_5000_tokens_among_short_ones(system):
    translations = Translator.load(system).translate(["u", "u " * 5000, "u"], beam=40)
    assert [len(line.split()) for line in translations] == [1, 5000, 1]


def test_a_second_process_answers_line_by_line_and_compiles_nothing(system):
    expected = Translator.load(system, "cpu").translate(["a b", "", "c u"])
    command = [Path(sys.executable).with_name("mt-torch"), "translate", system, "--device", "cpu"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        for sentence, translation in zip(["a b", "", "c u"], expected, strict=True):
            print(sentence, file=process.stdin, flush=True)
            assert process.stdout.readline() == translation + "\n"
        assert process.communicate() == ("", "")
    assert process.returncode == 0


def test_output_that_is_cut_short_is_an_error(system, tmp_path):
    Translator.load(system, "cpu").translate(["u"])  # The command may not write compiled kernels.
    command = [Path(sys.executable).with_name("mt-torch"), "translate", system, "--device", "cpu"]
    limited = ["sh", "-c", 'ulimit -f 1; PYTHONUNBUFFERED=1 "$@" > output', "sh", *command]
    result = subprocess.run(limited, input=b"u\n" * 9000, cwd=tmp_path, capture_output=True)
    assert result.returncode != 0
    assert result.stderr.startswith(b"error: File too large")


def test_an_error_is_one_line(cli_process, tmp_path):
    result = cli_process("translate", tmp_path, "--device", "cpu")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"error: {tmp_path}: has no system.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "newer format version 99"),
        ({"search": {"beam": "wide"}}, "beam must be a whole number"),
        ({"search": {"bean": 5}}, "bean"),
        ({"features": {"TM0": {}}}, "lacks the setting 'kind'"),
        ({"features": {"TM0": {"kind": "os.system"}}}, "no kind of feature called os.system"),
        ({"languages": {"target": None}}, "lacks the setting 'languages.source'"),
        ({"weights": {"TM0": [1]}}, "no weights for .*LM0"),
    ],
)
def test_damaged_settings_are_refused(system, change, message):
    path = system / "system.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=f"system.json: .*{message}"):
        Translator.load(system)


def test_a_damaged_model_is_refused(system):
    path = system / "table-0.safetensors"
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    with pytest.raises(InputError, match=r"table-0.safetensors: is damaged"):
        Translator.load(system)
