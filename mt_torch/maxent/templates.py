"""The features of the reordering models, as int64 keys. Training and decoding share this code.

A key packs a template's number and up to three ids. If an id is ABSENT the key is negative, and
so belongs to no model.

A boundary word is seen in several views: as itself, as its class, and as the value of each word
template. Their values are stored by word, so a stored model needs no template's code.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU, Device
from mt_torch.lm.classes import cluster_words
from mt_torch.maxent.examples import AlignedCorpus, BlockPairs, spell_blocks
from mt_torch.syntax.annotation import ANNOTATIONS, annotate_spans
from mt_torch.syntax.trees import Trees
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.ragged import Spans
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

# A user's templates: functions of one word or of four phrases, under their own names or others.
Functions = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]

SIDES = ("source", "target")
EDGES = ("left.first", "left.last", "right.first", "right.last")
# The edges that touch in straight order, and those that touch in inverted order.
MEETINGS = {"inner": (1, 2), "outer": (0, 3)}
NODES = ("left", "right", "parent")
WORD_CLASSES = 64

_TEMPLATE_SHIFT = 56
_SHIFTS, _BITS = (0, 28, 42), (28, 14, 14)  # Only the first id may be a word's.
_CLASS, _SUFFIX = "<class>", "<suffix>"
_SUFFIX_LETTERS = 2
_CLUSTERING_ITERATIONS = 5
_SOURCE_WORDS = ("source", "head_word", "first_word", "last_word")
_SYNTAX = {
    "head_word": ("head_word",),
    "head_tag": ("head_tag",),
    "relation": ("head_relation", "shape"),
    "category": ("category", "shape"),
    "pieces": ("category", "first_piece", "last_piece"),
    "start": ("previous_tag", "first_tag"),
    "end": ("last_tag", "next_tag"),
    "width": ("width", "shape"),
}


class Template(NamedTuple):
    group: str  # A side for boundary words; one of NODES, or "span" in the bracketing model.
    name: str
    parts: tuple[str, ...]


# Saved models depend on this order.
TEMPLATES = (
    *(Template(side, edge, (side, "view")) for side in SIDES for edge in EDGES),
    *(Template(node, *item) for node in (*NODES, "span") for item in _SYNTAX.items()),
    *(Template("span", word, (word,)) for word in ("first_word", "last_word")),
    *(Template(f"{side}.classes", name, ("class",) * 2) for side in SIDES for name in MEETINGS),
    Template("blocks", "", ("value", "phrase template")),
)


@dataclass
class Lexicon:
    """What the ids in a model's keys stand for. It stays on the CPU."""

    words: dict[str, Vocabulary]  # by side
    labels: Vocabulary  # of the trees
    word_templates: list[str] = field(default_factory=list)  # The class is first, if it is used.
    phrase_templates: list[str] = field(default_factory=list)
    values: dict[str, int] = field(default_factory=dict)  # What they gave, numbered in order.
    # By side, int32 [V + 1, word templates]: each word's values, and last an unknown word's.
    tables: dict[str, Tensor] = field(default_factory=dict)
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)  # Never stored.

    @staticmethod
    def fit(
        corpus: AlignedCorpus, sentences: Tensor, back_off: bool, templates: Functions
    ) -> "Lexicon":
        """Word classes are learned from `sentences` [K] only."""
        labels = Vocabulary.from_words([]) if corpus.trees is None else corpus.trees.labels
        if len(labels) > 1 << _BITS[1]:
            raise InputError(f"the trees have over {1 << _BITS[1]} distinct labels; use fewer tags")
        texts = {"source": corpus.source, "target": corpus.target}
        lexicon = Lexicon({side: text.vocabulary for side, text in texts.items()}, labels)
        if back_off:
            lexicon.word_templates += [_CLASS, _SUFFIX]
            lexicon.values = {str(number): number for number in range(WORD_CLASSES)}
        lexicon.functions = _by_name(templates)
        for name, function in lexicon.functions.items():
            is_of_word = _reads_one_word(name, function)
            (lexicon.word_templates if is_of_word else lexicon.phrase_templates).append(name)
        for side, text in texts.items():
            table = pad(lexicon._tabulate(text.vocabulary, learns=True), (0, 0, 0, 1), value=ABSENT)
            if back_off:
                table[:, 0] = _classify(text.select(sentences))
            lexicon.tables[side] = table
        return lexicon

    @staticmethod
    def from_state(state: Mapping[str, Tensor], templates: Functions = ()) -> "Lexicon":
        words = {side: Vocabulary(state[side]) for side in SIDES}
        lexicon = Lexicon(words, Vocabulary(state["labels"]), functions=_by_name(templates))
        if "values" in state:
            lexicon.word_templates = Vocabulary(state["word_templates"]).words
            lexicon.phrase_templates = Vocabulary(state["phrase_templates"]).words
            lexicon.values = {value: i for i, value in enumerate(Vocabulary(state["values"]).words)}
            lexicon.tables = {side: state[f"{side}_table"].cpu() for side in SIDES}
        return lexicon

    def state(self) -> dict[str, Tensor]:
        state = {name: words.spellings for name, words in self.words.items()}
        state["labels"] = self.labels.spellings
        if self.word_templates or self.phrase_templates:
            for name in ("word_templates", "phrase_templates", "values"):
                state[name] = Vocabulary.from_words(list(getattr(self, name))).spellings
            state |= {f"{side}_table": table for side, table in self.tables.items()}
        return state

    @property
    def has_classes(self) -> bool:
        return _CLASS in self.word_templates

    def views(self, side: str, vocabulary: Vocabulary, device: Device) -> Tensor:
        """Of any vocabulary's words, the id and then each template's value: int64 [V, views]."""
        ids = vocabulary.ids_in(self.words[side]).long()
        if not self.word_templates:
            return ids[:, None].to(device)
        table, unknown = self.tables[side][ids], (ids == ABSENT).nonzero().squeeze(1)
        table[unknown] = table[unknown].maximum(self._tabulate(vocabulary.select(unknown)))
        return torch.cat([ids[:, None], table], 1).to(device)

    def block_pair_keys(
        self, corpus: AlignedCorpus, pairs: BlockPairs, uses_trees: bool, learns: bool = False
    ) -> Iterator[Tensor]:
        """Columns of keys [N]. With `learns`, new values of phrase templates are numbered."""
        start, gap, end = pairs.source.unbind(1)
        bounds = (start, gap, gap, end), pairs.target.unbind(1)
        for side, text, edges in zip(SIDES, corpus[:2], bounds, strict=True):
            views = self.views(side, text.vocabulary, text.device)
            words = [text.ids.values.index_select(0, e - n % 2) for n, e in enumerate(edges)]
            for edge, ids in enumerate(words):
                yield from (k.index_select(0, ids) for k in boundary_keys(side, edge, views))
            if self.has_classes:
                classes = [views[:, 1].index_select(0, ids) for ids in words]
                for meeting, (left, right) in enumerate(MEETINGS.values()):
                    yield meeting_keys(side, meeting, classes[left], classes[right])
        if uses_trees:
            assert corpus.trees is not None
            for node, span in zip(NODES, ((start, gap), (gap, end), (start, end)), strict=True):
                spans = Spans(pairs.sentences, *span)
                yield from syntax_keys(node, self.annotate(corpus.trees, spans))
        for number, name in enumerate(self.phrase_templates):
            if name not in self.functions:
                raise InputError(
                    f"the model's template '{name}' reads whole phrases, so it could not be "
                    "stored; pass it again, as in ReorderingModel.load(path, templates=[...])"
                )
            blocks = spell_blocks(corpus.source, corpus.target, pairs)
            ids = self._number((self.functions[name](*block) for block in blocks), learns)
            yield _pack(len(TEMPLATES) - 1, ids.to(gap.device), number)

    def annotate(self, trees: Trees, spans: Spans) -> dict[str, Tensor]:
        """The spans' ANNOTATIONS [N], in the lexicon's ids."""
        columns = dict(zip(ANNOTATIONS, annotate_spans(trees, *spans), strict=True))
        words = trees.words.vocabulary.ids_in(self.words["source"]).to(spans.starts.device)
        labels = trees.labels.ids_in(self.labels).to(spans.starts.device)
        for name in columns.keys() - {"width"}:
            ids = words if name in _SOURCE_WORDS else labels
            columns[name] = ids.index_select(0, columns[name])
        return columns

    def spell(self, keys: Tensor) -> Iterator[str]:
        """Features' names, such as `source.left.last=的` or `target.left.last.<suffix>=ed`."""
        values = list(self.values)
        spellings = dict.fromkeys(_SOURCE_WORDS, self.words["source"]) | self.words
        for key in keys.tolist():
            group, name, parts = TEMPLATES[key >> _TEMPLATE_SHIFT]
            ids = [(key >> shift) % (1 << bits) for shift, bits in zip(_SHIFTS, _BITS, strict=True)]
            if group == "blocks":
                yield f"{group}.{self.phrase_templates[ids[1]]}={values[ids[0]]}"
            elif group in SIDES and ids[1]:
                yield f"{group}.{name}.{self.word_templates[ids[1] - 1]}={values[ids[0]]}"
            else:
                words = (
                    i if part in ("width", "class") else spellings.get(part, self.labels).words[i]
                    for part, i in zip(parts, ids, strict=False)
                    if part != "view"
                )
                yield f"{group}.{name}={','.join(map(str, words))}"

    def _tabulate(self, vocabulary: Vocabulary, learns: bool = False) -> Tensor:
        """The values of the word templates whose functions are at hand: int32 [V, templates]."""
        shape = len(vocabulary), len(self.word_templates)
        table = torch.full(shape, ABSENT, dtype=torch.int32, device=CPU)
        functions = self.functions | {_SUFFIX: lambda word: word[-_SUFFIX_LETTERS:]}
        for column, name in enumerate(self.word_templates):
            if name in functions:
                table[:, column] = self._number(map(functions[name], vocabulary.words), learns)
        return table

    def _number(self, results: Iterable[object], learns: bool) -> Tensor:
        """The id of each result of a template: int32 [N]. None is no feature."""

        def number(result: object) -> int:
            if result is None:
                return ABSENT
            value = str(result).translate(_VISIBLE_SPACES) or "∅"
            if learns:
                return self.values.setdefault(value, len(self.values))
            return self.values.get(value, ABSENT)

        return torch.tensor(list(map(number, results)), dtype=torch.int32, device=CPU)


