"""Cleans a parallel corpus and writes it as plain text files. Importing this loads no torch."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.parallel import MAX_LENGTH, MAX_RATIO, ParallelCorpus, filter_lengths
from mt_torch.errors import StrPath
from mt_torch.languages import base_language
from mt_torch.preprocess.casing import lowercase
from mt_torch.preprocess.tokenizer import DEFAULT_TOKENIZER, TOKENIZER_HELP, Tokenizer, tokenize
from mt_torch.settings import Settings, setting

if TYPE_CHECKING:
    from mt_torch.kernels.devices import Device

logger = logging.getLogger(__name__)


class Preparation(Settings):
    source_language: str = setting(..., "Language code, such as en.", flag="--source-lang")
    target_language: str = setting(..., "Language code, such as fr.", flag="--target-lang")
    tokenize: bool = setting(False, "Write tokens.")
    lowercase: bool = setting(False, "Write lowercase.")
    keep_all: bool = setting(False, "Skip no pair, as a test set needs.")
    max_length: int = setting(MAX_LENGTH, "Most tokens in a side.", ge=1)
    max_ratio: float = setting(MAX_RATIO, "Largest length ratio.", ge=1, le=math.inf)
    tokenizer: Tokenizer = setting(DEFAULT_TOKENIZER, TOKENIZER_HELP)


def prepare_corpus(
    corpus: ParallelCorpus, settings: Preparation, device: "Device" = "cpu"
) -> ParallelCorpus:
    """Lengths count tokens even where the result stays raw. Whitespace becomes single spaces."""
    from mt_torch.kernels.threads import available_threads
    from mt_torch.tensors.text import Text

    codes = [settings.source_language] + [settings.target_language] * len(corpus.references)
    written, measured = [], []
    for code, lines in zip(codes, [corpus.source, *corpus.references], strict=True):
        language = base_language(code)
        if settings.tokenize or not settings.keep_all:
            measured.append(
                tokenize(lines, language, False, available_threads(), settings.tokenizer)
            )
        side = measured[-1] if settings.tokenize else [" ".join(line.split()) for line in lines]
        written.append([lowercase(line, language) for line in side] if settings.lowercase else side)
    corpus = replace(corpus, source=written[0], references=written[1:])
    if settings.keep_all:
        return corpus
    source, target = (Text.from_lines(lines).to(device) for lines in measured[:2])
    lengths = filter_lengths(source, target, settings.max_length, settings.max_ratio)
    logger.info("%s", lengths)
    return corpus.select(lengths.keep.nonzero().squeeze(1).tolist())


def write_corpus(
    corpus: ParallelCorpus, folder: StrPath, source_language: str, target_language: str
) -> None:
    """Write `source.L`, `target.L`, `target2.L`..., and the talks' first lines as `talks.txt`."""
    write_lines(Path(folder, f"source.{source_language}"), corpus.source)
    for number, reference in enumerate(corpus.references, 1):
        write_lines(
            Path(folder, f"target{number if number > 1 else ''}.{target_language}"), reference
        )
    if corpus.document_starts:
        write_lines(Path(folder, "talks.txt"), (str(start + 1) for start in corpus.document_starts))
