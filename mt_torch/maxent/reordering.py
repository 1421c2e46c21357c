"""The MaxEnt reordering models of Tranyu (Duan et al. 2009, section 2.2): Bound, LAR, UniBrack.

The logit of inversion is a sum of parts that a decoder can look up: a bias, one weight for each
of the eight boundary words and for the classes of those that meet, and in LAR one score for each
of the three source spans.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from mt_torch.corpus.arguments import TextLike
from mt_torch.corpus.lines import read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.kernels.launch import Array, device_function
from mt_torch.maxent.examples import (
    BRACKETINGS,
    ORDERS,
    AlignedCorpus,
    BlockPairs,
    extract_block_pairs,
    extract_bracketings,
    spell_blocks,
)
from mt_torch.maxent.keyed import KeyedExamples, KeyedModel
from mt_torch.maxent.model import Report
from mt_torch.maxent.settings import ExampleSettings, Kind, ReorderingSettings
from mt_torch.maxent.sparse import Events, hold_out
from mt_torch.maxent.templates import (
    EDGES,
    MEETINGS,
    NODES,
    WORD_CLASSES,
    Functions,
    Lexicon,
    boundary_keys,
    meeting_keys,
    syntax_keys,
)
from mt_torch.settings import require_choice
from mt_torch.syntax.trees import Trees
from mt_torch.tensors.ragged import Ragged, list_spans
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import split_words
from mt_torch.tensors.vocabulary import Vocabulary

if TYPE_CHECKING:
    from lightning.pytorch import Trainer

FILE_KIND = "reordering model"
_CLASSES = {"order": ORDERS, "bracketing": BRACKETINGS}
_PAIR_FORMAT = "left source ||| left target ||| right source ||| right target"
_NO_BLOCKS = "the alignment gives no neighbouring blocks; check that it has links"
_BATCH_SENTENCES = 2000
_LEAST_SHARED_WORDS = 0.1  # of the smaller vocabulary


class Boundaries(NamedTuple):
    """What the V words of one side add to the logit of inversion. Row V is for no word.

    Left and right refer to the source, also for target words. Kernels can take it whole.
    """

    logits: Array  # [V + 1, 4] float32, at each of the EDGES
    classes: Array  # [V + 1] int64; no word has the class K
    meetings: Array  # [2, K + 1, K + 1] float32: by the MEETINGS' left and right class

    @staticmethod
    def of_words(logits: Tensor) -> "Boundaries":
        """Without classes, from [V, 4]."""
        classes = logits.new_zeros(len(logits) + 1, dtype=torch.int64)
        return Boundaries(pad(logits, (0, 0, 0, 1)), classes, logits.new_zeros(2, 1, 1))


class BoundaryTables(NamedTuple):
    source: Boundaries
    target: Boundaries
    bias: float


@device_function
def meeting_logit(
    side: Boundaries, first: int, last: int, next_first: int, next_last: int
) -> float:
    """What the classes add, given the words at the EDGES of the left block and of the next."""
    inner = side.meetings[0, side.classes[last], side.classes[next_first]]
    return inner + side.meetings[1, side.classes[first], side.classes[next_last]]


class SpanScores(NamedTuple):
    """Float32 [S, W]: row s, column w is the span of w + 1 words from flat source position s.

    Cells are 0 past a sentence's end, and in the tables that a variant lacks.
    """

    left: Array  # What the span adds to the logit of inversion as the left block,
    right: Array  # as the right block,
    parent: Array  # and as both together.
    bracket: Array  # The logit that a span of two words or more is bracketable.


class ReorderingModel(nn.Module):
    """Gives the probability that two neighbouring blocks (phrase pairs) swap places."""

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
        source: Text | TextLike,
        target: Text | TextLike,
        alignment: Ragged | TextLike,
        *,
        trees: Trees | StrPath | None = None,
        templates: Functions = (),
        trainer: "Trainer | None" = None,
        device: Device = "auto",
        accelerator: Device | None = None,
        **settings: Any,
    ) -> "ReorderingModel":
        """Train on tokenized text and its "0-0 1-2" links: files, lines or columns.

        `settings` are those of `ReorderingSettings`. Each of `templates` is a function of one word,
        or of a pair's four phrases, whose result is a feature. Your `trainer` runs the training of
        the order model. `accelerator` is Lightning's name for `device`.
        """
        chosen = ReorderingSettings.of(**settings)
        training = chosen.training
        device = choose_device("cuda" if accelerator == "gpu" else accelerator or device)
        # Examples that are too many for one batch, or for one GPU, wait in main memory.
        home = CPU if training.batch_size or training.processes > 1 else device
        corpus = AlignedCorpus.gather(source, target, alignment, trees, home)
        _require_trees(chosen.kind, corpus)
        if len(corpus.links.values) == 0:
            raise InputError(_NO_BLOCKS)
        is_held_out = hold_out(torch.arange(len(corpus.source), device=home), training.held_out)
        lexicon = Lexicon.fit(corpus, (~is_held_out).nonzero()[:, 0], chosen.back_off, templates)
        parts, held_out = {}, {}
        for name in _part_names(chosen.kind):
            sentences, found = _find(name, chosen.kind, chosen.examples, lexicon, corpus, True)
            own = training.updated(run_folder=training.run_folder and training.run_folder / name)
            parts[name], held_out[name] = KeyedModel.fit(
                found, is_held_out[sentences], own, device, trainer if name == "order" else None
            )
        model = ReorderingModel(chosen.kind, chosen.examples, lexicon, parts)
        model.held_out = {name: model._report(some) for name, some in held_out.items() if some}
        return model.to(device) if training.processes == 1 else model

    @staticmethod
    def load(
        path: StrPath, device: Device = "auto", *, templates: Functions = ()
    ) -> "ReorderingModel":
        """A file holds no code. Pass `templates` again for phrases, or for words that it lacks."""
        state, settings = load_tensors(path, FILE_KIND)
        kind, lexicon = Kind(settings["kind"]), Lexicon.from_state(state, templates)
        for name in lexicon.functions:
            if name not in (*lexicon.word_templates, *lexicon.phrase_templates):
                raise InputError(f"was trained without a template called '{name}'", path)
        parts = {n: KeyedModel.from_state(_CLASSES[n], state, f"{n}.") for n in _part_names(kind)}
        model = ReorderingModel(kind, ExampleSettings(**settings["examples"]), lexicon, parts)
        return model.to(choose_device(device))

    def save(self, path: StrPath, overwrite: bool = True) -> None:
        """Write one file. It replaces only a model of its own kind."""
        settings = {"kind": self.kind, "examples": asdict(self.examples)}
        save_tensors(path, FILE_KIND, self.state_dict(), settings, overwrite)

    @property
    def device(self) -> torch.device:
        return self.order.keys.device

    @property
    def needs_trees(self) -> bool:
        return self.kind is not Kind.BOUND

    def events(
        self,
        source: Text | TextLike,
        target: Text | TextLike,
        alignment: Ragged | TextLike,
        trees: Trees | StrPath | None = None,
        part: str = "order",
    ) -> Events:
        """The examples of an aligned corpus under this model's features, for `loss`."""
        require_choice("part", part, _part_names(self.kind))
        corpus = AlignedCorpus.gather(source, target, alignment, trees, self.device)
        _require_trees(self.kind, corpus)
        return getattr(self, part).events(
            _find(part, self.kind, self.examples, self.lexicon, corpus)[1]
        )

    def forward(self, examples: Events | Iterable[Sequence[str]]) -> Tensor:
        """The log probabilities of straight and of inverted order [N, 2], with their gradient.

        `examples` come from `events`, or are pairs as `predict` takes them.
        """
        if isinstance(examples, Events):
            return self._part(examples).maxent(examples.features)
        if self.kind is Kind.LAR:
            raise InputError("a lar model needs whole sentences with their alignment and trees")
        keys = self.lexicon.block_pair_keys(*_lay_out(examples, self.device), uses_trees=False)
        return self.order.maxent(self.order.features(keys))

    def loss(self, events: Events) -> Tensor:
        """The weighted mean log-loss, which is differentiable."""
        return self._part(events).maxent.loss(events)

    @torch.no_grad()
    def predict(self, pairs: Iterable[Sequence[str]]) -> Tensor:
        """The probability of inversion [N], from tokenized phrases without their sentences.

        A pair is the left block's source and target, then the right block's source and target.
        """
        return self(pairs)[:, 1].exp()

    def evaluate(
        self,
        source: Text | TextLike,
        target: Text | TextLike,
        alignment: Ragged | TextLike,
        trees: Trees | StrPath | None = None,
    ) -> dict[str, Report]:
        """A report on the "order" model, and for UniBrack on the "bracketing" model."""
        corpus = AlignedCorpus.gather(source, target, alignment, trees, self.device)
        return {name: self._report(self.events(*corpus, name)) for name in _part_names(self.kind)}

    def weight_lines(self) -> Iterator[str]:
        """All weights as text: feature, class and weight between tabs."""
        for part in filter(None, (self.order, self.bracketing)):
            yield from part.maxent.weight_lines(self.lexicon.spell(part.keys))

    def score_pairs(self, corpus: AlignedCorpus, pairs: BlockPairs) -> Tensor:
        """The log probabilities of both orders for pairs of blocks within a corpus: [N, 2]."""
        if self.kind is Kind.LAR:
            _require_trees(self.kind, corpus)
        return self.order(self.lexicon.block_pair_keys(corpus, pairs, self.kind is Kind.LAR))

    def require_words(self, source: Vocabulary, target: Vocabulary) -> None:
        """Refuse to serve beside models that are over other tokens than this one."""

        def share(words: Vocabulary, side: str) -> float:
            own = self.lexicon.words[side]
            return int((words.ids_in(own) >= 0).sum()) / max(1, min(len(words), len(own)))

        shares = share(source, "source"), share(target, "target")
        if share(source, "target") + share(target, "source") > sum(shares):
            raise InputError("the MaxEnt model was trained in the other direction; swap its sides")
        if min(shares) < _LEAST_SHARED_WORDS:
            raise InputError(
                f"the MaxEnt model shares {shares[0]:.0%} of its source words and {shares[1]:.0%} "
                "of its target words with the other models; train it on text tokenized like theirs"
            )

    def boundary_tables(self, source: Vocabulary, target: Vocabulary) -> BoundaryTables:
        """The boundary words' weights under the ids of any two vocabularies."""
        sides = self._boundaries("source", source), self._boundaries("target", target)
        return BoundaryTables(*sides, self.order.maxent.bias.item())

    def span_scores(self, trees: Trees, window: int | None = None) -> SpanScores:
        """Score all spans of a batch of sentences, by default up to the window of training."""
        window, trees = window or self.examples.window, trees.to(self.device)
        spans = list_spans(trees.words.ids, 1, window)
        annotations = self.lexicon.annotate(trees, spans)
        cells = spans.starts, spans.ends - spans.starts - 1
        tables = torch.zeros((4, len(trees.depths), window), device=self.device)
        if self.kind is Kind.LAR:
            for table, node in zip(tables, NODES, strict=False):
                table[cells] = self.order.contributions(syntax_keys(node, annotations))
        scores = SpanScores(*tables)
        if self.bracketing is not None:
            logits = self.bracketing.contributions(syntax_keys("span", annotations))
            scores.bracket[cells] = logits + self.bracketing.maxent.bias.detach()
            scores.bracket[:, 0] = 0
        return scores

    def extra_repr(self) -> str:
        return f"kind={self.kind}, window={self.examples.window}"

    def _boundaries(self, side: str, vocabulary: Vocabulary) -> Boundaries:
        views, add_up = self.lexicon.views(side, vocabulary, self.device), self.order.contributions
        edges = (add_up(boundary_keys(side, edge, views)) for edge in range(len(EDGES)))
        plain = Boundaries.of_words(torch.stack(list(edges), 1))
        if not self.lexicon.has_classes:
            return plain
        classes = torch.arange(WORD_CLASSES + 1, device=self.device)
        pairs = torch.cartesian_prod(classes, classes).unbind(1)
        meetings = [add_up([meeting_keys(side, n, *pairs)]) for n in range(len(MEETINGS))]
        by_class = torch.stack(meetings).view(-1, len(classes), len(classes))
        return Boundaries(plain.logits, torch.cat([views[:, 1], classes[-1:]]), by_class)

    def _part(self, events: Events) -> KeyedModel:
        part = self.bracketing if events.classes == BRACKETINGS else self.order
        if part is None or events.features.width != len(part.keys):
            raise InputError("these events belong to another model; make them with model.events")
        return part

    def _report(self, events: Events) -> Report:
        part = self._part(events)
        return part.maxent.report(events, lambda ids: self.lexicon.spell(part.keys[ids]))

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        state.update({prefix + name: value for name, value in self.lexicon.state().items()})

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """The keys mean nothing without their lexicon, so it is part of the state."""
        names = [key for key in state if key.startswith(prefix) and "." not in key[len(prefix) :]]
        if f"{prefix}source" in names:
            own = {key[len(prefix) :]: state.pop(key).cpu() for key in names}
            self.lexicon = Lexicon.from_state(own, self.lexicon.functions)
        super()._load_from_state_dict(state, prefix, *others)


