"""`mt-torch rescore`: train rescoring models, and add their features to n-best lists."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from mt_torch.cli.commands import Commands
from mt_torch.cli.options import CorpusReader, Hardware, WorkFolderOption, job_resources
from mt_torch.cli.rerank import OutputFormatOption, add_commands
from mt_torch.errors import InputError
from mt_torch.jobs.writing import claim_folder, refuse_clashes
from mt_torch.nbest.settings import ListFiles
from mt_torch.rescore.settings import NeuralSettings, RescorerSettings

logger = logging.getLogger(__name__)

app = Commands(
    "Score and rerank n-best lists from any decoder.", "mt-torch rescore mbr --nbest test.nbest"
)


@app.command()
def train(
    *,
    output: Annotated[str, typer.Option(help="The new models' folder.")],
    source: Annotated[
        str | None, typer.Option(help="Source file; or the table or data set with both sides.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="Target file.")] = None,
    settings: RescorerSettings,
    reader: CorpusReader,
    lm: Annotated[
        list[str] | None,
        typer.Option(help="A ready LM, beside the corpus's own or alone; repeat for more."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the models that are at the output.")
    ] = False,
    hardware: Hardware,
) -> None:
    """Train the rescoring models, or take ready language models.

    \b
    Example:
      mt-torch rescore train --source train.en --target train.fr \\
          --source-lang en --target-lang fr --output models
    """
    if target and not source:
        raise InputError("--target needs --source")
    device = hardware.start()
    from mt_torch.rescore.rescorer import Rescorer, rescorer_files

    with claim_folder(output, rescorer_files if overwrite else None):
        languages = settings.source_language, settings.target_language
        corpus = reader.read(source, [target] if target else None, languages) if source else None
        rescorer = Rescorer.fit(corpus, settings, lm or (), device=device)
        rescorer.save(output, overwrite)
    logger.info("Saved %s, with the features %s.", output, ", ".join(rescorer.feature_names))


@app.command()
def score(
    *,
    models: Annotated[
        str | None, typer.Argument(help="A folder from `rescore train`, if you have one.")
    ] = None,
    source: Annotated[str, typer.Option(help="The sentences that the lists translate.")],
    files: ListFiles,
    features: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="Such as WordLM,IBM1.", show_default="all"),
    ] = None,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="Never tokenize the source or the hypotheses.")
    ] = False,
    neural: NeuralSettings,
    maxent: Annotated[
        str | None, typer.Option(help="A model from `maxent train`, as the feature MaxEntOrder.")
    ] = None,
    output: Annotated[str, typer.Option(help="Where to write the lists.")] = "-",
    output_format: OutputFormatOption = None,
    work_folder: WorkFolderOption = None,
    hardware: Hardware,
) -> None:
    """Append features to n-best lists, and keep the rest of each line.

    \b
    Example:
      mt-torch rescore score models --source dev.en --nbest dev.nbest --output dev.scored
    """
    (nbest, format), *others = files.described()
    if others:
        raise InputError("it scores one --nbest; `rescore convert` pools several into one")
    names = None if features is None else features.replace(",", " ").split()
    refuse_clashes([models, source, maxent], [output])
    device = hardware.start()
    from mt_torch.maxent.reordering import ReorderingModel
    from mt_torch.rescore.rescorer import Rescorer
    from mt_torch.rescore.streaming import score_file
    from mt_torch.rescore.translation_model import neural_features

    if maxent and names is not None:
        names.append("MaxEntOrder")
    rescorer = Rescorer().to(device) if models is None else Rescorer.load(models, device, names)
    if maxent:
        rescorer.add_maxent(ReorderingModel.load(maxent, device))
    language = None if models is None else rescorer.settings.target_language
    for name, function in neural_features(neural, language, device).items():
        rescorer.add_feature(name, function)
        names = None if names is None else [*names, name]
    job = job_resources(work_folder), [models and Path(models), maxent and Path(maxent), neural]
    score_file(rescorer, source, nbest, output, names, format, tokenized, *job, output_format)


add_commands(app)
