"""The sentences among which a combination chooses, with all that is known about each."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mt_torch.combine.expansion import Expansion
from mt_torch.combine.ngram_graph import WordModels
from mt_torch.combine.settings import CombinationSettings
from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.errors import InputError
from mt_torch.metrics.pairwise import expected_utility
from mt_torch.nbest.features import Weights
from mt_torch.nbest.fields import verbatim_of
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.pooling import POSTERIOR_SCALE, Merged, list_posteriors, merge_lists
from mt_torch.rescore.rescorer import Rescorer
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

# A system's n-best lists, or its one translation of each sentence.
Output = NBest | TextLike

VOTES, CHRF = "Votes", "ExpectedChrF"
# The rescoring features that an expansion in the models' tokens has in a form of its own.
_COVERED = ("IBM1", "InverseIBM1", "Length", "LengthPosterior", "NGramFrequency", "NGramPosterior")


@dataclass(frozen=True)
class CandidateLists:
    """Lists that are in the models' tokens are expanded under the models' LM and word tables.

    All others are expanded in their own words, so that no text has to be restored.
    """

    systems: list[NBest]  # each list best first
    expansion: Expansion
    models: Rescorer | None
    sources: list[str] | None

    @staticmethod
    def build(
        outputs: Iterable[Output],
        settings: CombinationSettings,
        models: Rescorer | None,
        sources: TextLike | None,
        device: torch.device,
        in_tokens: bool | None = None,
    ) -> "CandidateLists":
        """`in_tokens` is what tuning found, or None to find out."""
        systems = [as_lists(output).to(device).ranked() for output in outputs]
        if not systems:
            raise InputError("there are no systems to combine")
        if models is None:
            if settings.drop_unknown:
                raise InputError("only rescoring models can tell which words are unknown")
            return CandidateLists(systems, Expansion.build(systems, settings), None, None)
        if sources is None:
            raise InputError("rescoring models need the source sentences")
        lines = as_lines(sources, "the sources")
        if counts := {len(system) for system in systems} - {len(lines)}:
            raise InputError(f"there are {len(lines):,} sources, but a system has {min(counts):,}")
        if in_tokens is None:
            in_tokens = models.has_word_models and all(are_tokens(s, models) for s in systems)
        if not in_tokens:
            if settings.drop_unknown:
                systems = [_without_unknown(system, models) for system in systems]
            return CandidateLists(systems, Expansion.build(systems, settings), models, lines)
        texts, encoded = zip(*(models.encode(lines, system) for system in systems), strict=True)
        systems = [
            replace(tokens, verbatim=verbatim_of(given.strings(), tokens.hypotheses)).to(device)
            for given, tokens in zip(systems, encoded, strict=True)
        ]
        if settings.drop_unknown:
            systems = [drop_unknown(system, models.vocabularies[1]) for system in systems]
        word_models = WordModels(models.language_model, models.direct_ibm1, models.inverse_ibm1)
        expansion = Expansion.build(systems, settings, word_models, texts[0])
        return CandidateLists(systems, expansion, models, lines)

    @property
    def in_tokens(self) -> bool:
        return self.expansion.models is not None

    def scored(self, weights: Weights, wanted: Collection[str] | None = None) -> NBest:
        """What the search finds under its `weights`, with all features or the `wanted` ones."""
        nbest = self.expansion.candidates(weights)
        if self.models is not None:
            names = [name for name in self.models.feature_names if wanted is None or name in wanted]
            nbest = self._with_models(nbest, self.models, names)
        columns = self._from_lists(nbest)
        for name in wanted or ():
            if name not in nbest.layout and name not in columns and len(nbest.scores):
                cause = "but neither the lists nor the models give it"
                raise InputError(f"the weights were tuned with the feature {name}, {cause}")
        for name, values in columns.items():
            if name not in nbest.layout and (wanted is None or name in wanted):
                nbest = nbest.with_feature(name, values)
        return nbest

    def _with_models(self, nbest: NBest, models: Rescorer, names: list[str]) -> NBest:
        assert self.sources is not None
        if (tokens := self.expansion.sources) is not None:
            built_in = [name for name in names if name not in (*_COVERED, *models.functions)]
            nbest = models.score(tokens.lines(), nbest, built_in, tokenized=True)
            names = [name for name in names if name in models.functions]
        return models.score(self.sources, nbest, [n for n in names if n not in nbest.layout])

    def _from_lists(self, nbest: NBest) -> dict[str, Tensor]:
        """The lists' own features. Ordinary text also learns which system says what."""
        if self.in_tokens and not any(system.layout for system in self.systems):
            return {}
        merged, (rows, *places) = merge_lists([nbest, *self.systems])
        given = Merged(merged, places)
        columns = given.own_columns(self.systems)
        if not self.in_tokens:
            described = given.with_system_columns(self.systems)
            columns |= {name: described[name] for name in described.layout}
            shares = given.add_up([list_posteriors(s, [POSTERIOR_SCALE]) for s in self.systems])
            masses = shares.mean(1).squeeze(1)[rows]
            chrf = expected_utility(nbest.hypotheses, nbest.offsets, masses, "chrf")
            return {name: values[rows] for name, values in columns.items()} | {CHRF: chrf}
        return {name: values[rows] for name, values in columns.items()}


def count_votes(voters: Sequence[NBest]) -> NBest:
    """The distinct best hypotheses, with one binary column per voter. An empty list abstains."""
    ballots = [voter.top(1) for voter in voters]
    merged = merge_lists(ballots)
    votes = merged.add_up([torch.ones_like(ballot.scores) for ballot in ballots])
    return replace(merged.nbest, features=votes.float(), layout={VOTES: len(voters)})


def as_lists(output: Output) -> NBest:
    if isinstance(output, NBest):
        return output
    return NBest.from_lists([line] for line in as_lines(output, "a system's output"))


def are_tokens(nbest: NBest, models: Rescorer) -> bool:
    """Whether the models' preprocessing leaves most of the best hypotheses as they are."""
    best = nbest.top(1)
    tokens = models.encode([""] * len(best), best)[1].strings()
    return 2 * sum(map(str.__eq__, best.hypotheses.lines(), tokens)) > len(tokens)


def drop_unknown(nbest: NBest, known: Vocabulary) -> NBest:
    """The lists without words that a decoder copied from the source. Those with digits stay."""
    text = nbest.hypotheses
    is_kept = _is_kept(text.vocabulary, known).to(nbest.device)
    return nbest.with_words(Text(text.vocabulary, text.ids.filter(is_kept[text.ids.values])))


def _without_unknown(nbest: NBest, models: Rescorer) -> NBest:
    """The same for ordinary text, whose other words and marks stay as they are."""
    tokens = models.encode([""] * len(nbest), nbest)[1].hypotheses
    is_unknown = ~_is_kept(tokens.vocabulary, models.vocabularies[1]).to(tokens.device)
    unknown = tokens.vocabulary.decode(tokens.ids.filter(is_unknown[tokens.ids.values]))

    def remove(line: str, words: list[str]) -> str:
        either = "|".join(map(re.escape, words))
        return re.sub(rf"(?i)\s*(?<!\w)(?:{either})(?!\w)", "", line).strip() if words else line

    return nbest.with_strings(list(map(remove, nbest.strings(), map(str.split, unknown))))


def _is_kept(vocabulary: Vocabulary, known: Vocabulary) -> Tensor:
    is_known = vocabulary.ids_in(known) != ABSENT
    return is_known | is_known.new_tensor([any(map(str.isdigit, w)) for w in vocabulary.words])
