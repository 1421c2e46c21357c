import json
import random

import pytest
import torch
from safetensors.torch import load_file, save_file

from mt_torch import InputError, Rescorer
from mt_torch.rescore import CausalLM, TranslationModel
from mt_torch.rescore.shared_prefixes import PrefixScorer
from tests import tiny_transformers as tiny
from tests.rescore import toy


def random_lists():
    """Shared prefixes, repeats, empty text, and one hypothesis under several sources."""
    draw = random.Random(0)
    pairs = [
        (source, "".join(draw.choices(["a", "ab", "cab", "b a"], k=draw.randrange(4))))
        for source in ("the cat", "a dog barks", "", "the cow")
        for _ in range(7)
    ]
    draw.shuffle(pairs)
    return [list(side) for side in zip(*pairs, strict=True)]


SOURCES, HYPOTHESES = random_lists()


@torch.no_grad()
def plain_continuation(model, ids, given=1):
    ids = torch.tensor(ids, device=model.device)
    scores = model(ids[None, :-1]).logits[0].log_softmax(1).gather(1, ids[1:, None])
    return scores[given - 1 :].sum().item()


def plain_lm(model, tokenizer, line, context=1024):
    ids = [tokenizer.bos_token_id, *tokenizer.encode(line + "\n", add_special_tokens=False)]
    firsts = range(0, len(ids) - 1, context)
    return sum(plain_continuation(model, ids[first : first + context + 1]) for first in firsts)


@torch.no_grad()
def plain_translation(model, tokenizer, source, target, scored=slice(None)):
    """The model makes its decoder's input from the labels, as in training."""
    batch = tokenizer(source, text_target=target, return_tensors="pt")
    logits = model(batch.input_ids, labels=batch.labels).logits[0]
    return logits.log_softmax(1).gather(1, batch.labels.T)[scored].sum().item()


def check_in_any_batch(feature, expected, monkeypatch):
    for prefixes in 1000, 25, 1:
        monkeypatch.setattr(PrefixScorer, "batch_prefixes", lambda _, size=prefixes: size)
        assert feature(SOURCES, HYPOTHESES).tolist() == pytest.approx(expected, abs=1e-3)
    assert feature([], []).shape == (0,)


@pytest.mark.parametrize("kind", tiny.CAUSAL)
def test_a_causal_lm_equals_one_sentence_at_a_time(kind, monkeypatch):
    pair = tiny.model(kind), tiny.tokenizer()
    expected = [plain_lm(*pair, line) for line in HYPOTHESES]
    check_in_any_batch(CausalLM(pair), expected, monkeypatch)


def test_a_text_beyond_the_context_is_scored_in_pieces(monkeypatch):
    pair = tiny.model("gpt2", n_positions=6), tiny.tokenizer()
    expected = [plain_lm(*pair, line, context=6) for line in HYPOTHESES]
    check_in_any_batch(CausalLM(pair), expected, monkeypatch)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("kind", tiny.ENCODER_DECODERS)
def test_a_translation_model_equals_one_pair_at_a_time(kind, reverse, monkeypatch):
    pair = tiny.model(kind), tiny.tokenizer("<s> $A </s>" if kind == "bart" else "$A </s>")
    sides = (HYPOTHESES, SOURCES) if reverse else (SOURCES, HYPOTHESES)
    scored = slice(1 if kind == "bart" else 0, None)
    expected = [
        plain_translation(*pair, f"say {read}:", written, scored)
        for read, written in zip(*sides, strict=True)
    ]
    feature = TranslationModel(pair, reverse=reverse, prompt="say {text}:")
    check_in_any_batch(feature, expected, monkeypatch)


@pytest.mark.parametrize(
    ("kind", "tokenizer", "codes", "scored"),
    [
        ("m2m_100", "NllbTokenizer", ("deu_Latn", "fra_Latn"), slice(1, None)),
        ("mbart", "MBart50Tokenizer", ("de_DE", "fr_XX"), slice(1, None)),
        ("mbart", "MBartTokenizer", ("de_DE", "fr_XX"), slice(-1)),
    ],
)
def test_language_codes_are_given_and_not_scored(kind, tokenizer, codes, scored):
    pair = tiny.model(kind), tiny.multilingual_tokenizer(tokenizer)
    forward, reverse = (TranslationModel(pair, codes=codes, reverse=way) for way in (False, True))
    for feature, order in (forward, 1), (reverse, -1):
        pair[1].src_lang, pair[1].tgt_lang = codes[::order]
        expected = plain_translation(*pair, *("ein hund", "un chien")[::order], scored)
        assert feature(["ein hund"], ["un chien"]).item() == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="needs language codes"):
        TranslationModel(pair)
    with pytest.raises(InputError, match=f"no language code 'fr'; give codes such as '{codes[1]}'"):
        TranslationModel(pair, codes=(codes[0], "fr"))


