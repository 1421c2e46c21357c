import pytest
import torch

from mt_torch import InputError
from mt_torch.rescore.causal_lm import CausalLM
from tests.rescore import toy

pytest.importorskip("transformers")
NAME = "distilbert/distilgpt2"


@pytest.fixture(scope="module")
def lm():
    try:
        return CausalLM(NAME, "cpu")
    except InputError as error:
        pytest.skip(f"the Hub is out of reach: {error}")


@torch.no_grad()
def plain_score(lm, line, context=1024):
    ids = [lm.tokenizer.bos_token_id, *lm.tokenizer.encode(line + "\n")]
    total = 0
    for first in range(0, len(ids) - 1, context):
        piece = torch.tensor(ids[first : first + context + 1])
        scores = lm.model(piece[None, :-1]).logits[0].log_softmax(1)
        total += scores.gather(1, piece[1:, None]).sum().item()
    return total


@pytest.mark.parametrize(("context", "batch_tokens"), [(1024, 300), (3, 8)])
def test_it_equals_one_sentence_at_a_time(lm, monkeypatch, context, batch_tokens):
    monkeypatch.setattr(lm, "context", context)
    monkeypatch.setattr(lm, "batch_tokens", batch_tokens)
    lines = ["The dog is here.", "", "Dog here is the.", "The dog is here.", "Yes"]
    expected = [plain_score(lm, line, context) for line in lines]
    assert lm([""] * 5, lines).tolist() == pytest.approx(expected, abs=1e-2)
    assert len(lm([], [])) == 0


def test_tokens_become_ordinary_text(lm, monkeypatch):
    monkeypatch.setattr(lm, "language", "en")
    found = lm(["", ""], ["we don 't , sir .", "We don't, sir."])
    assert found.tolist() == pytest.approx([plain_score(lm, "We don't, sir.")] * 2, abs=1e-2)


def test_the_command(cli, lm, tmp_path):
    toy.rescorer().save(tmp_path / "models")
    (tmp_path / "source").write_text("yes\n")
    score = [
        "rescore",
        "score",
        tmp_path / "models",
        "--source",
        tmp_path / "source",
        "--nbest",
        "-",
    ]
    output = cli(*score, "--features", "Length", "--causal-lm", NAME, stdin="0 ||| Oui\n")
    start, value = output.split(" CausalLM= ")
    assert start == "0 ||| Oui ||| Length= 1"
    assert float(value) == pytest.approx(plain_score(lm, "Oui"), abs=1e-2)
    with pytest.raises(InputError, match="cannot be loaded as a causal LM"):
        cli(*score, "--causal-lm", tmp_path)