def predict_listed_pairs(model: ReorderingModel, path: StrPath) -> Iterator[str]:
    """One probability of inversion per line of a file. An empty line stays empty."""
    for block in read_blocks(path):
        lines = enumerate(block.lines(), block.first_line)
        pairs = [_split_pair(line, path, number) for number, line in lines]
        probabilities = iter(model.predict(filter(None, pairs)).tolist())
        yield from (f"{next(probabilities):.6f}" if pair else "" for pair in pairs)


def predict_corpus_pairs(model: ReorderingModel, corpus: AlignedCorpus) -> Iterator[str]:
    """For each example: its line, four phrases, order, probability of inversion and weight."""
    for number, batch in enumerate(corpus.batches(_BATCH_SENTENCES)):
        pairs = extract_block_pairs(*batch[:3], model.examples)
        lines = pairs.sentences + number * _BATCH_SENTENCES + 1
        columns = lines, pairs.labels, model.score_pairs(batch, pairs)[:, 1].exp(), pairs.weights
        blocks = spell_blocks(batch.source, batch.target, pairs)
        rows = zip(blocks, *(column.tolist() for column in columns), strict=True)
        for phrases, line, label, value, weight in rows:
            yield "\t".join([str(line), *phrases, ORDERS[label], f"{value:.6f}", f"{weight:.6g}"])


