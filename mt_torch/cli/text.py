"""The commands that turn each line of text into other text, a lattice or a tree."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Literal

import typer

from mt_torch.cli.commands import Commands, Offer
from mt_torch.cli.options import (
    CpuOnly,
    Hardware,
    InputKind,
    InputOption,
    OutputOption,
)
from mt_torch.corpus.lines import BLOCK_BYTES, open_output, read_blocks, read_lines
from mt_torch.errors import InputError
from mt_torch.jobs.writing import atomic_folder, refuse_clashes
from mt_torch.languages import base_language, find_language
from mt_torch.preprocess import casing
from mt_torch.preprocess.casing import CaptionState
from mt_torch.preprocess.morphology.settings import MorphologySettings, notation_name
from mt_torch.preprocess.processes import MAX_PROCESSES
from mt_torch.preprocess.tokenizer import (
    DEFAULT_TOKENIZER,
    MIN_MARK_PROBABILITY,
    TOKENIZER_HELP,
    Tokenizer,
)

app = Commands()

LangOption = Annotated[str, typer.Option("--lang", help="Language code, such as en.")]
TokenizerOption = Annotated[Tokenizer, typer.Option(help=TOKENIZER_HELP)]


def convert_lines(
    source: str, output: str, convert: Callable[[list[str]], list[str]], size: int = BLOCK_BYTES
) -> None:
    """Stream in blocks of `size` bytes. A pipe's lines are answered as they arrive."""
    with open_output(output) as stream:
        for block in read_blocks(source, size):
            stream.write("\n".join([*convert(block.lines()), ""]).encode())
            stream.flush()


def _block_bytes(processes: int | None, grain: int) -> int:
    """Enough to give each process its share."""
    return 4 * grain * min(processes or os.cpu_count() or 1, MAX_PROCESSES)


@app.command()
def tokenize(
    *,
    lang: LangOption,
    input: InputOption = "-",
    output: OutputOption = "-",
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Also lowercase.")] = False,
    tokenizer: TokenizerOption = DEFAULT_TOKENIZER,
    hardware: CpuOnly,
) -> None:
    """Split raw text into words and marks.

    \b
    Example:
      mt-torch tokenize --lang fr --lowercase --input train.fr.gz > train.tok.fr
    """
    from mt_torch.preprocess.tokenizer import CHARACTERS_PER_PROCESS, tokenize

    language, processes = base_language(lang), hardware.threads

    def convert(lines: list[str]) -> list[str]:
        tokens = tokenize(lines, language, processes=processes, tokenizer=tokenizer)
        return [casing.lowercase(line, language) for line in tokens] if lowercase else tokens

    convert_lines(input, output, convert, _block_bytes(processes, CHARACTERS_PER_PROCESS))


@app.command()
def detokenize(
    *,
    lang: LangOption,
    input: InputOption = "-",
    output: OutputOption = "-",
    corpus: Annotated[
        str | None, typer.Option(help="Raw text whose spacing and quotation marks to follow.")
    ] = None,
    tokenizer: TokenizerOption = DEFAULT_TOKENIZER,
    hardware: CpuOnly,
) -> None:
    """Turn tokens into ordinary text.

    \b
    Example:
      echo "C' est loin , non ?" | mt-torch detokenize --lang fr
    """
    from mt_torch.preprocess import detokenizer

    refuse_clashes([corpus], [output])
    language, processes = base_language(lang), hardware.threads
    style = detokenizer.typography_class(tokenizer).fit(
        read_lines(corpus) if corpus else [], language
    )
    convert = partial(
        detokenizer.detokenize, language=language, typography=style, processes=processes
    )
    convert_lines(
        input, output, convert, _block_bytes(processes, detokenizer.CHARACTERS_PER_PROCESS)
    )


