"""`mt-torch combine tune` and `mt-torch combine run`."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from mt_torch.cli.commands import Commands
from mt_torch.cli.options import Hardware, OutputOption
from mt_torch.cli.rerank import (
    ListInputs,
    ReferencesOption,
    SourceOption,
    SystemOption,
    WeightsOutputOption,
    describe,
)
from mt_torch.combine.settings import CombinationSettings
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.nbest.settings import ListFiles
from mt_torch.tune.settings import Objective

if TYPE_CHECKING:
    from mt_torch.nbest.lists import NBest

logger = logging.getLogger(__name__)

app = Commands(
    "Combine the translations of several systems.",
    "mt-torch combine run --nbest a.test --nbest b.test --weights combination.json",
)

OneBestOption = Annotated[
    list[str] | None, typer.Option(help="A system's plain output; repeat for more.")
]
ModelsOption = Annotated[
    str | None, typer.Option(help="From `rescore train`: adds their features. Needs --source.")
]


@app.command()
def tune(
    *,
    files: ListFiles,
    one_best: OneBestOption = None,
    reference: ReferencesOption,
    output: WeightsOutputOption,
    models: ModelsOption = None,
    source: SourceOption = None,
    system: SystemOption = None,
    settings: CombinationSettings,
    objective: Objective,
    hardware: Hardware,
) -> None:
    """Tune n-gram expansion and voting on translations of a dev set.

    \b
    Example:
      mt-torch combine tune --nbest a.dev --nbest b.dev --one-best c.dev.txt \\
          --models models --source dev.zh --reference dev.en --output combination.json
    """
    refuse_clashes([models, system, source, *reference, *files.nbest, *(one_best or ())], [output])
    inputs = ListInputs(files.described(one_best or ()), source, system, hardware)
    from mt_torch.combine.combiner import refuse_replacing
    from mt_torch.combine.tuning import tune_combiner
    from mt_torch.rescore.rescorer import Rescorer

    refuse_replacing(output, overwrite=True)
    rescorer = None if models is None else Rescorer.load(models, inputs.device)
    systems, references = inputs.with_references(reference)
    finish = inputs.finish if inputs.finisher.keeps_tokens else None
    result = tune_combiner(
        systems, references, rescorer, inputs.sources, settings, objective, finish
    )
    result.combiner.save(output, overwrite=True)
    logger.info("On the dev set%s:", ", in the models' tokens" * result.in_tokens)
    names = [*(path for path, _ in inputs.files), "The expansion", "The vote"]
    for name, scores in zip(names, [*result.systems, result.expansion, result.vote], strict=True):
        logger.info("%s: %s", name, describe(scores))


@app.command()
def run(
    *,
    files: ListFiles,
    one_best: OneBestOption = None,
    weights: Annotated[str, typer.Option(help="The file that `combine tune` wrote.")],
    models: ModelsOption = None,
    source: SourceOption = None,
    system: SystemOption = None,
    output: OutputOption = "-",
    vote: Annotated[bool, typer.Option(help="Vote, or print the expansion's best.")] = True,
    hardware: Hardware,
) -> None:
    """Print one combined translation per source. Name the systems in the order of tuning.

    \b
    Example:
      mt-torch combine run --nbest a.test --nbest b.test --one-best c.test.txt \\
          --models models --source test.zh --weights combination.json --system zh-en
    """
    refuse_clashes([models, system, source, weights, *files.nbest, *(one_best or ())], [output])
    inputs = ListInputs(files.described(one_best or ()), source, system, hardware)
    from mt_torch.combine.combiner import Combiner
    from mt_torch.rescore.rescorer import Rescorer

    combiner = Combiner.load(weights, inputs.device)
    rescorer = None if models is None else Rescorer.load(models, inputs.device)

    if combiner.in_tokens and system is not None:
        inputs.finisher.in_tokens = [True] * len(inputs.files)

    def choose(systems: list["NBest"], sources: list[str] | None) -> "NBest":
        combined = combiner.combine(systems, rescorer, sources)
        return combined.votes if vote else combined.expansion

    inputs.write_best(choose, output)
