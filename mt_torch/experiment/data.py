"""The base of the recipes' data modules: a user's folder, the Hub, or the toy data."""

import heapq
import re
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import xxhash
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader

from mt_torch.corpus.huggingface import DatasetPart, stream_dataset_corpus
from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.parallel import FileFormat, ParallelCorpus, read_parallel
from mt_torch.errors import InputError
from mt_torch.experiment.run import STEPS
from mt_torch.experiment.settings import HubCorpus, RecipeSettings
from mt_torch.jobs.steps import Steps, step
from mt_torch.metrics.scoring import MAX_TER_WORDS
from mt_torch.system.settings import MIN_DEV_PAIRS

Splits = dict[str, ParallelCorpus]

TEST_SETS = ("dev", "test", "official")

_COMPRESSED = r"(?:\.(?:gz|xz|bz2))?"
_BATCH_PAIRS = 1 << 14
_SPARE_PER_HELD_OUT = 10
_SUSPICIOUS_SHARE = 0.5  # Short sentences recur by chance, but not so many.


class CorpusData(LightningDataModule):
    """Named corpora, among them `train`, `dev` and `test`. A subclass may read them otherwise."""

    def __init__(self, settings: RecipeSettings) -> None:
        super().__init__()
        self.settings = settings
        self.languages = settings.training.source_language, settings.training.target_language
        self.splits: Splits = {}

    def read_folder(self, folder: Path) -> Splits:
        return {name: self.read_split(folder, name) for name in ("train", "dev", "test")}

    def read_hub(self) -> Splits:
        raise InputError("this recipe has no corpus of its own; give one with --data")

    def read_toy(self) -> Splits:
        raise InputError("this recipe has no toy corpus; give one with --data")

    def prepare_data(self) -> None:
        """Download what the run needs into its folder, so that later runs need no network."""
        if self.settings.data is None and not self.settings.toy:
            self.read_hub()

    def setup(self, stage: str | None = None) -> None:
        folder = self.settings.data
        if folder is None:
            self.splits = self.read_toy() if self.settings.toy else self.read_hub()
        elif folder.is_dir():
            self.splits = self.read_folder(folder)
        else:
            raise InputError("is not a folder; --data names the folder of the corpus", folder)
        for name, corpus in self.splits.items():
            if not any(map(str.strip, corpus.target)):
                raise InputError(f"the {name} set is empty", folder)
        for name in "train", *self.test_sets:
            if not any(map(str.strip, self.splits[name].source)):
                raise InputError(f"the {name} set has no source text", folder)
        for name, corpus in self.test_sets.items():
            sides = [corpus.source, *corpus.references]
            if max(len(line.split()) for side in sides for line in side) > MAX_TER_WORDS // 2:
                cause = f"the {name} set has a line of over {MAX_TER_WORDS // 2} words"
                raise InputError(f"{cause}; put one sentence on each line", folder)

    @property
    def train(self) -> ParallelCorpus:
        return self.splits["train"]

    @property
    def dev(self) -> ParallelCorpus:
        return self.splits["dev"]

    @property
    def test(self) -> ParallelCorpus:
        return self.splits["test"]

    @property
    def test_sets(self) -> Splits:
        """Those that are translated and scored. All the others are trained on."""
        return {name: self.splits[name] for name in TEST_SETS if name in self.splits}

    def train_dataloader(self) -> dict[str, DataLoader]:
        """`train`, and then the corpora that are out of domain."""
        names = dict.fromkeys(["train", *self.splits])
        return self._loaders(name for name in names if name not in TEST_SETS)

    def val_dataloader(self) -> dict[str, DataLoader]:
        return self._loaders(["dev"])

    def test_dataloader(self) -> dict[str, DataLoader]:
        return self._loaders(name for name in self.test_sets if name != "dev")

    def with_splits(self, **changes: ParallelCorpus | None) -> Self:
        """A copy with other corpora under these names. None leaves one out."""
        changed = copy(self)
        changed.splits = {n: c for n, c in (self.splits | changes).items() if c is not None}
        return changed

    def corpus_folder(self, folder: Path) -> Path:
        """Where in the user's folder the training set lies."""
        return folder

    def describe(self) -> str:
        """For the top of the report."""
        if self.settings.data is not None:
            origin = f"the folder {self.corpus_folder(self.settings.data).resolve().name}"
        elif self.settings.toy:
            origin = "the model-written phrasebook, on which scores mean nothing"
        else:
            origin = "the Hugging Face data sets that settings.yaml names"
        sizes = ", ".join(f"{name} {len(corpus):,}" for name, corpus in self.splits.items())
        repeated = (f"{name} {self._count_in_training(name):,}" for name in self.test_sets)
        return (
            f"Data: {origin}. Sentence pairs: {sizes}. References: dev {len(self.dev.references)}, "
            f"test {len(self.test.references)}. Source sentences that are also in training: "
            f"{', '.join(repeated)}."
        )

    def doubts(self) -> Iterator[str]:
        """Why the scores on this data would mislead."""
        sources = {name: _sentences(corpus) for name, corpus in self.test_sets.items()}
        if (distinct := len(set(sources["dev"]))) < MIN_DEV_PAIRS:
            yield f"The dev set is too small for reliable tuning (distinct sentences: {distinct})."
        for number, (name, lines) in enumerate(sources.items()):
            counts = {"training": self._count_in_training(name)}
            for earlier in list(sources)[:number]:
                counts[earlier] = sum(map(set(sources[earlier]).__contains__, lines))
            for other, count in counts.items():
                if count > _SUSPICIOUS_SHARE * len(lines):
                    yield (
                        f"{count:,} of the {name} set's {len(lines):,} sentences are also in the "
                        f"{other} data, so its scores are too high."
                    )

    def _loaders(self, names: Iterable[str]) -> dict[str, DataLoader]:
        """Each batch is a `ParallelCorpus`."""

        def loader(corpus: ParallelCorpus) -> DataLoader:
            numbers: Any = range(len(corpus))
            return DataLoader(numbers, _BATCH_PAIRS, collate_fn=corpus.select)

        return {name: loader(self.splits[name]) for name in names}

    def _count_in_training(self, name: str) -> int:
        lines, tested = _sentences(self.splits[name]), self.test_sets
        unseen = set(lines).difference(
            *(c.source for n, c in self.splits.items() if n not in tested)
        )
        return sum(line not in unseen for line in lines)

    def read_split(self, folder: Path, name: str, format: FileFormat = "text") -> ParallelCorpus:
        """`NAME.SOURCE` with `NAME.TARGET`, or with `NAME.TARGET.0` and so on."""
        source, target = (f"{name}.{language}" for language in self.languages)
        sources, targets = find_files(folder, source), find_files(folder, target, numbered=True)
        for wanted, found in (source, sources), (target, targets):
            if not found:
                raise InputError(f"has no {wanted}; docs/recipes.md gives the layout", folder)
        return read_parallel(sources[0], targets, format)

    def hub_splits(self, hub: HubCorpus, held_out: Mapping[str, int]) -> Splits:
        """A data set as `train` and as sets of the given sizes, which `split_disjointly` picks."""
        local = Path(hub.path) if Path(hub.path).exists() else None
        steps = Steps(self.settings.out / STEPS)
        folder = _download(steps, hub, local, self.languages, held_out)
        return {name: self.read_split(folder, name) for name in ("train", *held_out)}


