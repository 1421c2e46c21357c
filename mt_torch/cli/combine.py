"""`mt-torch combine tune` and `mt-torch combine run`."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from mt_torch.cli import rerank_options as options
from mt_torch.cli.commands import Commands
from mt_torch.cli.list_options import ListFormatOption, ListSizeOption, SubwordsOption
from mt_torch.cli.options import Hardware, OutputOption
from mt_torch.combine.settings import CombinationSettings
from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.nbest.settings import ListFormat

if TYPE_CHECKING:
    import torch

    from mt_torch.rescore.rescorer import Rescorer

logger = logging.getLogger(__name__)

app = Commands(
    "Combine the translations of several systems.",
    "mt-torch combine run --nbest a.test --nbest b.test --weights combination.json",
)

ListsOption = Annotated[
    list[str] | None, typer.Option("--nbest", help="A system's lists; repeat for more.")
]
OneBestOption = Annotated[
    list[str] | None, typer.Option("--one-best", help="A system's plain output; repeat for more.")
]
ModelsOption = Annotated[
    str | None, typer.Option("--models", help="From `rescore train`: adds their features.")
]
SourceOption = Annotated[str | None, typer.Option("--source", help="The source sentences.")]


@app.command()
def tune(
    *,
    reference: options.ReferencesOption,
    output: Annotated[str, typer.Option(help="Where the weights go, as JSON.")],
    nbest: ListsOption = None,
    one_best: OneBestOption = None,
    models: ModelsOption = None,
    source: SourceOption = None,
    drop_unknown: Annotated[
        bool, typer.Option("--drop-unknown", help="Remove words that the models do not know.")
    ] = False,
    beam: Annotated[
        int, typer.Option(help="Partial translations per sentence.")
    ] = CombinationSettings.beam,
    overlap: Annotated[
        int, typer.Option(help="Tokens that chained n-grams share, 1 to 3.")
    ] = CombinationSettings.overlap,
    lowercase: options.LowercaseOption = False,
    tokenize: options.TokenizeOption = False,
    nbest_format: ListFormatOption = "moses",
    list_size: ListSizeOption = None,
    subwords: SubwordsOption = None,
    hardware: Hardware,
) -> None:
    """Tune n-gram expansion and voting on translations of a dev set.

    \b
    Example:
      mt-torch combine tune --nbest a.dev --nbest b.dev --one-best c.dev.txt \\
          --models models --source dev.zh --reference dev.en --output combination.json
    """
    settings = CombinationSettings(beam, overlap, drop_unknown)
    files = _name_files(nbest, one_best, ListFormat(nbest_format, list_size, subwords))
    refuse_clashes([models, source, *reference, *(path for path, _ in files)], [output])
    chosen = hardware.start()
    from mt_torch.combine.tuning import tune_combiner
    from mt_torch.nbest.formats import read_lists
    from mt_torch.tune.comparison import Comparison

    references = options.read_references(reference, None, chosen)
    systems = [read_lists(path, format, len(references[0])).to(chosen) for path, format in files]
    sources = None if source is None else read_lines(source)
    rescorer, comparison = _load_models(models, chosen), Comparison(lowercase, tokenize)
    result = tune_combiner(systems, references, rescorer, sources, settings, comparison)
    result.combiner.save(output)
    for (path, _), bleu in zip(files, result.system_bleus, strict=True):
        logger.info("Dev BLEU of %s: %.2f", path, bleu)
    logger.info("Of the expansion: %.2f\nOf the vote: %.2f", result.expansion_bleu, result.bleu)


@app.command()
def run(
    *,
    weights: Annotated[str, typer.Option(help="The file that `combine tune` wrote.")],
    nbest: ListsOption = None,
    one_best: OneBestOption = None,
    models: ModelsOption = None,
    source: SourceOption = None,
    output: OutputOption = "-",
    vote: Annotated[bool, typer.Option(help="Vote, or print the expansion's best.")] = True,
    system: options.FinishingSystemOption = None,
    nbest_format: ListFormatOption = "moses",
    list_size: ListSizeOption = None,
    subwords: SubwordsOption = None,
    hardware: Hardware,
) -> None:
    """Print one combined translation per source. Name the systems in the order of tuning.

    \b
    Example:
      mt-torch combine run --nbest a.test --nbest b.test --one-best c.test.txt \\
          --models models --source test.zh --weights combination.json --system zh-en
    """
    files = _name_files(nbest, one_best, ListFormat(nbest_format, list_size, subwords))
    refuse_clashes([models, system, source, weights, *(path for path, _ in files)], [output])
    chosen = hardware.start()
    from mt_torch.combine.combiner import Combiner, combine_files
    from mt_torch.nbest.formats import write_best

    combiner, pipeline = Combiner.load(weights), options.target_pipeline(system, chosen)
    sources = None if source is None else read_lines(source)
    blocks = combine_files(combiner, files, _load_models(models, chosen), sources, chosen)
    choices = (block.votes if vote else block.expansion for block in blocks)
    write_best(choices, output, pipeline.decode if pipeline else None, sources)


def _name_files(
    nbest: list[str] | None, one_best: list[str] | None, format: ListFormat
) -> list[tuple[str, ListFormat]]:
    if not nbest and not one_best:
        raise InputError("name the systems' translations with --nbest or --one-best")
    plain = ListFormat("lines", 1, format.subwords)
    return [(path, format) for path in nbest or ()] + [(path, plain) for path in one_best or ()]


def _load_models(path: str | None, device: "torch.device") -> "Rescorer | None":
    from mt_torch.rescore.rescorer import Rescorer

    return None if path is None else Rescorer.load(path, device)
