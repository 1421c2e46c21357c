"""`mt-torch recase train` and `mt-torch recase apply`"""

from typing import Annotated

import typer

from mt_torch.cli.options import DeviceOption, ThreadsOption, command_group, start_torch
from mt_torch.cli.text_options import InputOption, LangOption, OutputOption, convert_lines
from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError
from mt_torch.jobs.writing import atomic_folder, refuse_clashes
from mt_torch.preprocess.casing import CaptionState

app = command_group(
    "Restore the case of lowercase text.",
    "mt-torch recase train train.tok.fr --lang fr --output case",
)

_NAME = "recaser"


@app.command()
def train(
    text: Annotated[str, typer.Argument(help="Cased, tokenized text.")],
    lang: LangOption,
    output: Annotated[str, typer.Option("--output", help="A new folder for the model.")],
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Learn a language model over cased forms.

    \b
    Example:
      mt-torch tokenize --lang fr --input train.fr | mt-torch recase train - --lang fr --output case
    """
    from mt_torch.preprocess.pipeline import TextPipeline, TextSettings

    settings = TextSettings(lang, tokenized=True, casing="lower", side="target")
    with atomic_folder(output) as folder:
        pipeline, _ = TextPipeline.fit(read_lines(text), settings, start_torch(device, threads))
        if pipeline.recaser is None:
            raise InputError("has no capital letters to learn from", text)
        pipeline.write_into(folder, _NAME)


@app.command()
def apply(
    model: Annotated[str, typer.Argument(help="The folder that `recase train` wrote.")],
    input: InputOption = "-",
    output: OutputOption = "-",
    captions: Annotated[
        bool,
        typer.Option("--captions", help="Capitalize a line only if the last ended a sentence."),
    ] = False,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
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
    pipeline = TextPipeline.read_from(model, _NAME, start_torch(device, threads))
    state = CaptionState() if captions else None
    convert_lines(
        input, output, lambda lines: pipeline.decode(pipeline.encode(lines), lines, state)
    )