def gather(loaders: Mapping[str, Iterable[ParallelCorpus]]) -> Splits:
    """Each loader's batches as one corpus, since counting and aligning take a corpus whole."""
    return {name: ParallelCorpus.concatenate([*loader]) for name, loader in loaders.items()}


@step("data set")
def _download(
    steps: Steps,
    folder: Path,
    hub: HubCorpus,
    local: Path | None,
    languages: tuple[str, str],
    held_out: Mapping[str, int],
) -> None:
    """The data set streams past, and only the pairs that may be chosen stay in memory."""
    part = DatasetPart(hub.split, hub.config, hub.revision)
    batches = stream_dataset_corpus(hub.path, *languages, hub.columns, part)
    rows = (row for batch in batches for row in zip(batch.source, *batch.references, strict=True))
    # A tenth more makes up for the pairs that share a sentence with a held-out set.
    most = hub.pairs and int(1.1 * hub.pairs) + _SPARE_PER_HELD_OUT * sum(held_out.values())
    try:
        chosen = heapq.nsmallest(most, rows, _pair_hash) if most else list(rows)
    except InputError as error:
        raise InputError(f"{error}; --data DIR reads a corpus of your own") from error
    if not chosen:
        raise InputError("has no sentence pairs", hub.path)
    source, *references = map(list, zip(*chosen, strict=True))
    whole = ParallelCorpus(
        _in_one_script(source, languages[0]), [_in_one_script(r, languages[1]) for r in references]
    )
    for name, corpus in split_disjointly(whole, held_out, hub.pairs).items():
        write_lines(folder / f"{name}.{languages[0]}", corpus.source)
        for number, lines in enumerate(corpus.references):
            write_lines(folder / f"{name}.{languages[1]}.{number}", lines)