def _split_pair(line: str, path: StrPath, number: int) -> list[str]:
    """Tabs may separate the phrases instead, which lets them hold the word |||."""
    if not split_words(line):
        return []
    phrases = line.split("\t")
    if len(phrases) != 4:
        phrases = " ".join(split_words(line)).split(" ||| ")
    if len(phrases) != 4 or not all(map(split_words, phrases)):
        raise InputError(f"a pair of blocks reads '{_PAIR_FORMAT}'", path, number)
    return phrases


def _lay_out(pairs: Iterable[Sequence[str]], device: Device) -> tuple[AlignedCorpus, BlockPairs]:
    """Pairs of phrases as a corpus without links, with one block in each line."""
    rows = [() if isinstance(pair, str) else tuple(pair) for pair in pairs]
    for row in rows:
        if len(row) != 4 or not all(isinstance(part, str) and split_words(part) for part in row):
            raise InputError(
                "give a list of pairs of blocks, each as four phrases that are not empty: "
                "[(left source, left target, right source, right target), ...]"
            )
    source, target = (
        Text.from_lines(part for row in rows for part in row[side::2]).to(device) for side in (0, 1)
    )
    lefts = torch.arange(len(rows), device=device) * 2
    edges = source.ids.offsets[lefts[:, None] + lefts.new_tensor([0, 1, 2])]
    target_edges = target.ids.offsets[lefts[:, None] + lefts.new_tensor([0, 1, 1, 2])]
    return AlignedCorpus(source, target, source.ids), BlockPairs(lefts, edges, target_edges)