def test_fsmt_has_a_vocabulary_for_each_side(tmp_path):
    for name, pieces in ("source", "abcd"), ("target", "dcba"):
        words = [*tiny.SPECIAL, *(f"{piece}</w>" for piece in pieces)]
        (tmp_path / name).write_text(json.dumps({word: n for n, word in enumerate(words)}))
    (tmp_path / "merges").write_text("")
    files = (str(tmp_path / name) for name in ("source", "target", "merges"))
    model, tokenizer = tiny.model("fsmt"), tiny.transformers.FSMTTokenizer(["en", "de"], *files)
    source, target = torch.tensor([[4, 5, 2]]), torch.tensor([[2, 7, 7, 5, 2]])
    logits = model(source, decoder_input_ids=target[:, :-1], use_cache=False).logits[0]
    expected = logits.log_softmax(1).gather(1, target[:, 1:].T).sum().item()
    found = TranslationModel((model, tokenizer))(["a b", "a b", "c"], ["a a c", "a", "b"])
    assert found[0].item() == pytest.approx(expected, abs=1e-3)


def test_codes_choose_the_prefix_of_t5_or_marian():
    tasks = {"translation_en_to_fr": {"prefix": "in French: "}}
    t5 = tiny.model("t5", task_specific_params=tasks), tiny.tokenizer()
    marian = tiny.model("marian"), tiny.tokenizer()
    marian[1].supported_language_codes = [">>es<<", ">>fr<<"]
    for pair, prefix in (t5, "in French: "), (marian, ">>fr<< "):
        found = TranslationModel(pair, codes=("en", "fr"))(["yes"], ["oui"]).item()
        assert found == pytest.approx(plain_translation(*pair, prefix + "yes", "oui"), abs=1e-3)
        with pytest.raises(InputError, match="needs language codes"):
            TranslationModel(pair)
        with pytest.raises(InputError, match="has no language code"):
            TranslationModel(pair, codes=("en", "fr"), reverse=True)


@pytest.mark.parametrize("chat", [False, True])
def test_a_causal_lm_translates_after_its_prompt(chat, monkeypatch):
    template = (
        "{% for turn in messages %}<s>{{ turn.role[0] }}:{{ turn.content }}</s> {% endfor %}"
        "{% if add_generation_prompt %}<s>a:{% endif %}"
    )
    model, tokenizer = tiny.model("llama"), tiny.tokenizer("$A", chat_template=template)
    before, after = ("<s>u:{}?</s> <s>a:", "</s>") if chat else ("<s>{}?", "\n")
    prompts = [tokenizer.encode(before.format(source)) for source in SOURCES]
    expected = [
        plain_continuation(model, prompt + tokenizer.encode(line + after), len(prompt))
        for prompt, line in zip(prompts, HYPOTHESES, strict=True)
    ]
    feature = TranslationModel((model, tokenizer), prompt="{text}?", chat=chat)
    check_in_any_batch(feature, expected, monkeypatch)
    with pytest.raises(InputError, match="needs a prompt"):
        TranslationModel((model, tokenizer))


def test_each_source_and_each_prefix_is_computed_once(monkeypatch):
    model = tiny.model("marian")
    feature = TranslationModel((model, tiny.tokenizer()))
    rows, linear = {}, torch.nn.functional.linear

    def counting(inputs, weights, bias):
        rows[id(weights)] = rows.get(id(weights), 0) + inputs[..., 0].numel()
        return linear(inputs, weights, bias)

    monkeypatch.setattr(torch.nn.functional, "linear", counting)
    feature(["abcd"] * 3, ["xyz", "xyw", "xv"])
    source, prefixes = len("abcd") + 1, len(["", "x", "xy", "xyz", "xyw", "xv"])
    assert set(rows.values()) == {source, prefixes}


def test_a_model_in_training_is_left_so_and_scored_without_dropout():
    pair = tiny.model("gpt2"), tiny.tokenizer()
    expected = plain_lm(*pair, "abc")
    pair[0].train()
    assert CausalLM(pair)([""], ["abc"]).item() == pytest.approx(expected, abs=1e-3)
    assert pair[0].training
    assert plain_lm(pair[0].eval(), pair[1], "abc") == expected