@app.command()
def segment(
    *,
    lang: Annotated[str | None, typer.Option(help="tr, ar or zh; any with --analysed.")] = None,
    settings: Annotated[
        MorphologySettings, Offer(dict.fromkeys(["schemes", "analysed", "treebank"]))
    ],
    input: InputOption = "-",
    output: OutputOption = "-",
    analyse_only: Annotated[
        bool, typer.Option("--analyse-only", help="Write Turkish analyses, for --analysed.")
    ] = False,
    corpus: Annotated[
        str | None, typer.Option(help="Arabic text to learn stems from.", show_default="the input")
    ] = None,
    system: Annotated[str | None, typer.Option(help="Segment as this system does.")] = None,
    hardware: Hardware,
) -> None:
    """Split Turkish or Arabic words, or find Chinese ones. Several schemes give PLF lattices.

    \b
    Examples:
      echo Odamdayım. | mt-torch segment --lang tr --scheme ms11
      mt-torch segment --lang ar --input test.ar --corpus train.ar
      echo 我想预订一个房间。 | mt-torch segment --lang zh
    """
    is_plain = not (settings.analysed or analyse_only or corpus or settings.treebank)
    if (lang is None) == (system is None):
        raise InputError("give either --lang or --system")
    if system and not is_plain:
        raise InputError("--system goes with no other way to segment, apart from --scheme")
    refuse_clashes([system, corpus, settings.treebank], [output])
    if lang and find_language(lang).segmenter and is_plain and not settings.schemes:
        from mt_torch.preprocess.words import segment_chinese

        convert_lines(input, output, lambda lines: list(map(segment_chinese, lines)))
        return
    chosen = hardware.start()
    from mt_torch.preprocess.morphology.files import fit_segmenter, format_segments, with_schemes
    from mt_torch.preprocess.morphology.model import check_notation

    blocks: Iterable[list[str]] = (block.lines() for block in read_blocks(input))
    if lang:
        notation = notation_name(lang, settings.analysed)
        learns = notation == "arabic" and not settings.treebank
        if corpus and not learns:
            raise InputError("--corpus is for raw Arabic text, in place of --treebank")
        if analyse_only and notation != "turkish":
            raise InputError("--analyse-only is for Turkish")
        stems = read_lines(corpus or input) if learns else []
        pipeline = fit_segmenter(lang, settings, stems, chosen)
        blocks = [stems] if learns and not corpus else blocks
    elif system:
        from mt_torch.system.translator import Translator

        pipeline = with_schemes(Translator.load(system, "cpu").source, settings.schemes)
    assert pipeline.morphology is not None
    with open_output(output) as stream:
        for number, lines in enumerate(blocks):
            if number == 0:
                check_notation(lines, pipeline.settings.language, pipeline.morphology.analysed)
            stream.write(format_segments(pipeline, lines, analyse_only))
            stream.flush()


@app.command()
def lattice(
    *,
    input: Annotated[str, typer.Option(help="The lattices.")] = "-",
    output: OutputOption = "-",
    kind: Annotated[InputKind, Offer(defaults=InputKind("plf"))],
    output_format: Annotated[
        Literal["plf", "confusion", "text", "dot"],
        typer.Option(help="text is each best path, and dot a Graphviz drawing."),
    ] = "plf",
    write_log_scores: Annotated[
        bool, typer.Option("--write-log-scores", help="Write natural logs, not probabilities.")
    ] = False,
    hardware: CpuOnly,
) -> None:
    """Check, convert or draw word lattices and confusion networks.

    \b
    Example:
      head -1 speech.plf | mt-torch lattice --output-format dot | dot -Tsvg > first.svg
    """
    refuse_clashes([input if output_format in ("text", "dot") else None], [output])
    hardware.start()
    from mt_torch.lattice.batch import read_lattices
    from mt_torch.lattice.formats import write_lattices

    parts = read_lattices(input, kind.input_format, kind.log_scores)
    write_lattices(parts, output, output_format, write_log_scores)


@app.command()
def parse(
    *,
    pipeline: Annotated[str, typer.Argument(help="An installed spaCy pipeline, or its folder.")],
    input_path: Annotated[
        str, typer.Option("--input", help="Tokenized text, one sentence per line.")
    ] = "-",
    output: Annotated[str, typer.Option(help="The CoNLL-U file to write.")] = "-",
    hardware: Hardware,
) -> None:
    """Parse tokenized text with spaCy and write CoNLL-U.

    \b
    Example:
      mt-torch parse zh_core_web_sm --input train.zh --output train.conllu
    """
    refuse_clashes([input_path], [output])
    chosen = hardware.start()
    from mt_torch.corpus.lines import read_lines, write_lines
    from mt_torch.syntax.parser import SpacyParser

    lines = read_lines(input_path)
    write_lines(output, SpacyParser(pipeline, chosen).conllu(lines))


