"""Parses tokenized text with a spaCy pipeline (the `parse` extra) into CoNLL-U."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from mt_torch.errors import InputError, StrPath, require_extra
from mt_torch.jobs.steps import digest
from mt_torch.kernels.devices import CPU
from mt_torch.tensors.tokens import split_words

_UNUSED = ["tokenizer", "ner", "lemmatizer", "senter"]
_BATCH_SENTENCES = 256


class SpacyParser:
    """Keeps the given tokens, and makes one tree of each line."""

    def __init__(self, pipeline: StrPath, device: torch.device = CPU) -> None:
        """`pipeline` is the name of an installed pipeline, or its folder."""
        require_extra("parse")
        import spacy

        if device.type == "cuda":
            spacy.prefer_gpu(device.index)
        try:
            self._pipeline = spacy.load(str(pipeline), exclude=_UNUSED)
        except (ImportError, OSError, ValueError) as error:
            cause = f"cannot be loaded as a spaCy pipeline; install it or give its folder ({error})"
            raise InputError(cause, pipeline) from error
        if "parser" not in self._pipeline.pipe_names:
            raise InputError("has no dependency parser; choose another pipeline", pipeline)

    def conllu(self, lines: Iterable[str]) -> Iterator[str]:
        """The lines of a CoNLL-U file. An empty input line has no tree."""
        documents = (self._document(words) for line in lines if (words := split_words(line)))
        for document in self._pipeline.pipe(documents, batch_size=_BATCH_SENTENCES):
            yield from map(_conllu_line, document)
            yield ""

    def _document(self, words: list[str]) -> Any:
        from spacy.tokens import Doc

        starts: list[Any] = [True] + [False] * (len(words) - 1)
        return Doc(self._pipeline.vocab, words, sent_starts=starts)


def _conllu_line(token: Any) -> str:
    is_root = token.head.i == token.i
    head, relation = (0, "root") if is_root else (token.head.i + 1, token.dep_)
    tags = f"{token.pos_ or '_'}\t{token.tag_ or '_'}"
    return f"{token.i + 1}\t{token.text}\t_\t{tags}\t_\t{head}\t{relation or '_'}\t_\t_"


def identify_parser(pipeline: str) -> str:
    """A package's name and version, or a folder's contents. Like spaCy, it tries them in turn."""
    with suppress(PackageNotFoundError):
        return f"{pipeline} {version(pipeline)}"
    return digest(Path(pipeline)) if Path(pipeline).is_dir() else pipeline
