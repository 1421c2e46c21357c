import math
import random

import pytest
import torch

from mt_torch import InputError, NGramModel
from mt_torch.lm import NGramLogitsProcessor, PieceLM, fit_on_pieces
from tests import tiny_transformers as tiny

_DRAW = random.Random(0)
TEXT = [" ".join(_DRAW.choices(["ab", "abc", "cab", "d", "é"], k=3)) for _ in range(60)]
PREFIXES = ["", "a", "ab ab", "cab d ", "zab", "abz", "d é", "dddd"]


@pytest.fixture(scope="module")
def tokenizer():
    return tiny.tokenizer("$A")


@pytest.fixture(scope="module")
def model(tokenizer):
    return fit_on_pieces(TEXT, tokenizer, order=4, device="cpu")


def words(tokenizer, ids):
    return [piece.replace(" ", "<U+0020>") for piece in tokenizer.convert_ids_to_tokens(ids)]


def last_score(model, tokenizer, ids, token):
    """By scoring the whole sentence."""
    is_end = token in tokenizer.encode("</s>\n")
    last = [] if is_end else ["<unk>"] if token < 4 else words(tokenizer, [token])
    line = " ".join([*words(tokenizer, ids), *last]) + "\n"
    return model.score_words(model.encode(line.encode())).values[len(ids)].item()


@pytest.mark.parametrize("settings", [{"order": 1}, {"order": 3}, {"order": 5, "prune": "0,2,4"}])
def test_next_scores_equal_those_of_whole_sentences(tokenizer, settings, device):
    model = fit_on_pieces(TEXT, tokenizer, device=device, **settings)
    lm = PieceLM(model, tokenizer)
    ids = tokenizer(PREFIXES, padding=True, padding_side="left", return_tensors="pt").input_ids
    states = stepped = lm.start(len(ids))
    for column in ids.T:
        stepped = lm.advance(stepped, column)
    assert lm.advance(states, ids).tolist() == stepped.tolist()
    scores = lm.next_scores(stepped, len(tokenizer) + 2).tolist()
    for prefix, row in zip(map(tokenizer.encode, PREFIXES), scores, strict=True):
        tokens = [*range(len(tokenizer)), 3, 3]
        expected = [last_score(model, tokenizer, prefix, token) for token in tokens]
        assert row == pytest.approx(expected, abs=1e-5)
    assert lm.next_scores(lm.start(0)).shape == (0, len(tokenizer))


def test_next_scores_equal_kenlms(model, tokenizer, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    model.save(tmp_path / "lm.arpa")
    peer, lm = kenlm.Model(str(tmp_path / "lm.arpa")), PieceLM(model, tokenizer)
    tokens = [token for token in range(2, len(tokenizer)) if tokenizer.decode([token]) != "\n"]
    for ids in map(tokenizer.encode, PREFIXES):
        found = lm.next_scores(lm.advance(lm.start(1), torch.tensor([ids])))[0, tokens]
        lines = [" ".join(words(tokenizer, [*ids, token])) for token in tokens]
        expected = [list(peer.full_scores(line, eos=False))[-1][0] for line in lines]
        assert found.tolist() == pytest.approx(expected, abs=1e-4)


def test_an_end_or_a_line_break_starts_a_sentence(model, tokenizer):
    lm = PieceLM(model, tokenizer, end_tokens=tokenizer.encode("?"))
    texts = ["a", "cd</s>a", "cd\na", "cd?a", "<s>a<pad>"]
    states = [lm.advance(lm.start(1), torch.tensor([tokenizer.encode(text)])) for text in texts]
    assert len({state.item() for state in states}) == 1


@pytest.mark.parametrize("kind", ["marian", "bart", "gpt2"])
def test_beam_scores_are_the_sum_of_both_models(model, tokenizer, kind):
    """BART starts with the end token and a forced one, and GPT-2 after a padded prompt."""
    neural, weight = tiny.model(kind), 2.0
    batch = tokenizer(["a cat", "do"], padding=True, padding_side="left", return_tensors="pt")
    prompt = batch.input_ids.shape[1] if kind == "gpt2" else 0
    options = {"num_beams": 4, "num_return_sequences": 4, "max_new_tokens": 30, "length_penalty": 0}
    options |= {"forced_bos_token_id": 0} if kind == "bart" else {}
    processor = NGramLogitsProcessor(model, tokenizer, weight, prompt_length=prompt)
    output = neural.generate(
        batch.input_ids,
        attention_mask=batch.attention_mask,
        logits_processor=[processor],
        suppress_tokens=[*tokenizer.encode("\n<pad>"), *range(len(tokenizer), tiny.VOCABULARY)],
        return_dict_in_generate=True,
        output_scores=True,
        output_logits=True,
        **options,
    )
    steps = neural.compute_transition_scores(
        output.sequences, output.logits, output.beam_indices, normalize_logits=True
    )
    forced = int(kind == "bart")
    for row, sequence in enumerate(output.sequences[:, (prompt or 1) + forced :].tolist()):
        line = " ".join(words(tokenizer, sequence[: sequence.index(2)]))
        expected = steps[row, forced:].sum() + weight * math.log(10) * model.score([line])[0]
        assert output.sequences_scores[row].item() == pytest.approx(expected.item(), abs=1e-3)


def test_sampling_continues_a_prompt_as_the_lm_would(tokenizer):
    model = fit_on_pieces(["the cat sat", "a dog ran off"] * 20, tokenizer, order=6, device="cpu")
    batch = tokenizer(["the c", "a d"], padding=True, padding_side="left", return_tensors="pt")
    processors = [NGramLogitsProcessor(model, tokenizer, 50)]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        output = tiny.model("llama").generate(
            batch.input_ids,
            attention_mask=batch.attention_mask,
            logits_processor=processors,
            do_sample=True,
            max_new_tokens=20,
            eos_token_id=tokenizer.encode("</s>\n"),
        )
    texts = tokenizer.batch_decode(output, skip_special_tokens=True)
    assert [text.strip() for text in texts] == ["the cat sat", "a dog ran off"]


def test_a_model_of_other_units_is_refused(model, tokenizer):
    with pytest.raises(InputError, match="not pieces of this tokenizer"):
        PieceLM(NGramModel.fit(TEXT, order=2, device="cpu"), tokenizer)
    lm = PieceLM(model, tokenizer)
    with pytest.raises(InputError, match="2 states, but 3 rows"):
        lm.advance(lm.start(2), torch.tensor([4, 5, 6]))
    with pytest.raises(InputError, match="come from `start`"):
        lm.next_scores(torch.tensor([4, 5, 6]))
