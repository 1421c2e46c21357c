"""The MaxEnt reordering models of Tranyu (Duan et al. 2009, section 2.2): Bound, LAR, UniBrack.

The logit of inversion is a sum of parts that a decoder can look up: a bias, one weight for each
of the eight boundary words, and in LAR one score for each of the three source spans.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.kernels.launch import Array
from mt_torch.maxent import features
from mt_torch.maxent.aligned import AlignedCorpus, LinksLike, TextLike, TreesLike
from mt_torch.maxent.events import hold_out
from mt_torch.maxent.examples import (
    BRACKETINGS,
    ORDERS,
    BlockPairs,
    extract_block_pairs,
    extract_bracketings,
)
from mt_torch.maxent.features import EDGES, NODES, Lexicon
from mt_torch.maxent.keyed import KeyedExamples, KeyedModel
from mt_torch.maxent.report import Report
from mt_torch.maxent.settings import ExampleSettings, Kind, TrainingSettings
from mt_torch.settings import require_choice
from mt_torch.syntax.trees import Trees
from mt_torch.tensors.ragged import list_spans
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

FILE_KIND = "reordering model"
_VOCABULARIES = ("source", "target", "labels")
_CLASSES = {"order": ORDERS, "bracketing": BRACKETINGS}


class BoundaryTables(NamedTuple):
    """What each word adds to the logit of inversion. Kernels can take it whole.

    The columns are the first and last word of the left block, then those of the right block.
    Left and right refer to the source, also for target words. Unknown words add 0.
    """

    source: Array  # [source words, 4] float32
    target: Array  # [target words, 4] float32
    bias: float


class SpanScores(NamedTuple):
    """Float32 [S, W]: row s, column w is the span of w + 1 words from flat source position s.

    Cells are 0 past a sentence's end, and in the tables that a variant lacks.
    """

    left: Array  # What the span adds to the logit of inversion as the left block,
    right: Array  # as the right block,
    parent: Array  # and as both together.
    bracket: Array  # The logit that a span of two words or more is bracketable.


class ReorderingModel(nn.Module):
    """Gives the probability that two neighbouring blocks swap places in translation."""

    def __init__(
        self, kind: Kind, examples: ExampleSettings, lexicon: Lexicon, parts: dict[str, KeyedModel]
    ) -> None:
        """`parts` holds the "order" model, and for UniBrack the "bracketing" model."""
        super().__init__()
        self.kind, self.examples, self.lexicon = kind, examples, lexicon
        self.order, self.bracketing = parts["order"], parts.get("bracketing")
        self.held_out: dict[str, Report] = {}  # Filled by `fit`, for each part.

    @staticmethod
    def fit(
        source: TextLike,
        target: TextLike,
        alignment: LinksLike,
        accelerator: Device = "auto",
        *,
        kind: Kind | str = Kind.BOUND,
        trees: TreesLike = None,
        examples: ExampleSettings | None = None,
        training: TrainingSettings | None = None,
    ) -> "ReorderingModel":
        """Train on tokenized text and its "0-0 1-2" links: files, lists of lines, or tensors."""
        require_choice("kind", kind, Kind)
        kind = Kind(kind)
        examples, training = examples or ExampleSettings(), training or TrainingSettings()
        device = choose_device("cuda" if accelerator == "gpu" else accelerator)
        # Examples that are too many for one batch, or for one GPU, wait in main memory.
        home = CPU if training.batch_size or training.processes > 1 else device
        corpus = AlignedCorpus.gather(source, target, alignment, trees, home)
        labels = corpus.trees.labels if corpus.trees is not None else Vocabulary.from_words([])
        lexicon = Lexicon(corpus.source.vocabulary, corpus.target.vocabulary, labels)
        parts, reports = {}, {}
        for name, sentences, found in _find_examples(kind, examples, lexicon, corpus):
            folder = training.run_folder and Path(training.run_folder, name)
            is_held_out = hold_out(sentences, training.held_out)
            settings = replace(training, run_folder=folder)
            parts[name], held_out = KeyedModel.fit(found, is_held_out, settings, device)
            if len(held_out):
                reports[name] = parts[name].report(held_out, lexicon.spell)
        model = ReorderingModel(kind, examples, lexicon, parts)
        model.held_out = reports
        return model.to(device) if training.processes == 1 else model

    @staticmethod
    def load(path: StrPath, device: Device = "cpu") -> "ReorderingModel":
        state, settings = load_tensors(path, FILE_KIND)
        parts = {
            name: KeyedModel.from_state(classes, state, f"{name}.")
            for name, classes in _CLASSES.items()
            if f"{name}.keys" in state
        }
        lexicon = Lexicon(*(Vocabulary(state[name]) for name in _VOCABULARIES))
        examples = ExampleSettings(**settings["examples"])
        model = ReorderingModel(Kind(settings["kind"]), examples, lexicon, parts)
        return model.to(choose_device(device))

    def save(self, path: StrPath) -> None:
        spellings = {name: getattr(self.lexicon, name).spellings for name in _VOCABULARIES}
        settings = {"kind": self.kind, "examples": asdict(self.examples)}
        save_tensors(path, FILE_KIND, self.state_dict() | spellings, settings)

    @property
    def device(self) -> torch.device:
        return self.order.keys.device

    @property
    def needs_trees(self) -> bool:
        return self.kind is not Kind.BOUND

    def weight_lines(self) -> Iterator[str]:
        """All weights as text: feature, class and weight between tabs."""
        for part in filter(None, (self.order, self.bracketing)):
            yield from part.maxent.weight_lines(map(self.lexicon.spell, part.keys.tolist()))

    def evaluate(
        self, source: TextLike, target: TextLike, alignment: LinksLike, trees: TreesLike = None
    ) -> dict[str, Report]:
        """A report on the "order" model, and for UniBrack on the "bracketing" model."""
        corpus = AlignedCorpus.gather(source, target, alignment, trees, self.device)
        reports = {}
        for name, _, found in _find_examples(self.kind, self.examples, self.lexicon, corpus):
            part = getattr(self, name)
            reports[name] = part.report(part.events(found), self.lexicon.spell)
        return reports

    def forward(
        self, source: Text, target: Text, pairs: BlockPairs, trees: Trees | None = None
    ) -> Tensor:
        """The probability of inversion for pairs of blocks within these texts: [N]."""
        trees = _require(trees, self.kind) if self.kind is Kind.LAR else None
        keys = features.block_pair_keys(self.lexicon, source, target, pairs, trees)
        return self.order(keys)[:, 1].exp()

    def predict(self, pairs: Sequence[Sequence[str]]) -> Tensor:
        """The probability of inversion [N], from tokenized phrases without their sentences.

        A pair is the left block's source and target, then the right block's source and target.
        """
        if self.kind is Kind.LAR:
            raise InputError("a lar model needs whole sentences with their alignment and trees")
        if any(
            len(pair) != 4 or not all(phrase.strip(" \t\r\n") for phrase in pair) for pair in pairs
        ):
            raise InputError("a pair of blocks needs four phrases, none of them empty")
        columns: list[Tensor] = []
        for first, side in enumerate(("source", "target")):
            phrases = Text.from_lines(phrase for pair in pairs for phrase in pair[first::2])
            ids, offsets = phrases.ids_in(getattr(self.lexicon, side)).to(self.device)
            edges = torch.stack([offsets[:-1], offsets[1:] - 1], 1).view(-1, len(EDGES))
            columns += features.boundary_keys(side, ids[edges].unbind(1))
        return self.order(columns)[:, 1].exp()

    def boundary_tables(self, source: Vocabulary, target: Vocabulary) -> BoundaryTables:
        """The boundary words' weights under the ids of any two vocabularies."""
        tables = []
        for side, vocabulary in (("source", source), ("target", target)):
            ids = vocabulary.ids_in(getattr(self.lexicon, side)).to(self.device)
            columns = features.boundary_keys(side, [ids] * len(EDGES))
            tables.append(torch.cat([self.order.contributions([keys]) for keys in columns], 1))
        return BoundaryTables(tables[0], tables[1], float(self.order.maxent.bias))

    def span_scores(self, trees: Trees, window: int | None = None) -> SpanScores:
        """Score all spans of a batch of sentences, by default up to the window of training."""
        window, trees = window or self.examples.window, trees.to(self.device)
        spans = list_spans(trees.words.ids, 1, window)
        annotations = features.annotate(self.lexicon, trees, spans)
        cells = spans.starts, spans.ends - spans.starts - 1
        tables = torch.zeros((4, len(trees.depths), window), device=self.device)
        if self.kind is Kind.LAR:
            for table, node in zip(tables, NODES, strict=False):
                keys = features.syntax_keys(node, annotations)
                table[cells] = self.order.contributions(keys)[:, 0]
        scores = SpanScores(*tables)
        if self.bracketing is not None:
            keys = features.syntax_keys("span", annotations)
            logits = self.bracketing.maxent.logits(self.bracketing.features(keys))
            scores.bracket[cells] = logits[:, 0]
            scores.bracket[:, 0] = 0
        return scores

    def extra_repr(self) -> str:
        return f"kind={self.kind}, window={self.examples.window}"


