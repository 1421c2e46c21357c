"""System combination: n-gram expansion, and then a vote among the systems and the expansion."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import torch

from mt_torch.combine.expansion import Expansion, starting_weights
from mt_torch.combine.ngram_graph import WordModels
from mt_torch.combine.settings import CombinationSettings
from mt_torch.corpus.json_files import read_json
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU, Device
from mt_torch.nbest.features import Weights, weight_vector
from mt_torch.nbest.formats import read_list_blocks
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.pooling import first_hypotheses, merge_lists
from mt_torch.nbest.settings import ListFormat
from mt_torch.rescore.rescorer import Rescorer
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary
from mt_torch.tune.reranking import rerank
from mt_torch.tune.weights_file import checked_weights, write_weights

# A system's n-best lists, or its one translation of each sentence.
Output = NBest | Sequence[str]

# The rescoring features that the expansion has in a form of its own.
_COVERED = ("IBM1", "InverseIBM1", "Length", "LengthPosterior", "NGramFrequency", "NGramPosterior")


class Combined(NamedTuple):
    expansion: NBest  # the given and the new sentences, best first
    votes: NBest  # the voters' choices, the winner first

    def best(self) -> list[str]:
        return self.votes.best()


@dataclass(frozen=True)
class Combiner:
    """Tuned weights for a number of systems in a fixed order."""

    expansion: Weights  # They guide the search.
    rescoring: Weights | None  # With models, they choose among what it finds.
    votes: list[float]  # the expansion's, and then each system's
    settings: CombinationSettings

    @staticmethod
    def load(path: StrPath) -> "Combiner":
        content = read_json(path)
        try:
            settings = CombinationSettings(**content["settings"])
            expansion = checked_weights(content["expansion"])
            rescoring = content["rescoring"] and checked_weights(content["rescoring"])
            votes = checked_weights({VOTES: content["votes"]})[VOTES]
            start = starting_weights(bool(rescoring))
            weight_vector(expansion, {name: len(row) for name, row in start.items()})
        except InputError as error:
            raise InputError(str(error), path) from None
        except (KeyError, TypeError, AttributeError):
            raise InputError("is not a file that `combine tune` wrote", path) from None
        return Combiner(expansion, rescoring or None, votes, settings)

    def save(self, path: StrPath) -> None:
        write_weights(path, asdict(self))

    def combine(
        self,
        outputs: Sequence[Output],
        models: Rescorer | None = None,
        sources: Sequence[str] | None = None,
    ) -> Combined:
        """It runs on the device of the models, or else of the first lists."""
        if len(outputs) != len(self.votes) - 1:
            tuned = len(self.votes) - 1
            raise InputError(f"the weights are for {tuned} systems, but there are {len(outputs)}")
        if (self.rescoring is None) != (models is None):
            state = "without" if models else "with"
            raise InputError(f"the weights were tuned {state} --models, and must be used so too")
        systems, expansion = prepare(outputs, self.settings, models, sources)
        candidates = scored_candidates(expansion, self.expansion, models)
        expanded = rerank(candidates, self.rescoring or self.expansion)
        return Combined(expanded, rerank(count_votes([expanded, *systems]), {VOTES: self.votes}))


def prepare(
    outputs: Sequence[Output],
    settings: CombinationSettings,
    models: Rescorer | None,
    sources: Sequence[str] | None,
) -> tuple[list[NBest], Expansion]:
    """The systems' lists in the models' tokens, and their expansion."""
    if not outputs:
        raise InputError("there are no systems to combine")
    systems = list(map(as_lists, outputs))
    if models is None:
        if settings.drop_unknown:
            raise InputError("only --models can tell which words are unknown")
        systems = [system.to(systems[0].device) for system in systems]
        return systems, Expansion.build(systems, settings)
    if sources is None:
        raise InputError("--models needs --source")
    if counts := {len(system) for system in systems} - {len(sources)}:
        raise InputError(f"there are {len(sources):,} sources, but a system has {min(counts):,}")
    texts, encoded = zip(*(models.encode(sources, system) for system in systems), strict=True)
    systems = list(encoded)
    if settings.drop_unknown:
        systems = [drop_unknown(system, models.vocabularies[1]) for system in systems]
    word_models = WordModels(models.language_model, models.direct_ibm1, models.inverse_ibm1)
    return systems, Expansion.build(systems, settings, word_models, texts[0])


def scored_candidates(expansion: Expansion, weights: Weights, models: Rescorer | None) -> NBest:
    """What the search finds, with the models' features of whole sentences added to its own."""
    candidates = expansion.candidates(weights)
    if models is None or expansion.sources is None:
        return candidates
    names = [name for name in models.feature_names if name not in _COVERED]
    return models.score(expansion.sources.lines(), candidates, names, tokenized=True)


def as_lists(output: Output) -> NBest:
    if isinstance(output, str):
        raise TypeError("expected lists or a list of lines for each system, not one string")
    return output if isinstance(output, NBest) else NBest.from_lists([[line] for line in output])


def drop_unknown(nbest: NBest, known: Vocabulary) -> NBest:
    """The lists without words that a decoder copied from the source. Those with digits stay."""
    text = nbest.hypotheses
    has_digit = [any(map(str.isdigit, word)) for word in text.vocabulary.words]
    is_known = text.vocabulary.ids_in(known) != ABSENT
    is_kept = (is_known | is_known.new_tensor(has_digit)).to(nbest.device)
    words = Text(text.vocabulary, text.ids.filter(is_kept[text.ids.values]))
    return nbest.with_words(words)


VOTES = "Votes"


def count_votes(voters: Sequence[NBest]) -> NBest:
    """The distinct first hypotheses, with one binary column per voter. An empty list abstains."""
    ballots = [first_hypotheses(voter) for voter in voters]
    merged = merge_lists(ballots)
    votes = merged.add_up([torch.ones_like(ballot.scores) for ballot in ballots])
    return replace(merged.nbest, features=votes.float(), layout={VOTES: len(voters)})


SystemFiles = Sequence[tuple[StrPath, ListFormat]]


def combine_files(
    combiner: Combiner,
    files: SystemFiles,
    models: Rescorer | None = None,
    sources: Sequence[str] | None = None,
    device: Device = CPU,
) -> Iterator[Combined]:
    """Yield the results for consecutive sentences."""
    first = 0
    for systems in _read_side_by_side(files, None if sources is None else len(sources)):
        stop = first + len(systems[0])
        own_sources = None if sources is None else sources[first:stop]
        yield combiner.combine([system.to(device) for system in systems], models, own_sources)
        first = stop


def _read_side_by_side(files: SystemFiles, sentences: int | None) -> Iterator[list[NBest]]:
    """Yield each system's lists for the same consecutive sentences."""
    readers = [read_list_blocks(path, format, sentences) for path, format in files]
    pending, done = [NBest.from_lists([]) for _ in files], 0
    while True:
        for system, reader in enumerate(readers):
            if len(pending[system]) == 0 and (block := next(reader, None)):
                pending[system] = block.nbest
        counts = list(map(len, pending))
        if not any(counts):
            return
        if not (count := min(counts)):
            short, long = files[counts.index(0)][0], files[counts.index(max(counts))][0]
            raise InputError(f"ends after {done:,} sentences, but {long} goes on", short)
        yield [nbest.slice(0, count) for nbest in pending]
        pending, done = [nbest.slice(count, len(nbest)) for nbest in pending], done + count
