"""`mt-torch rescore`: train rescoring models, and add their features to n-best lists."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from mt_torch.cli import options
from mt_torch.cli.commands import Commands
from mt_torch.cli.list_options import ListFormatOption, ListSizeOption, NBestOption, SubwordsOption
from mt_torch.cli.options import Hardware, WorkFolderOption, job_resources
from mt_torch.cli.rerank import add_commands
from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_clashes, refuse_existing
from mt_torch.nbest.settings import ListFormat
from mt_torch.rescore.settings import Casing, RescorerSettings

logger = logging.getLogger(__name__)

app = Commands(
    "Score and rerank n-best lists from any decoder.", "mt-torch rescore mbr --nbest test.nbest"
)

_CAUSAL_LM = "CausalLM"


@app.command()
def train(
    *,
    source_lang: options.SourceLangOption,
    target_lang: options.TargetLangOption,
    output: Annotated[str, typer.Option(help="The new models' folder.")],
    source: Annotated[
        str | None, typer.Option(help="Source file; or the table or data set with both sides.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="Target file.")] = None,
    reader: options.CorpusReader,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="The text is tokens, now and in scoring.")
    ] = False,
    casing: Annotated[Casing, typer.Option(help="The models' casing.")] = "lower",
    lm: Annotated[
        list[str] | None,
        typer.Option(help="A ready LM, beside the corpus's own or alone; repeat for more."),
    ] = None,
    lm_order: Annotated[int, typer.Option(help="Of the word LM.")] = RescorerSettings.lm_order,
    class_lm_order: Annotated[
        int, typer.Option(help="Of the class LM.")
    ] = RescorerSettings.class_lm_order,
    classes: Annotated[
        list[int] | None,
        typer.Option(
            help="A class LM's number of classes; repeat for more.",
            show_default=", ".join(map(str, RescorerSettings.classes)),
        ),
    ] = None,
    max_length: Annotated[
        int, typer.Option(help="Pairs with more tokens on a side train only the LMs.")
    ] = RescorerSettings.max_length,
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
    sizes = classes or RescorerSettings.classes
    settings = RescorerSettings(
        source_lang, target_lang, tokenized, casing, lm_order, class_lm_order, sizes, max_length
    )
    chosen = hardware.start()
    from mt_torch.rescore.rescorer import Rescorer, is_rescorer

    if not (overwrite and is_rescorer(output)):
        refuse_existing(output)
    languages = source_lang, target_lang
    corpus = reader.read(source, [target] if target else None, languages) if source else None
    rescorer = Rescorer.fit(corpus, settings, lm or (), chosen)
    rescorer.save(output, overwrite)
    logger.info("Saved %s, with the features %s.", output, ", ".join(rescorer.feature_names))


@app.command()
def score(
    *,
    models: Annotated[str, typer.Argument(help="A folder from `rescore train`.")],
    source: Annotated[str, typer.Option(help="The sentences that the lists translate.")],
    nbest: NBestOption,
    features: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="Such as WordLM,IBM1.", show_default="all"),
    ] = None,
    nbest_format: ListFormatOption = "moses",
    list_size: ListSizeOption = None,
    subwords: SubwordsOption = None,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="Never tokenize the source or the hypotheses.")
    ] = False,
    causal_lm: Annotated[
        str | None, typer.Option(help=f"A Hugging Face model, as the feature {_CAUSAL_LM}.")
    ] = None,
    output: Annotated[str, typer.Option(help="Where to write the lists.")] = "-",
    work_folder: WorkFolderOption = None,
    hardware: Hardware,
) -> None:
    """Append features to n-best lists, and keep the rest of each line.

    \b
    Example:
      mt-torch rescore score models --source dev.en --nbest dev.nbest --output dev.scored
    """
    list_format = ListFormat(nbest_format, list_size, subwords)
    names = None if features is None else features.replace(",", " ").split()
    refuse_clashes([models, source], [output])
    chosen = hardware.start()
    from mt_torch.rescore.rescorer import Rescorer
    from mt_torch.rescore.streaming import score_file

    rescorer = Rescorer.load(models, chosen, names)
    if causal_lm is not None:
        from mt_torch.rescore.causal_lm import CausalLM

        language = rescorer.settings.target_language
        rescorer.add_feature(_CAUSAL_LM, CausalLM(causal_lm, chosen, language))
        names = None if names is None else [*names, _CAUSAL_LM]
    job = job_resources(work_folder), [Path(models), causal_lm]
    score_file(rescorer, source, nbest, output, names, list_format, tokenized, *job)


add_commands(app)