_VISIBLE_SPACES = str.maketrans(" \t\r\n", "␣␉␍␊")


def boundary_keys(side: str, edge: int, views: Tensor) -> Iterator[Tensor]:
    """One column of keys [V] per view, for words [V, views] at one of the EDGES."""
    number = _templates(side)[edge][0]
    return (_pack(number, ids, view) for view, ids in enumerate(views.unbind(1)))


def meeting_keys(side: str, meeting: int, left: Tensor, right: Tensor) -> Tensor:
    """The keys [N] of the classes [N] of two words that make one of the MEETINGS."""
    return _pack(_templates(f"{side}.classes")[meeting][0], left, right)


def syntax_keys(group: str, annotations: Mapping[str, Tensor]) -> Iterator[Tensor]:
    """One column of keys [N] per template, for spans in the role `group`."""
    for number, template in _templates(group):
        yield _pack(number, *(annotations[part] for part in template.parts))


def _pack(template: int, first: Tensor, *others: Tensor | int) -> Tensor:
    keys = first.long() | template << _TEMPLATE_SHIFT
    for ids, shift in zip(others, _SHIFTS[1:], strict=False):
        keys |= (ids if isinstance(ids, int) else ids.long()) << shift
    return keys


def _templates(group: str) -> list[tuple[int, Template]]:
    return [(number, item) for number, item in enumerate(TEMPLATES) if item.group == group]