def _in_one_script(lines: list[str], language: str) -> list[str]:
    """Open Chinese corpora mix traditional and simplified characters, which would split counts."""
    if language != "zh":
        return lines
    if find_spec("opencc") is None:
        raise InputError("Chinese from the Hub needs OpenCC; pip install 'mt-torch[chinese]'")
    from opencc import OpenCC

    return list(map(OpenCC("t2s").convert, lines))


def find_files(folder: Path, name: str, numbered: bool = False) -> list[Path]:
    """The file of that name, compressed or not, and if `numbered` also `NAME.0` and so on."""
    pattern = re.compile(re.escape(name) + (r"(?:\.(\d+))?" if numbered else "()") + _COMPRESSED)
    found: dict[int, Path] = {}
    for path in sorted(folder.iterdir()):
        if match := pattern.fullmatch(path.name):
            other = found.setdefault(int(match[1] or -1), path)
            if other != path:
                raise InputError(f"has both {other.name} and {path.name}; remove one", folder)
    return [found[number] for number in sorted(found)]


def split_disjointly(
    corpus: ParallelCorpus, held_out: Mapping[str, int], train_pairs: int | None = None
) -> Splits:
    """`train`, and sets that share no sentence on either side with it or with each other.

    Pairs are taken in the order of their hashes, so neither a seed nor the corpus' order matters.
    Sentences count as the same if their letters and digits are, whatever the case.
    """
    hashes = list(map(_pair_hash, zip(corpus.source, corpus.target, strict=True)))
    order = sorted(range(len(corpus)), key=hashes.__getitem__)
    sources, targets = (
        [re.sub(r"\W+", "", line).casefold() for line in side]
        for side in (corpus.source, corpus.target)
    )
    taken: set[str] = {""}
    free = (n for n in order if sources[n] not in taken and targets[n] not in taken)
    chosen: dict[str, list[int]] = {name: [] for name in held_out}
    for name, size in held_out.items():
        while len(chosen[name]) < size and (number := next(free, None)) is not None:
            chosen[name].append(number)
            taken |= {sources[number], targets[number]}
    rest = list(free)[:train_pairs]
    if not rest:
        sizes = " and ".join(f"{size:,} for {name}" for name, size in held_out.items())
        raise InputError(
            f"{len(corpus):,} pairs are too few to train on, with {sizes or 'none aside'}"
        )
    return {name: corpus.select(numbers) for name, numbers in {"train": rest, **chosen}.items()}


def _sentences(corpus: ParallelCorpus) -> list[str]:
    return [line for line in corpus.source if line.strip()]


def _pair_hash(pair: tuple[str, ...]) -> int:
    return xxhash.xxh3_64_intdigest(f"{pair[0]}\t{pair[1]}".encode())