def test_text_that_a_model_cannot_read_is_refused():
    feature = TranslationModel((tiny.model("marian", max_position_embeddings=9), tiny.tokenizer()))
    assert feature(["a" * 8], ["b" * 8]).isfinite().all()
    with pytest.raises(InputError, match="at most 9 tokens, and needs 10 for 'aaa'"):
        feature(["aaa"], ["b" * 9])
    with pytest.raises(InputError, match="another model's tokenizer"):
        CausalLM((tiny.model("gpt2", vocab_size=20), tiny.tokenizer()))([""], ["z"])


@pytest.mark.parametrize(
    ("kind", "cause"), [("roberta", "sees the words"), ("marian", "an encoder-decoder")]
)
def test_only_a_causal_lm_is_taken_as_one(kind, cause, tmp_path):
    tiny.save(tmp_path, tiny.model(kind), tiny.tokenizer())
    with pytest.raises(InputError, match=f"cannot be loaded as a causal LM .*{cause}"):
        CausalLM(tmp_path, "cpu")


@pytest.mark.parametrize(("kind", "feature"), [("gpt2", CausalLM), ("t5", TranslationModel)])
def test_an_incomplete_model_is_refused(kind, feature, tmp_path):
    tiny.model(kind).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="tokenizer"):
        feature(tmp_path, "cpu")
    tiny.tokenizer().save_pretrained(tmp_path)
    path = tmp_path / "model.safetensors"
    weights = {name: values.clone() for name, values in load_file(path).items()}
    name = min(weights)
    for others in {name: torch.zeros(3)}, {}:
        save_file({key: weights[key] for key in weights if key != name} | others, path)
        with pytest.raises(InputError, match=f"missing or misshapen, as {name} is"):
            feature(tmp_path, "cpu")


def test_the_command_gives_what_python_does(cli, device, tmp_path):
    lm, t5 = ((tiny.model(kind), tiny.tokenizer()) for kind in ("gpt2", "t5"))
    tiny.save(tmp_path / "lm", *lm), tiny.save(tmp_path / "t5", *t5)
    toy.rescorer().save(tmp_path / "models")
    (tmp_path / "source").write_text("yes , sir\n")
    rescorer = Rescorer().add_feature("CausalLM", CausalLM(lm))
    rescorer.add_feature("Translation", TranslationModel(t5, prompt="fr: "))
    rescorer.add_feature("ReverseTranslation", TranslationModel(t5, prompt="en: ", reverse=True))
    command = ["rescore", "score", "--source", tmp_path / "source", "--nbest", "-"]
    command += ["--features", "Length", "--device", device, "--causal-lm", tmp_path / "lm"]
    command += ["--translation-model", tmp_path / "t5", "--prompt", "fr: "]
    command += ["--reverse-model", tmp_path / "t5", "--reverse-prompt", "en: "]
    for options, source, hypothesis in (
        ([], "yes , sir", "oui , merci ."),
        ([tmp_path / "models"], "yes , sir", "Oui, merci."),
        ([tmp_path / "models", "--detokenize", "none"], "yes , sir", "oui , merci ."),
        (["--detokenize", "en,fr"], "Yes, sir", "Oui, merci."),
    ):
        output = cli(*command, *options, stdin="0 ||| oui , merci .\n")
        assert output.startswith("0 ||| oui , merci . ||| ")
        for name, function in rescorer.functions.items():
            found = json.loads(output.split(f" {name}= ")[1].split()[0])
            assert found == pytest.approx(function([source], [hypothesis]).item(), abs=1e-3)


def from_hub(feature, name, **settings):
    try:
        return feature(name, "cpu", **settings)
    except InputError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(f"the Hub is out of reach: {error}")


def test_published_models():
    lines = ["Le chien est ici.", "", "Le chien est là.", "Le chien est ici.", "Oui"]
    lm = from_hub(CausalLM, "distilbert/distilgpt2")
    expected = [plain_lm(lm.model, lm.tokenizer, line) for line in lines]
    assert lm([""] * 5, lines).tolist() == pytest.approx(expected, abs=1e-3)
    t5 = from_hub(TranslationModel, "google-t5/t5-small", codes=("en", "fr"))
    prompt = "translate English to French: The dog is here."
    expected = [plain_translation(t5.model, t5.tokenizer, prompt, line) for line in lines]
    assert t5(["The dog is here."] * 5, lines).tolist() == pytest.approx(expected, abs=1e-3)
