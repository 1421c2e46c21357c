"""`mt-torch rescore tune`, `rerank`, `mbr` and `oracle`: choosing within one decoder's lists."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mt_torch.cli import rerank_options as options
from mt_torch.cli.list_options import ListFormatOption, ListSizeOption, NBestOption, SubwordsOption
from mt_torch.cli.options import Hardware, OutputOption
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.nbest.settings import ListFormat
from mt_torch.tune.settings import Method, RerankingSettings

if TYPE_CHECKING:
    import torch

    from mt_torch.nbest.lists import NBest

logger = logging.getLogger(__name__)

ListsOption = Annotated[
    bool, typer.Option("--lists", help="Print the reordered lists, with their new totals.")
]
SourceOption = Annotated[
    str | None, typer.Option("--source", help="The source: a line count, and case for --system.")
]


def add_commands(app: typer.Typer) -> None:
    for command in tune, rerank, mbr, oracle:
        app.command()(command)


def tune(
    *,
    nbest: NBestOption,
    reference: options.ReferencesOption,
    output: Annotated[str, typer.Option(help="Where the weights go, as JSON.")],
    method: Annotated[Method, typer.Option(help="The optimizer.")] = RerankingSettings.method,
    regularization: options.RegularizationOption = RerankingSettings.regularization,
    folds: Annotated[
        int | None, typer.Option(min=2, max=100, help="Also report cross-validated BLEU.")
    ] = None,
    lowercase: options.LowercaseOption = False,
    tokenize: options.TokenizeOption = False,
    system: options.EncodingSystemOption = None,
    nbest_format: ListFormatOption = "moses",
    list_size: ListSizeOption = None,
    subwords: SubwordsOption = None,
    hardware: Hardware,
) -> None:
    """Tune the weights of the lists' features for BLEU on a dev set.

    \b
    Example:
      mt-torch rescore tune --nbest dev.scored --reference dev.fr --output weights.json
    """
    settings = RerankingSettings(method, regularization)
    format = ListFormat(nbest_format, list_size, subwords)
    refuse_clashes([system, nbest, *reference], [output])
    chosen = hardware.start()
    from mt_torch.nbest.formats import read_lists
    from mt_torch.tune.comparison import Comparison
    from mt_torch.tune.reranking import tune_reranker
    from mt_torch.tune.weights_file import write_weights

    references = options.read_references(reference, system, chosen)
    lists = read_lists(nbest, format, len(references[0])).to(chosen)
    result = tune_reranker(lists, references, settings, Comparison(lowercase, tokenize), folds)
    write_weights(output, result.weights)
    logger.info("Dev BLEU went from %.2f to %.2f.", result.first_bleu, result.bleu)
    if folds:
        logger.info("Cross-validated over %d folds, it is %.2f.", folds, result.held_out_bleu)


def rerank(
    *,
    nbest: NBestOption,
    weights: Annotated[str, typer.Option(help="The file that `rescore tune` wrote.")],
    output: OutputOption = "-",
    lists: ListsOption = False,
    system: options.FinishingSystemOption = None,
    source: SourceOption = None,
    nbest_format: ListFormatOption = "moses",
    list_size: ListSizeOption = None,
    subwords: SubwordsOption = None,
    hardware: Hardware,
) -> None:
    """Print each list's best hypothesis under tuned weights.

    \b
    Example:
      mt-torch rescore rerank --nbest test.scored --weights weights.json
    """
    format = ListFormat(nbest_format, list_size, subwords)
    refuse_clashes([system, None if lists else nbest, weights, source], [output])
    chosen = hardware.start()
    from mt_torch.tune import reranking
    from mt_torch.tune.weights_file import read_weights

    named = read_weights(weights)

    def reorder(block: "NBest") -> "NBest":
        try:
            return reranking.rerank(block, named)
        except InputError as error:
            raise InputError(f"does not fit the lists: {error}", weights) from None

    _reorder_file(reorder, nbest, format, output, lists, system, source, chosen)


def mbr(
    *,
    nbest: NBestOption,
    metric: Annotated[Literal["chrf", "bleu"], typer.Option(help="The utility.")] = "chrf",
    scale: Annotated[
        float, typer.Option(min=0, help="Turns totals into log probabilities; 0 ignores them.")
    ] = 1.0,
    output: OutputOption = "-",
    lists: ListsOption = False,
    system: options.FinishingSystemOption = None,
    source: SourceOption = None,
    nbest_format: ListFormatOption = "moses",
    list_size: ListSizeOption = None,
    subwords: SubwordsOption = None,
    hardware: Hardware,
) -> None:
    """Choose by minimum Bayes risk. That is the hypothesis most like the others of its list.

    \b
    Example:
      mt-torch rescore mbr --nbest samples.txt --nbest-format lines --list-size 64
    """
    format = ListFormat(nbest_format, list_size, subwords)
    refuse_clashes([system, None if lists else nbest, source], [output])
    chosen = hardware.start()
    from mt_torch.combine.mbr import rank_by_utility

    def reorder(block: "NBest") -> "NBest":
        return rank_by_utility(block, metric, scale)

    _reorder_file(reorder, nbest, format, output, lists, system, source, chosen)


def oracle(
    *,
    nbest: NBestOption,
    reference: options.ReferencesOption,
    output: Annotated[str | None, typer.Option(help="Also write the chosen lines here.")] = None,
    lowercase: options.LowercaseOption = False,
    tokenize: options.TokenizeOption = False,
    system: options.EncodingSystemOption = None,
    nbest_format: ListFormatOption = "moses",
    list_size: ListSizeOption = None,
    subwords: SubwordsOption = None,
    hardware: Hardware,
) -> None:
    """Print the BLEU of the hypotheses that the references prefer.

    \b
    Example:
      mt-torch rescore oracle --nbest dev.nbest --reference dev.fr
    """
    format = ListFormat(nbest_format, list_size, subwords)
    refuse_clashes([system, nbest, *reference], [output])
    chosen = hardware.start()
    from mt_torch.nbest.formats import read_lists
    from mt_torch.tune.comparison import Comparison
    from mt_torch.tune.reranking import find_oracle

    references = options.read_references(reference, system, chosen)
    lists = read_lists(nbest, format, len(references[0])).to(chosen)
    found = find_oracle(lists, references, Comparison(lowercase, tokenize))
    if output:
        write_lines(output, found.lines)
    report = logger.info if output == "-" else print
    report(f"Oracle BLEU {found.bleu:.2f}; first hypotheses {found.first_bleu:.2f}")


def _reorder_file(
    reorder: Callable[["NBest"], "NBest"],
    nbest: str,
    format: ListFormat,
    output: str,
    lists: bool,
    system: str | None,
    source: str | None,
    device: "torch.device",
) -> None:
    from mt_torch.nbest.formats import read_list_blocks, write_best, write_lists

    if lists and system:
        raise InputError("--lists prints tokens, so it does not go with --system")
    sources = None if source is None else read_lines(source)
    blocks = read_list_blocks(nbest, format, None if sources is None else len(sources))
    reordered = (reorder(block.nbest.to(device)) for block in blocks)
    if lists:
        write_lists(reordered, output)
    else:
        pipeline = options.target_pipeline(system, device)
        write_best(reordered, output, pipeline.decode if pipeline else None, sources)
