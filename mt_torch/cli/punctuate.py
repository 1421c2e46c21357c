"""`mt-torch punctuate train` and `mt-torch punctuate apply`"""

from typing import Annotated

import typer

from mt_torch.cli.options import DeviceOption, ThreadsOption, command_group, start_torch
from mt_torch.cli.text_options import InputOption, LangOption
from mt_torch.corpus.lines import read_blocks
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.preprocess.tokenizer import MIN_MARK_PROBABILITY

app = command_group(
    "Offer punctuation for speech, as confusion networks.",
    "mt-torch punctuate train train.en --lang en --output marks",
)


@app.command()
def train(
    text: Annotated[str, typer.Argument(help="Punctuated text, such as a corpus' source side.")],
    lang: LangOption,
    output: Annotated[str, typer.Option("--output", help="The model's file.")],
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="This text and all later input are tokens.")
    ] = False,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Learn which mark follows a word, given the words around it.

    \b
    Example:
      mt-torch punctuate train train.en --lang en --output marks
    """
    refuse_clashes([text], [output])
    chosen = start_torch(device, threads)
    from mt_torch.jobs.storage import refuse_replacing
    from mt_torch.preprocess.punctuation import KIND, Punctuator

    refuse_replacing(output, KIND)
    Punctuator.fit(text, lang, tokenized=tokenized, device=chosen).save(output, overwrite=True)


@app.command()
def apply(
    model: Annotated[str, typer.Argument(help="The file that `punctuate train` wrote.")],
    input: InputOption = "-",
    output: Annotated[str, typer.Option("--output", help="Where to write the networks.")] = "-",
    min_probability: Annotated[
        float, typer.Option(min=0, max=1, help="Of a choice on offer; 1 leaves only the likeliest.")
    ] = MIN_MARK_PROBABILITY,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Turn each line into a confusion network of its words and marks.

    \b
    Example:
      mt-torch punctuate apply marks --input speech.en --output speech.cn
      mt-torch translate en-fr --input speech.cn --input-format confusion
    """
    refuse_clashes([model, input], [output])
    chosen = start_torch(device, threads)
    from mt_torch.lattice.formats import write_lattices
    from mt_torch.preprocess.punctuation import Punctuator

    punctuator = Punctuator.load(model, chosen)
    networks = (punctuator(block.lines(), min_probability) for block in read_blocks(input))
    write_lattices(networks, output, "confusion")
