"""Turns sources and hypotheses into the models' tokens."""

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU
from mt_torch.languages import base_language
from mt_torch.preprocess.casing import lowercase
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.preprocess.tokenizer import MOSES_ESCAPE, undo_moses_escapes
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import byte_tensor
from mt_torch.tensors.vocabulary import Vocabulary

MAX_TOKENS = 10_000  # in a sentence; time and memory grow with the product of a pair's lengths


def text_settings(settings: RescorerSettings) -> tuple[TextSettings, TextSettings]:
    """Of the source and of the target."""
    return (
        TextSettings(settings.source_language, settings.tokenized, settings.casing, "source"),
        TextSettings(settings.target_language, settings.tokenized, settings.casing, "target"),
    )


def encode(text: Text, settings: TextSettings, known: Vocabulary) -> tuple[Text, Tensor]:
    """The models' tokens, and whether each line kept its words [L]. All is on the CPU.

    A line that is in the models' tokens already is left alone, since tokenizing twice does harm.
    """
    text = _escaped_like(text, known)
    spellings = _spellings(text.vocabulary)
    if settings.casing == "lower":
        spellings = lowercase(spellings, base_language(settings.language))
    respelled, cased = Vocabulary(byte_tensor(spellings.encode())), text
    if not respelled.spellings.equal(text.vocabulary.spellings):
        distinct, ids = Vocabulary.build(respelled.tokens)
        cased = Text(distinct, text.ids.with_values(ids.index_select(0, text.ids.values)))
    is_kept = torch.ones(len(text), dtype=torch.bool, device=CPU)
    if settings.tokenized:
        return cased, is_kept
    pipeline = TextPipeline(settings)
    is_kept[_raw_lines(text, respelled, pipeline, known)] = False
    raw = (~is_kept).nonzero().squeeze(1)
    if len(raw) == 0:
        return cased, is_kept
    tokens = Text.from_lines(pipeline.encode(text.select(raw).lines()))
    order = torch.arange(len(text), device=CPU)
    order[raw] = len(text) + torch.arange(len(raw), device=CPU)
    return Text.concatenate([cased, tokens]).select(order), is_kept


def _escaped_like(text: Text, known: Vocabulary) -> Text:
    """Undo the escapes of Moses' tokenizer, unless the models were trained on such text."""
    spellings = _spellings(text.vocabulary)
    if not MOSES_ESCAPE.search(spellings) or MOSES_ESCAPE.search(_spellings(known)):
        return text
    words = Text.from_bytes(undo_moses_escapes(spellings).encode())
    return Text(words.vocabulary, text.ids.with_values(words.ids.values[text.ids.values]))


def _spellings(vocabulary: Vocabulary) -> str:
    return vocabulary.spellings.numpy().tobytes().decode()


def _raw_lines(text: Text, cased: Vocabulary, pipeline: TextPipeline, known: Vocabulary) -> Tensor:
    """The lines in which the tokenizer would change an unknown word, or split off the full stop.

    `cased` spells the text's words in the models' casing.
    """
    ids = text.ids
    is_unknown = cased.ids_in(known) == ABSENT
    has_stop = cased.spellings[cased.tokens.ends - 1] == ord(".")
    asked = (is_unknown | has_stop).nonzero().squeeze(1)
    pairs = zip(
        pipeline.encode(text.vocabulary.select(asked).words), cased.select(asked).words, strict=True
    )
    changes = torch.zeros_like(is_unknown)
    changes[asked] = changes.new_tensor([tokens != word for tokens, word in pairs])
    is_raw = (changes & is_unknown)[ids.values]
    lasts = ids.offsets[1:][ids.lengths > 0] - 1
    is_raw[lasts] = changes[ids.values[lasts]]
    return torch.searchsorted(ids.offsets, is_raw.nonzero().squeeze(1), right=True) - 1


def refuse_long(text: Text, sentences: Tensor, what: str) -> None:
    """`sentences` [L] numbers the lines for the message."""
    lengths = text.ids.lengths
    if (lengths > MAX_TOKENS).any():
        line = lengths.argmax()
        raise InputError(
            f"{what} of sentence id {int(sentences[line])} has {int(lengths[line]):,} tokens, "
            f"and the limit is {MAX_TOKENS:,}; split the text into sentences"
        )