def _part_names(kind: Kind) -> tuple[str, ...]:
    return ("order", "bracketing") if kind is Kind.BRACKET else ("order",)


def _find(
    part: str,
    kind: Kind,
    settings: ExampleSettings,
    lexicon: Lexicon,
    corpus: AlignedCorpus,
    learns: bool = False,
) -> tuple[Tensor, KeyedExamples]:
    """The sentence of each example for one part of a model, and the examples."""
    if part == "order":
        pairs = extract_block_pairs(*corpus[:3], settings)
        if len(pairs.labels) == 0:
            raise InputError(_NO_BLOCKS)
        keys = lexicon.block_pair_keys(corpus, pairs, kind is Kind.LAR, learns)
        return pairs.sentences, KeyedExamples(keys, pairs.labels, pairs.weights, ORDERS)
    assert corpus.trees is not None
    spans, labels = extract_bracketings(*corpus[:3], settings.window)
    keys = syntax_keys("span", lexicon.annotate(corpus.trees, spans))
    weights = 1 / (spans.ends - spans.starts)  # Wide spans overlap, and repeat their evidence.
    return spans.sentences, KeyedExamples(keys, labels, weights, BRACKETINGS)


def _require_trees(kind: Kind, corpus: AlignedCorpus) -> None:
    if kind is not Kind.BOUND and corpus.trees is None:
        raise InputError(f"a {kind} model needs source trees; `mt-torch parse` makes them")
