"""`mt-torch lm`: train, score with and convert n-gram language models."""

from typing import Annotated

import typer

from mt_torch.cli.job_options import MemoryOption, WorkFolderOption, job_resources
from mt_torch.cli.mixtures import mix_lms
from mt_torch.cli.options import DeviceOption, ThreadsOption, command_group, start_torch
from mt_torch.errors import InputError
from mt_torch.jobs.resources import DEFAULT_MEMORY

app = command_group(
    "Train and use n-gram language models.", "mt-torch lm train train.fr --order 5 --output fr.lm"
)

Model = Annotated[str, typer.Argument(metavar="LM", help="An ARPA file or a native model.")]
TextFile = Annotated[
    str, typer.Argument(metavar="TEXT", help="Tokenized text, one sentence a line, or -.")
]
Output = Annotated[
    str,
    typer.Option(
        "--output",
        "-o",
        metavar="LM",
        help="ARPA if the name ends in .arpa, .gz, .xz or .bz2, or is -; else the native format.",
    ),
]


@app.command()
def train(
    text: TextFile,
    output: Output,
    order: Annotated[int, typer.Option(help="The length of the longest n-grams.")] = 5,
    prune: Annotated[
        str | None,
        typer.Option(
            metavar="COUNTS",
            help="Drop n-grams seen at most this often, by order: 0,0,1 drops the n-grams of "
            "three or more words that occur once.",
        ),
    ] = None,
    vocabulary: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Use exactly this file's words; others become <unk>."),
    ] = None,
    strip_markers: Annotated[
        bool, typer.Option("--strip-markers", help="Drop <s> and </s> from the text.")
    ] = False,
    memory: MemoryOption = DEFAULT_MEMORY,
    work_folder: WorkFolderOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Estimate an interpolated modified Kneser-Ney model.

    \b
    Example:
      mt-torch lm train train.fr --order 5 --output fr.lm
    """
    counts = (prune or "").replace(",", " ").split()
    if not all(count.isdecimal() for count in counts):
        raise InputError(f"--prune takes counts such as 0,0,1, not '{prune}'")
    resources = job_resources(work_folder, memory)
    chosen = start_torch(device, threads)
    from mt_torch.lm.training import train_lm

    thresholds = list(map(int, counts))
    train_lm(text, output, order, thresholds, vocabulary, strip_markers, chosen, resources)


@app.command()
def score(
    model: Model,
    text: TextFile = "-",
    per_word: Annotated[
        bool, typer.Option("--per-word", help="Score each word, and then the sentence's end.")
    ] = False,
    perplexity: Annotated[
        bool, typer.Option("--perplexity", help="Print only the whole text's perplexity.")
    ] = False,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Print the log10 probability of each line.

    \b
    Example:
      mt-torch lm score fr.lm test.fr --perplexity
    """
    if per_word and perplexity:
        raise InputError("choose either --per-word or --perplexity")
    chosen = start_torch(device, threads)
    from mt_torch.lm.evaluation import measure_perplexity, write_scores
    from mt_torch.lm.model import NGramModel

    loaded = NGramModel.load(model, chosen)
    if perplexity:
        print(measure_perplexity(loaded, text))
    else:
        write_scores(loaded, text, per_word=per_word)


@app.command()
def convert(
    model: Model, output: Output, device: DeviceOption = "auto", threads: ThreadsOption = None
) -> None:
    """Convert between ARPA and the faster native format.

    \b
    Example:
      mt-torch lm convert fr.arpa.gz --output fr.lm
    """
    chosen = start_torch(device, threads)
    from mt_torch.lm.model import NGramModel

    NGramModel.load(model, chosen).save(output)


app.command("mix")(mix_lms)