def _find_examples(
    kind: Kind, settings: ExampleSettings, lexicon: Lexicon, corpus: AlignedCorpus
) -> Iterator[tuple[str, Tensor, KeyedExamples]]:
    """For each part of a model: its name, the sentence of each example, and the examples."""
    source, target, links, trees = corpus
    if kind is not Kind.BOUND:
        trees = _require(trees, kind)
    pairs = extract_block_pairs(source, target, links, settings)
    if len(pairs.labels) == 0:
        raise InputError("the alignment gives no neighbouring blocks; check that it has links")
    keys = features.block_pair_keys(
        lexicon, source, target, pairs, trees if kind is Kind.LAR else None
    )
    yield "order", pairs.sentences, KeyedExamples(keys, pairs.labels, pairs.weights, ORDERS)
    if kind is Kind.BRACKET:
        spans, labels = extract_bracketings(source, target, links, settings.window)
        keys = features.syntax_keys(
            "span", features.annotate(lexicon, _require(trees, kind), spans)
        )
        weights = 1 / (spans.ends - spans.starts)  # Wide spans overlap, and repeat their evidence.
        yield "bracketing", spans.sentences, KeyedExamples(keys, labels, weights, BRACKETINGS)


def _require(trees: Trees | None, kind: Kind) -> Trees:
    if trees is None:
        raise InputError(f"a {kind} model needs source trees (--trees); mt-torch parse makes them")
    return trees