def _classify(text: Text) -> Tensor:
    """Each word's class [V + 1]. Words that the text lacks join most of its rarest ones."""
    classes = cluster_words(text, WORD_CLASSES, _CLUSTERING_ITERATIONS).cpu()
    counts = text.ids.values.bincount(minlength=len(classes)).cpu()
    is_rarest = counts == counts.where(counts > 0, counts.max()).min()
    unknown = int(classes[is_rarest].bincount().argmax())
    return pad(classes.where(counts > 0, unknown), (0, 1), value=unknown)


def _by_name(templates: Functions) -> dict[str, Callable[..., Any]]:
    if isinstance(templates, Mapping):
        named = list(templates.items())
    else:
        functions = [templates] if callable(templates) else templates
        named = [(getattr(item, "__name__", type(item).__name__), item) for item in functions]
    for name, function in named:
        if not callable(function):
            raise InputError(f"a template is a function, not {function!r}")
        if name in (_CLASS, _SUFFIX) or name.split() != [name] or dict(named)[name] is not function:
            raise InputError(f"each template needs a one-word name of its own, unlike '{name}'")
    return dict(named)


def _reads_one_word(name: str, function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # A built-in function, such as `str`.
        return True
    needed = [p for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    if any(each.kind is each.VAR_POSITIONAL for each in needed) or len(needed) == 4:
        return False
    if len(needed) != 1:
        raise InputError(
            f"the template '{name}' must take one word, or four phrases: "
            "the left block's source and target, and the right block's"
        )
    return True
