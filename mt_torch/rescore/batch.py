"""Lists in the models' tokens, with what several features need of them, each made on first use."""

import logging
from collections import Counter
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import TypeVar

import torch
from torch import Tensor

from mt_torch.align.ibm3 import NULL, Model3
from mt_torch.align.word_pairs import WordPairs
from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU, BatchSize
from mt_torch.languages import base_language
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.pooling import list_posteriors
from mt_torch.preprocess.casing import lowercase
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.preprocess.tokenizer import MOSES_ESCAPE, undo_moses_escapes
from mt_torch.rescore.consensus import SCALES, Consensus
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import byte_tensor
from mt_torch.tensors.vocabulary import Vocabulary

Result = TypeVar("Result")
Vocabularies = tuple[Vocabulary, Vocabulary]  # source, target

WORD_PAIRS = BatchSize(1 << 24, 1 << 28, item_bytes=64)


class ListBatch:
    """S sources and their H hypotheses. Ids are the models', or ABSENT."""

    def __init__(self, source: Text, nbest: NBest, vocabularies: Vocabularies, is_as_given: Tensor):
        """`is_as_given` [H] says which hypotheses kept their tokens, and so their links."""
        self.source, self.nbest, self.is_as_given = source, nbest, is_as_given
        self.vocabularies = vocabularies
        self.source_ids = source.ids_in(vocabularies[0])
        self.target_ids = nbest.hypotheses.ids_in(vocabularies[1])
        self.sentences = nbest.sentence_ids()
        # Before Python 3.12, `cached_property` would make the threads wait for each other.
        self._word_pairs: WordPairs | None = None
        self._posteriors: Tensor | None = None
        self._consensus: Consensus | None = None
        self._climbs: dict[Model3, tuple[Ragged, Tensor]] = {}

    def map(self, function: Callable[["ListBatch"], Result]) -> list[Result]:
        """Apply `function` to parts, cut where long sentences would make too many word pairs."""
        pairs = self.source_ids.lengths * tokens_per_list(self.nbest)
        budget = WORD_PAIRS.on(pairs.device)
        return map_runs(lambda *run: function(self._part(*run)), pairs, budget) or [function(self)]

    def _part(self, first: int, stop: int) -> "ListBatch":
        nbest = self.nbest
        if stop - first == len(nbest):
            whole = copy(self)  # What is made for it must not outlive a lack of memory.
            whole._climbs = {}
            return whole
        is_as_given = self.is_as_given[nbest.offsets[first] : nbest.offsets[stop]]
        source = self.source.slice(first, stop)
        return ListBatch(source, nbest.slice(first, stop), self.vocabularies, is_as_given)

    @property
    def word_pairs(self) -> WordPairs:
        if self._word_pairs is None:
            self._word_pairs = WordPairs.build(self.source_ids, self.target_ids, self.sentences)
        return self._word_pairs

    def linked_source(self) -> Ragged:
        """H rows of the source words that the lists' own links count."""
        if (paths := self.nbest.source_paths) is None:
            return self.source_ids.select(self.sentences)
        return paths.ids_in(self.vocabularies[0])

    @property
    def posteriors(self) -> Tensor:
        """[H, 1 + scales]. The first column is uniform."""
        if self._posteriors is None:
            self._posteriors = list_posteriors(self.nbest, (0, *SCALES))
        return self._posteriors

    @property
    def consensus(self) -> Consensus:
        if self._consensus is None:
            self._consensus = Consensus.build(self.nbest, self.posteriors)
        return self._consensus

    def can_use(self, links: Ragged) -> Tensor:
        """Whether each hypothesis's list has some of these links, and all fit its tokens: [H]."""
        rows, sentences = links.row_ids(), self.sentences
        lengths = torch.stack([self.source_ids.lengths[sentences], self.target_ids.lengths], 1)
        fits = (links.values < lengths.int().index_select(0, rows)).all(1)
        is_usable = links.offsets[self.nbest.offsets].diff() > 0
        is_usable[sentences[rows[~fits]]] = False
        is_usable[sentences[~self.is_as_given]] = False
        return is_usable[sentences]

    def climb(self, model: Model3, inverse: bool) -> tuple[Ragged, Tensor]:
        """The model's alignments and their scores."""
        if model not in self._climbs:
            self._climbs[model] = model(*self.word_pairs.sides(inverse))
        return self._climbs[model]


def first_links(source: Ragged, links: Ragged) -> Ragged:
    """The first target position that each source token is linked to, or NULL."""
    tokens = source.offsets[links.row_ids()] + links.values[:, 0]
    positions = links.values.new_full((len(source.values),), NULL)
    positions.scatter_reduce_(0, tokens, links.values[:, 1], "amin", include_self=False)
    return source.with_values(positions)


def linked_positions(source: Ragged, target: Ragged, links: Ragged) -> tuple[Ragged, Ragged]:
    """`first_links` of the source's tokens and of the target's."""
    return first_links(source, links), first_links(target, links.with_values(links.values.flip(1)))


def tokens_per_list(nbest: NBest) -> Tensor:
    return nbest.hypotheses.ids.offsets[nbest.offsets].diff()


MAX_TOKENS = 10_000  # in a sentence; time and memory grow with the product of a pair's lengths


def text_settings(settings: RescorerSettings) -> tuple[TextSettings, TextSettings]:
    """Of the source and of the target."""
    source = TextSettings(
        settings.source_language, settings.tokenized, settings.casing, tokenizer=settings.tokenizer
    )
    return source, replace(source, language=settings.target_language, side="target")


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


logger = logging.getLogger(__name__)

SUSPICIOUS_RATE = 0.1


@dataclass
class UnknownWords:
    """Token counts, by the name of a text and the model that reads it."""

    unknown: Counter[str] = field(default_factory=Counter)
    total: Counter[str] = field(default_factory=Counter)

    def count(self, name: str, text: Text, known: Vocabulary) -> None:
        counts = text.ids.values.bincount(minlength=len(text.vocabulary))
        self.unknown[name] += int(counts[text.vocabulary.ids_in(known) == ABSENT].sum())
        self.total[name] += len(text.ids.values)

    def update(self, other: "UnknownWords") -> None:
        self.unknown.update(other.unknown)
        self.total.update(other.total)

    @property
    def rates(self) -> dict[str, float]:
        return {name: self.unknown[name] / total for name, total in self.total.items() if total}

    def report(self) -> None:
        rates = ", ".join(f"{rate:.1%} of the {name}" for name, rate in self.rates.items())
        if max(self.rates.values(), default=0) > SUSPICIOUS_RATE:
            logger.warning(
                "Many words are unknown: %s. Check the languages, the tokenization and the casing "
                "against the models'; subwords must be joined.",
                rates,
            )
        elif rates:
            logger.info("Unknown words: %s.", rates)
