"""The TALK task's data: talks, a pool of other corpora, and perhaps a recognizer's output."""

import re
from dataclasses import replace
from pathlib import Path

from mt_torch.corpus.iwslt import read_talks
from mt_torch.corpus.lines import read_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.errors import InputError
from mt_torch.experiment.data import CorpusData, Splits, find_files, split_disjointly
from mt_torch.preprocess.tokenizer import is_mark
from talk_settings import TalkSettings

_POOL = "pool/"
_OTHER_ROWS = "TED", "ALL", "DEV", "TST"  # of the table that lists the corpora
_TOY_SIZES = {"dev": 30, "test": 30, f"{_POOL}first": 500, f"{_POOL}second": 300}


class TalkData(CorpusData):
    """Beside `train`, `dev` and `test`, each corpus of the pool is a split named `pool/NAME`."""

    def __init__(self, settings: TalkSettings) -> None:
        super().__init__(settings)
        self.layout, self.hub = settings.layout, settings.hub
        self.recognized: dict[str, list[str]] = {}  # a recognizer's dev and test, if there are any

    @property
    def pool(self) -> dict[str, ParallelCorpus]:
        return {n.removeprefix(_POOL): c for n, c in self.splits.items() if n.startswith(_POOL)}

    def setup(self, stage: str | None = None) -> None:
        super().setup(stage)
        folder, rows = self.settings.data, set(_OTHER_ROWS)
        if not any(is_mark(line[-1]) for line in map(str.strip, self.train.source) if " " in line):
            raise InputError("no line of the talks' source ends with punctuation", folder)
        for name, corpus in self.pool.items():
            if not any(map(str.strip, corpus.source)):
                raise InputError(f"the pool's {name} has no source text", folder)
            if name.upper() in rows:
                cause = f"the report has another row named {name.upper()}"
                raise InputError(f"{cause}; rename the pool's {name}", folder)
            rows.add(name.upper())

    def read_folder(self, folder: Path) -> Splits:
        layout = self.layout
        talks, pool = (_subfolder(folder, name) for name in (layout.talks, layout.pool))
        names = {"train": layout.train, "dev": layout.dev, "test": layout.test}
        splits = {part: self.read_split(talks, name) for part, name in names.items()}
        splits |= {
            part: self._with_talks(splits[part], talks, names[part]) for part in ("dev", "test")
        }
        self.recognized = self._read_recognized(talks, {"dev": layout.dev, "test": layout.test})
        return splits | {_POOL + name: self.read_split(pool, name) for name in self._list(pool)}

    def read_hub(self) -> Splits:
        """The pool loses the pairs that share a sentence with dev or test."""
        splits = self.hub_splits(self.hub.talks, dict.fromkeys(("dev", "test"), self.hub.held_out))
        held_out = ParallelCorpus.concatenate([splits["dev"], splits["test"]])
        taken = {*held_out.source, *held_out.target}
        for name, hub in self.hub.pool.items():
            if hub is not None:
                corpus = self.hub_splits(hub, {})["train"]
                pairs = enumerate(zip(corpus.source, corpus.target, strict=True))
                splits[_POOL + name] = corpus.select(n for n, p in pairs if taken.isdisjoint(p))
        return splits

    def read_toy(self) -> Splits:
        return split_disjointly(read_phrasebook(), _TOY_SIZES)

    def _with_talks(self, corpus: ParallelCorpus, folder: Path, name: str) -> ParallelCorpus:
        """The official XML file, if it lies beside the text, says where each talk starts."""
        for path in find_files(folder, f"{name}.{self.languages[0]}.xml"):
            sentences, starts = read_talks(path)
            if len(sentences) != len(corpus):
                cause = f"has {len(sentences):,} segments for the {len(corpus):,} lines of {name}"
                raise InputError(cause, path)
            return replace(corpus, document_starts=starts)
        return corpus

    def _list(self, pool: Path) -> list[str]:
        """A corpus with only one side is listed too, so that reading it names the other."""
        pattern = rf"([^.].*?)\.(?:{'|'.join(map(re.escape, self.languages))})(?:\.(?:gz|xz|bz2))?"
        found = {match[1] for path in pool.iterdir() if (match := re.fullmatch(pattern, path.name))}
        if not found:
            source, target = self.languages
            raise InputError(f"has no corpus; each is a NAME.{source} and a NAME.{target}", pool)
        return sorted(found)

    def _read_recognized(self, talks: Path, names: dict[str, str]) -> dict[str, list[str]]:
        wanted = {part: f"{name}.asr.{self.languages[0]}" for part, name in names.items()}
        files = {part: found[0] for part in wanted if (found := find_files(talks, wanted[part]))}
        if files and (missing := wanted.keys() - files.keys()):
            cause = f"has a recognizer's output for one set, but no {wanted[missing.pop()]}"
            raise InputError(f"{cause}; give both, or neither", talks)
        recognized = {part: read_lines(path) for part, path in files.items()}
        for part, lines in recognized.items():
            if not any(map(str.strip, lines)):
                raise InputError("has no words", files[part])
        return recognized


def _subfolder(folder: Path, name: str) -> Path:
    if not (folder / name).is_dir():
        raise InputError(f"has no folder {name}; docs/talk.md gives the layout", folder)
    return folder / name
