"""Random transformers models and tokenizers, small enough to build in each test."""

import string

import pytest
import torch

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
VOCABULARY = 128
_DECODER = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_LLAMA = _DECODER | {"intermediate_size": 24, "num_key_value_heads": 1, "head_dim": 8}
_BART = {"d_model": 16, "decoder_start_token_id": 2, "init_std": 0.3} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 24))
}
_T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2}
CAUSAL = {
    "gpt2": _DECODER,
    "llama": _LLAMA,
    "mistral": _LLAMA | {"sliding_window": 3},
    "gemma2": _LLAMA | {"sliding_window": 3, "final_logit_softcapping": 2.0},
    "mixtral": _LLAMA | {"num_local_experts": 3},
    "bloom": _DECODER,
    "opt": _DECODER | {"ffn_dim": 24, "word_embed_proj_dim": 8, "init_std": 0.3},
    "mamba": {"hidden_size": 16, "num_hidden_layers": 2, "state_size": 4},
}
ENCODER_DECODERS = {
    "t5": _T5 | {"decoder_start_token_id": 1},
    "marian": _BART | {"decoder_start_token_id": 1, "decoder_vocab_size": VOCABULARY},
    "bart": _BART,
    "mbart": _BART,
    "m2m_100": _BART,
}
_OTHERS = {
    "roberta": _DECODER | {"intermediate_size": 24, "initializer_range": 0.02},
    "fsmt": _BART | {"src_vocab_size": VOCABULARY, "tgt_vocab_size": VOCABULARY},
}


def model(kind, **changes):
    common = {"vocab_size": VOCABULARY, "initializer_range": 0.3}
    common |= {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    settings = common | (CAUSAL | ENCODER_DECODERS | _OTHERS)[kind] | changes
    config = transformers.AutoConfig.for_model(kind, **settings)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        if config.is_encoder_decoder:
            return transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
        return transformers.AutoModelForCausalLM.from_config(config).eval()


def tokenizer(template="$A </s>", **settings):
    """One token per character."""
    pieces = [*SPECIAL, *string.ascii_letters, *" \n.,:?'"]
    ids = {piece: number for number, piece in enumerate(pieces)}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(ids, [], unk_token="<unk>"))
    backend.decoder = tokenizers.decoders.Fuse()
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single=template, special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    names = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), SPECIAL, strict=True))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **names, **settings)


def multilingual_tokenizer(kind):
    """NLLB's or one of mBART's own classes, over single letters."""
    pieces = [*SPECIAL, "▁", *string.ascii_lowercase]
    if kind == "NllbTokenizer":
        ids = {piece: number for number, piece in enumerate(pieces)}
        codes = ["eng_Latn", "fra_Latn", "deu_Latn"]
        return transformers.NllbTokenizer(vocab=ids, merges=[], extra_special_tokens=codes)
    return getattr(transformers, kind)(vocab=[(piece, -1.0) for piece in pieces])


def save(folder, model, tokenizer):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
