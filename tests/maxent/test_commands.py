import math
import socket

import pytest
import torch

from mt_torch import InputError, ReorderingModel
from mt_torch.maxent.classifier import EventFile


def options(files):
    return [item for name, path in files.items() for item in (f"--{name}", path)]


@pytest.mark.usefixtures("device")
def test_train_evaluate_predict_export(cli, cli_process, corpus, tmp_path):
    model = tmp_path / "model"
    report = cli("maxent", "train", *options(corpus), "--kind", "bracket", "--output", model)
    assert "Held out: bracketing" in report and "source.left.first=at" in report
    assert "Evaluated: order" in cli("maxent", "evaluate", model, *options(corpus))
    assert cli("maxent", "export", model).startswith("<bias>\tinverted\t")

    rows = [
        row.split("\t") for row in cli("maxent", "predict", model, *options(corpus)).splitlines()
    ]
    assert rows[-1][0] == "120"
    assert all((row[5] == "inverted") == (float(row[6]) > 0.5) for row in rows)
    listed = "\n".join([" ||| ".join(rows[0][1:5]), "", "\t".join(rows[1][1:5])])
    result = cli_process(
        "maxent", "predict", model, stdin=listed, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert result.stdout.splitlines() == [rows[0][6], "", rows[1][6]]
    assert "torch" in result.stderr and "lightning" not in result.stderr
    with pytest.raises(InputError, match="line 2: a pair of blocks"):
        cli("maxent", "predict", model, stdin="\na ||| b ||| c\n")


def test_predict_lists_the_examples_that_evaluate_uses(cli, corpus, tmp_path):
    model = ReorderingModel.fit(**corpus, per_gap=1, variance=0.01)
    model.save(tmp_path / "model")
    lines = cli("maxent", "predict", tmp_path / "model", *options(corpus)).splitlines()
    rows = [(row[5], float(row[6]), float(row[7])) for row in (line.split("\t") for line in lines)]
    losses = [-weight * math.log(p if order == "inverted" else 1 - p) for order, p, weight in rows]
    report = model.evaluate(**corpus)["order"]
    assert len(rows) == report.events
    assert sum(losses) / sum(row[2] for row in rows) == pytest.approx(report.log_loss, rel=1e-4)


def test_two_processes_reach_the_same_model(cli_process, corpus, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    interface = socket.if_indextoname(1)  # Loopback.
    env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": interface}
    arguments = "--kind", "bracket", "--processes", 2, "--device", "cpu", "--threads", 1
    path = tmp_path / "model"
    result = cli_process("maxent", "train", *options(corpus), *arguments, "--output", path, env=env)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Held out: order") == 1
    alone = ReorderingModel.fit(**corpus, device="cpu", kind="bracket").state_dict()
    torch.testing.assert_close(ReorderingModel.load(path).state_dict(), alone, atol=0.05, rtol=0)


def test_events_with_three_classes(cli, tmp_path):
    model, events = tmp_path / "model", tmp_path / "events"
    events.write_text("sun hot dry\nrain wet\n\nsnow cold wet\n" * 20)
    assert "snow" in cli("maxent", "train", "--events", events, "--output", model)
    assert "100.0%" in cli("maxent", "evaluate", model, "--events", events)
    assert len(cli("maxent", "export", model).splitlines()) == 3 * 5
    lines = cli("maxent", "predict", model, stdin="? cold wet new\n\n? hot\n").splitlines()
    assert [line.split("\t")[0] for line in lines] == ["snow", "", "sun"]
    assert sum(map(float, lines[0].split("\t")[1::2])) == pytest.approx(1, abs=1e-5)
    with pytest.raises(InputError, match="line 2: the class 'fog'"):
        cli("maxent", "evaluate", model, "--events", "-", stdin="sun hot\nfog wet\n")
    with pytest.raises(InputError, match="has 1 classes"):
        cli("maxent", "train", "--events", "-", "--output", model, stdin="sun hot\n")


def test_feature_values(tmp_path, device):
    def read(content, has_values=None):
        (tmp_path / "events").write_text(content)
        file = EventFile.read(tmp_path / "events", has_values)
        dense = file.features.to(device) @ torch.eye(len(file.names), device=device)
        return file.names.words, dense.tolist()

    assert read("y a:0.5 t=1:2:-1e1\nn a:2\n") == (["a", "t=1:2"], [[0.5, -10], [2, 0]])
    assert read("y w=: :3\nn\n") == (["w=:", ":3"], [[1, 1], [0, 0]])
    assert read("y a b:3\n", True) == (["a", "b"], [[1, 3]])
    assert read("y a b:3\n", False) == (["a", "b:3"], [[1, 1]])
    with pytest.raises(InputError, match=r"line 2: only some .* values or names"):
        read("y a\nn w=10:30\n")
    with pytest.raises(InputError, match=r"line 1: .* too large"):
        read("y a:1e99\n")