recase = Commands(
    "Restore the case of lowercase text.",
    "mt-torch recase train train.tok.fr --lang fr --output case",
)

_NAME = "recaser"


@recase.command("train")
def train_recaser(
    *,
    text: Annotated[str, typer.Argument(help="Cased, tokenized text.")],
    lang: LangOption,
    output: Annotated[str, typer.Option("--output", help="A new folder for the model.")],
    hardware: Hardware,
) -> None:
    """Learn a language model over cased forms.

    \b
    Example:
      mt-torch tokenize --lang fr --input train.fr | mt-torch recase train - --lang fr --output case
    """
    from mt_torch.preprocess.pipeline import TextPipeline, TextSettings

    settings = TextSettings(lang, tokenized=True, casing="lower", side="target")
    with atomic_folder(output) as folder:
        pipeline, _ = TextPipeline.fit(read_lines(text), settings, hardware.start())
        if pipeline.recaser is None:
            raise InputError("has no capital letters to learn from", text)
        pipeline.write_into(folder, _NAME)


@recase.command("apply")
def apply_recaser(
    *,
    model: Annotated[str, typer.Argument(help="The folder that `recase train` wrote.")],
    input: InputOption = "-",
    output: OutputOption = "-",
    captions: Annotated[
        bool,
        typer.Option("--captions", help="Capitalize a line only if the last ended a sentence."),
    ] = False,
    hardware: Hardware,
) -> None:
    """Recase tokenized text.

    \b
    Example:
      echo "nous allons à paris ." | mt-torch recase apply case
    """
    refuse_clashes([model], [output])
    from mt_torch.corpus.json_files import settings_path
    from mt_torch.preprocess.pipeline import TextPipeline

    settings_path(model, f"{_NAME}.json", "make a recaser with `recase train`")
    pipeline = TextPipeline.read_from(model, _NAME, hardware.start())
    state = CaptionState() if captions else None
    convert_lines(
        input, output, lambda lines: pipeline.decode(pipeline.encode(lines), lines, state)
    )


punctuate = Commands(
    "Offer punctuation for speech, as confusion networks.",
    "mt-torch punctuate train train.en --lang en --output marks",
)


@punctuate.command("train")
def train_punctuator(
    *,
    text: Annotated[str, typer.Argument(help="Punctuated text, such as a corpus' source side.")],
    lang: LangOption,
    output: Annotated[str, typer.Option("--output", help="The model's file.")],
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="This text and all later input are tokens.")
    ] = False,
    tokenizer: TokenizerOption = DEFAULT_TOKENIZER,
    hardware: Hardware,
) -> None:
    """Learn which mark follows a word, given the words around it.

    \b
    Example:
      mt-torch punctuate train train.en --lang en --output marks
    """
    refuse_clashes([text], [output])
    chosen = hardware.start()
    from mt_torch.jobs.storage import refuse_replacing
    from mt_torch.preprocess.punctuation import KIND, Punctuator

    refuse_replacing(output, KIND)
    punctuator = Punctuator.fit(text, lang, tokenized=tokenized, tokenizer=tokenizer, device=chosen)
    punctuator.save(output, overwrite=True)


@punctuate.command("apply")
def apply_punctuator(
    *,
    model: Annotated[str, typer.Argument(help="The file that `punctuate train` wrote.")],
    input: InputOption = "-",
    output: Annotated[str, typer.Option("--output", help="Where to write the networks.")] = "-",
    min_probability: Annotated[
        float, typer.Option(min=0, max=1, help="Of a choice on offer; 1 leaves only the likeliest.")
    ] = MIN_MARK_PROBABILITY,
    hardware: Hardware,
) -> None:
    """Turn each line into a confusion network of its words and marks.

    \b
    Example:
      mt-torch punctuate apply marks --input speech.en --output speech.cn
      mt-torch translate en-fr --input speech.cn --input-format confusion
    """
    refuse_clashes([model, input], [output])
    chosen = hardware.start()
    from mt_torch.lattice.formats import write_lattices
    from mt_torch.preprocess.punctuation import Punctuator

    punctuator = Punctuator.load(model, chosen)
    networks = (punctuator(block.lines(), min_probability) for block in read_blocks(input))
    write_lattices(networks, output, "confusion")


app.add_typer(recase, name="recase")
app.add_typer(punctuate, name="punctuate")
