"""Restores case with a language model over cased forms (I2R 5.3), as SRILM's `disambig` does."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import ONE_PROCESS, Job
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.jobs.writing import atomic_folder
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.kernels.launch import Array, kernel
from mt_torch.lm.automaton import Automaton, walk
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.model import NGramModel
from mt_torch.preprocess.casing import Cues, lowercase, take_case
from mt_torch.preprocess.tokenizer import normalize
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import best_first
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

ORDER = 3
MAX_FORMS = 4  # per word: the most frequent ones
_CELLS = MAX_FORMS ** (ORDER - 1)  # A cell stands for the forms of the last ORDER - 1 words.
_BATCH_LINES = 1 << 16
_KIND = "recaser"
_LETTERS = re.compile(r"\w+")


class Recaser(nn.Module):
    """Finds the most probable casing of each sentence by Viterbi search."""

    forms: Tensor

    def __init__(self, lm: NGramModel, words: Vocabulary, forms: Tensor, language: str) -> None:
        """`forms` is int32 [V, MAX_FORMS]: each lowercase word's ids in `lm`, then ABSENT."""
        super().__init__()
        self.lm, self.words, self.language = lm, words, language
        self.register_buffer("forms", forms.to(lm.device))

    @staticmethod
    def fit(
        lines: TextLike, language: str, *, device: Device = "auto", job: Job = ONE_PROCESS
    ) -> "Recaser":
        """Learn from cased, tokenized text."""
        text = Text.from_lines(as_lines(lines)).to(choose_device(device))
        lm = estimate_kneser_ney(text, ORDER, strip_markers=True, job=job)
        ids = text.ids_in(lm.vocabulary, lm.unknown_word).values
        counts = ids.bincount(minlength=len(lm.vocabulary)).cpu()
        lowered = Text.from_bytes(
            lowercase("\n".join([*lm.vocabulary.words, ""]), language).encode()
        )
        word_of_form = lowered.ids.values.long()
        ranked = best_first(word_of_form, counts)
        word_ids = word_of_form[ranked]
        ranks = Ragged(word_ids, offsets_of(word_ids.bincount())).positions()
        forms = torch.full((len(lowered.vocabulary), MAX_FORMS), ABSENT, device=CPU)
        kept = ranks < MAX_FORMS
        forms[word_ids[kept], ranks[kept]] = ranked[kept]
        return Recaser(lm, lowered.vocabulary, forms.int(), language)

    def save(self, path: StrPath, overwrite: bool = False) -> None:
        """Write a folder. `overwrite` replaces a recaser, but never another kind of folder."""
        with atomic_folder(path, _own_files if overwrite else None) as folder:
            self.write_into(folder, _KIND)

    @staticmethod
    def load(path: StrPath, device: Device = "auto") -> "Recaser":
        """Open the folder that `save` or `mt-torch recase train` wrote."""
        return Recaser.read_from(path, _KIND, choose_device(device))

    def write_into(self, folder: StrPath, name: str) -> None:
        forms_path, lm_path = _paths(folder, name)
        self.lm.save(lm_path)
        tensors = {"words": self.words.spellings, "forms": self.forms}
        settings = {"language": self.language, "lm_words": len(self.lm.vocabulary)}
        save_tensors(forms_path, _KIND, tensors, settings)

    @staticmethod
    def read_from(folder: StrPath, name: str, device: Device) -> "Recaser":
        forms_path, lm_path = _paths(folder, name)
        tensors, settings = load_tensors(forms_path, _KIND)
        lm = NGramModel.load(lm_path, device)
        if settings["lm_words"] != len(lm.vocabulary):
            raise InputError(f"was not trained together with {lm_path}", forms_path)
        return Recaser(lm, Vocabulary(tensors["words"]), tensors["forms"], settings["language"])

    def recase(
        self,
        lines: Sequence[str],
        sources: Sequence[str] | None = None,
        cues: Sequence[Cues] | None = None,
    ) -> list[str]:
        """Recase lowercase tokenized lines. Unknown words take their case from the raw source."""
        recased = []
        for start in range(0, len(lines), _BATCH_LINES):
            batch = slice(start, start + _BATCH_LINES)
            recased += self._recase_batch(
                lines[batch], sources[batch] if sources else None, cues[batch] if cues else None
            )
        return recased

    def _recase_batch(
        self, lines: Sequence[str], sources: Sequence[str] | None, cues: Sequence[Cues] | None
    ) -> list[str]:
        text = Text.from_lines(lines)
        words = text.ids_in(self.words)
        is_usual = torch.zeros_like(words.values, dtype=torch.bool)
        if cues is not None:
            places = Ragged.from_lists([each.usual for each in cues], torch.int64, CPU)
            is_usual[words.offsets[places.row_ids()] + places.values] = True
        known = words.values != ABSENT
        used, ids = self._best_forms(words, is_usual).cpu()[known].unique(return_inverse=True)
        spellings = [text.vocabulary.spellings, self.lm.vocabulary.select(used).spellings]
        spelled = text.ids.values.masked_scatter(known, ids.int() + len(text.vocabulary))
        recased = Vocabulary(torch.cat(spellings)).decode(words.with_values(spelled))
        if sources is not None:
            unknown = words.with_values(words.positions()).filter(~known).tolist()
            for row, own in enumerate(unknown):
                if own:
                    recased[row] = _copy_case(recased[row], own, sources[row])
        if cues is None:
            return recased
        return [take_case(*pair, self.language) for pair in zip(recased, cues, strict=True)]

    def _best_forms(self, words: Ragged, is_usual: Tensor) -> Tensor:
        """The LM's id of the best form of each word; `<unk>` for ABSENT: int32 [N].

        A word that `is_usual` [N] has only its most frequent form.
        """
        device, count = self.lm.device, words.row_count
        words = words.to(device)
        forms = self.forms[words.values.clamp(min=0)]
        forms.masked_fill_((words.values == ABSENT)[:, None], ABSENT)
        forms[:, 0].masked_fill_(words.values == ABSENT, self.lm.unknown_word)
        forms[:, 1:].masked_fill_(is_usual.to(device)[:, None], ABSENT)
        trellis = _Trellis(
            torch.empty((count, 2, _CELLS), dtype=torch.float64, device=device),
            torch.empty((count, 2, _CELLS), dtype=torch.int32, device=device),
            torch.empty((len(forms), _CELLS), dtype=torch.uint8, device=device),
        )
        best = torch.empty_like(words.values)
        _viterbi(count, self.lm.automaton, words.with_values(forms), trellis, best)
        return best


