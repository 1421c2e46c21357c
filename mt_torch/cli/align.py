"""`mt-torch align`"""

from typing import Annotated

import typer

from mt_torch.align.settings import DEFAULT_HEURISTIC, DEFAULT_THRESHOLD, AlignerSettings, Heuristic
from mt_torch.cli.job_options import MemoryOption, WorkFolderOption, job_resources
from mt_torch.cli.options import DeviceOption, ThreadsOption, start_torch
from mt_torch.errors import InputError
from mt_torch.jobs.resources import DEFAULT_MEMORY


def align(
    source: Annotated[str, typer.Argument(help="Tokenized source text.")],
    target: Annotated[str, typer.Argument(help="Tokenized target text.")],
    output: Annotated[str, typer.Option(help="Where the links go.", metavar="FILE")] = "-",
    heuristic: Annotated[
        Heuristic, typer.Option(help="How the two directions become one alignment.")
    ] = DEFAULT_HEURISTIC,
    threshold: Annotated[
        float, typer.Option(help="For the posterior heuristic; lower gives more links.")
    ] = DEFAULT_THRESHOLD,
    model: Annotated[
        str | None, typer.Option(help="Use this saved aligner and do not train.", metavar="FILE")
    ] = None,
    save_model: Annotated[
        str | None, typer.Option(help="Keep the aligner for other text.", metavar="FILE")
    ] = None,
    independent: Annotated[
        bool, typer.Option("--independent", help="Train each direction alone, as GIZA++ does.")
    ] = False,
    ibm1_iterations: Annotated[
        int, typer.Option(help="Rounds of IBM model 1.")
    ] = AlignerSettings.ibm1_iterations,
    hmm_iterations: Annotated[
        int, typer.Option(help="Rounds of the HMMs.")
    ] = AlignerSettings.hmm_iterations,
    stem_length: Annotated[
        int, typer.Option(help="A word backs off to its first so many letters.")
    ] = AlignerSettings.stem_length,
    max_length: Annotated[
        int, typer.Option(help="Pairs with more words on a side get no links.")
    ] = AlignerSettings.max_length,
    memory: MemoryOption = DEFAULT_MEMORY,
    work_folder: WorkFolderOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Align words, as one line of "0-0 1-2" links per pair.

    \b
    Examples:
      mt-torch align train.en train.fr --save-model aligner.safetensors > train.align
      mt-torch align new.en new.fr --model aligner.safetensors --heuristic grow-diag
    """
    settings = AlignerSettings(
        ibm1_iterations, hmm_iterations, not independent, stem_length, max_length
    )
    if model is not None and settings != AlignerSettings():
        raise InputError("a saved aligner keeps its settings; drop --model or the training options")
    if threshold != DEFAULT_THRESHOLD and heuristic != Heuristic.POSTERIOR:
        raise InputError("--threshold applies only to --heuristic posterior")
    resources = job_resources(work_folder, memory)
    chosen = start_torch(device, threads)
    from mt_torch.align.files import align_files

    links = (heuristic, threshold)
    align_files(source, target, output, model or settings, *links, save_model, chosen, resources)