def _paths(folder: StrPath, name: str) -> tuple[Path, Path]:
    return Path(folder, f"{name}.forms.safetensors"), Path(folder, f"{name}.case-lm.safetensors")


def _own_files(folder: Path) -> list[str]:
    return [path.name for path in _paths(folder, _KIND) if path.is_file()]


def _copy_case(line: str, places: list[int], source: str) -> str:
    def fold(letters: str) -> str:
        return lowercase(letters, "tr").replace("ı", "i")  # Matches under either rule for I.

    # A later occurrence wins, since the first may have its capital from starting the sentence.
    spelling = {fold(letters): letters for letters in _LETTERS.findall(normalize(source))}
    tokens = line.split(" ")
    for place in places:
        if tokens[place].islower():
            tokens[place] = _LETTERS.sub(
                lambda run: spelling.get(fold(run[0]), run[0]), tokens[place]
            )
    return " ".join(tokens)


class _Trellis(NamedTuple):
    scores: Array  # [sentences, 2, cells] float64: at even and at odd positions
    states: Array  # [sentences, 2, cells] int32
    previous: Array  # [N, cells] uint8: the cell that each was reached from


@kernel(grain=64)
def _viterbi(row: int, lm: Automaton, forms: Ragged, trellis: _Trellis, best: Array) -> None:
    scores, states = trellis.scores[row], trellis.states[row]
    first, stop = forms.offsets[row], forms.offsets[row + 1]
    for cell in range(_CELLS):
        scores[first & 1, cell] = 0.0 if cell == 0 else -np.inf
    states[first & 1, 0] = lm.start_state
    for position in range(first, stop):
        old, new = position & 1, ~position & 1
        for cell in range(_CELLS):
            scores[new, cell] = -np.inf
        for cell in range(_CELLS):
            for form in range(MAX_FORMS):
                if scores[old, cell] == -np.inf or forms.values[position, form] == ABSENT:
                    break
                score, state = walk(lm, states[old, cell], forms.values[position, form])
                reached = (cell * MAX_FORMS + form) % _CELLS
                if scores[old, cell] + score > scores[new, reached]:
                    scores[new, reached], states[new, reached] = scores[old, cell] + score, state
                    trellis.previous[position, reached] = cell
    winner, highest = 0, -np.inf
    for cell in range(_CELLS):
        if scores[stop & 1, cell] > -np.inf:
            total = scores[stop & 1, cell] + walk(lm, states[stop & 1, cell], lm.end_word)[0]
            if total > highest:
                winner, highest = cell, total
    for position in range(stop - 1, first - 1, -1):
        best[position] = forms.values[position, winner % MAX_FORMS]
        winner = trellis.previous[position, winner]
