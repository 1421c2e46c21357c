"""`mt-torch rescore tune`, `rerank`, `mbr`, `oracle` and `convert`: choosing within lists."""

import logging
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import signature
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mt_torch.cli.commands import Commands, Offer
from mt_torch.cli.options import Hardware, OutputOption
from mt_torch.corpus.lines import one_line, read_lines, write_lines
from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.nbest.settings import ListFiles, ListFormat, OutputFormat
from mt_torch.tune.settings import ORACLE_OBJECTIVE, Objective, RerankingSettings

if TYPE_CHECKING:
    from mt_torch.nbest.lists import NBest

logger = logging.getLogger(__name__)

ReferencesOption = Annotated[list[str], typer.Option(help="References; repeat for more.")]
SystemOption = Annotated[
    str | None, typer.Option(help="Recase and detokenize the lists that are in its tokens.")
]
SourceOption = Annotated[str | None, typer.Option(help="The sentences that the lists translate.")]
WeightsOutputOption = Annotated[str, typer.Option(help="Where the weights go, as JSON.")]
ListsOption = Annotated[
    bool, typer.Option("--lists", help="Print the reordered lists, with their new totals.")
]
OutputFormatOption = Annotated[
    OutputFormat | None,
    typer.Option(help="Of the lists that are written.", show_default="by the name, or moses"),
]


class ListInputs:
    """A command's lists and their source. With a system, they are brought to one form."""

    def __init__(
        self,
        files: Sequence[tuple[str, ListFormat]],
        source: str | None,
        system: str | None,
        hardware: Hardware,
    ) -> None:
        self.files, self.device = files, hardware.start()
        from mt_torch.nbest.pooling import Finisher

        self.sources = None if source is None else read_lines(source)
        self.finisher = Finisher()
        if system is not None:
            from mt_torch.system.translator import Translator

            self.finisher = Finisher(Translator.load(system, self.device).target)

    def blocks(self) -> Iterator[tuple[list["NBest"], list[str] | None]]:
        """Each system's lists for the same consecutive sentences, and those sources."""
        from mt_torch.nbest.pooling import read_side_by_side

        first, count = 0, None if self.sources is None else len(self.sources)
        for systems in read_side_by_side(self.files, count):
            stop = first + len(systems[0])
            sources = None if self.sources is None else self.sources[first:stop]
            yield (
                self.finisher.unify([lists.to(self.device) for lists in systems], sources),
                sources,
            )
            first = stop

    def with_references(self, paths: Sequence[str]) -> tuple[list["NBest"], list[list[str]]]:
        """All of each system's lists, and each set of references."""
        from mt_torch.metrics.report import read_test_set
        from mt_torch.nbest.lists import NBest

        sets = read_test_set([], paths)[1]
        if self.sources is not None and len(self.sources) != len(sets[0]):
            raise InputError(
                f"there are {len(self.sources):,} sources, but {len(sets[0]):,} references"
            )
        blocks = (list(NBest.stream(path, format, len(sets[0]))) for path, format in self.files)
        systems = [NBest.concatenate(parts).to(self.device) for parts in blocks]
        systems = self.finisher.unify(systems, self.sources)
        return systems, [self.finisher.finish_references(lines, self.sources) for lines in sets]

    def finish(self, nbest: "NBest") -> "NBest":
        return self.finisher.finish(nbest, self.sources)

    def write_best(self, choose: Callable[[list["NBest"], Any], "NBest"], output: str) -> None:
        """Write a line per sentence. A line break inside a hypothesis becomes a space."""
        chosen = (self.finisher.finish(choose(*block).top(1), block[1]) for block in self.blocks())
        write_lines(output, (one_line(line) for nbest in chosen for line in nbest.best()))

    def write_lists(
        self,
        change: Callable[[list["NBest"], Any], "NBest"],
        output: str,
        format: OutputFormat | None,
    ) -> None:
        from mt_torch.nbest.formats import write_lists

        changed = (self.finisher.finish(change(*block), block[1]) for block in self.blocks())
        write_lists(changed, output, format)


def add_commands(app: Commands) -> None:
    for command in tune, rerank, mbr, oracle, convert:
        app.command()(command)


def tune(
    *,
    files: ListFiles,
    reference: ReferencesOption,
    output: WeightsOutputOption,
    objective: Objective,
    settings: RerankingSettings,
    folds: Annotated[
        int | None, typer.Option(min=2, max=100, help="Also report cross-validated scores.")
    ] = None,
    system: SystemOption = None,
    source: SourceOption = None,
    hardware: Hardware,
) -> None:
    """Tune the weights of the lists' features on a dev set.

    \b
    Example:
      mt-torch rescore tune --nbest dev.scored --reference dev.fr --output weights.json
    """
    refuse_clashes([system, source, *files.nbest, *reference], [output])
    inputs = ListInputs(files.described(), source, system, hardware)
    from mt_torch.nbest.pooling import pool_lists
    from mt_torch.tune.reranking import tune_reranker, write_weights

    systems, references = inputs.with_references(reference)
    result = tune_reranker(
        inputs.finish(pool_lists(systems)), references, settings, objective, folds
    )
    write_weights(output, result.weights)
    for name, score in result.after.items():
        logger.info("Dev %s went from %.2f to %.2f.", name, result.before[name], score)
    if result.held_out:
        logger.info("Cross-validated over %d folds: %s.", folds, describe(result.held_out))


def rerank(
    *,
    files: ListFiles,
    weights: Annotated[str, typer.Option(help="The file that `rescore tune` wrote.")],
    output: OutputOption = "-",
    lists: ListsOption = False,
    output_format: OutputFormatOption = None,
    system: SystemOption = None,
    source: SourceOption = None,
    hardware: Hardware,
) -> None:
    """Print each list's best hypothesis under tuned weights. Several systems' lists are pooled.

    \b
    Example:
      mt-torch rescore rerank --nbest test.scored --weights weights.json
    """
    refuse_clashes([system, weights, source, *(() if lists else files.nbest)], [output])
    inputs = ListInputs(files.described(), source, system, hardware)
    from mt_torch.nbest.pooling import pool_lists
    from mt_torch.tune import reranking

    named = reranking.read_weights(weights)

    def reorder(systems: list["NBest"], sources: list[str] | None) -> "NBest":
        try:
            return reranking.rerank(pool_lists(systems), named)
        except InputError as error:
            raise InputError(f"does not fit the lists: {error}", weights) from None

    if lists or output_format:
        inputs.write_lists(reorder, output, output_format)
    else:
        inputs.write_best(reorder, output)


def mbr(
    *,
    files: ListFiles,
    metric: Annotated[
        str, typer.Option(help="The utility: chrf, bleu, or your own as MODULE:FUNCTION.")
    ] = "chrf",
    scale: Annotated[
        float, typer.Option(min=0, help="Turns totals into log probabilities; 0 ignores them.")
    ] = 1.0,
    pseudo_references: Annotated[
        str | None,
        typer.Option(help="Lists to compare with, described as a last --nbest."),
    ] = None,
    output: OutputOption = "-",
    lists: ListsOption = False,
    output_format: OutputFormatOption = None,
    system: SystemOption = None,
    source: SourceOption = None,
    hardware: Hardware,
) -> None:
    """Choose by minimum Bayes risk. That is the hypothesis most like the others of its list.

    \b
    Example:
      mt-torch rescore mbr --nbest samples.txt --nbest-format lines --list-size 64
    """
    if pseudo_references and files.nbest:
        files = files.updated(nbest=(*files.nbest, pseudo_references))
    refuse_clashes([system, source, *(() if lists else files.nbest)], [output])
    inputs = ListInputs(files.described(), source, system, hardware)
    from mt_torch.combine.mbr import rank_by_utility
    from mt_torch.metrics.tokenization import choose_tokenizer
    from mt_torch.nbest.pooling import pool_lists

    utility: Any = metric if metric in ("chrf", "bleu") else _import_function(metric)
    wants_sources = callable(utility) and "sources" in signature(utility).parameters
    if wants_sources and source is None:
        raise InputError(f"{metric} takes the sources, so it needs --source")
    tokenizer = None

    def reorder(systems: list["NBest"], sources: list[str] | None) -> "NBest":
        nonlocal tokenizer  # One serves the whole file.
        others = systems.pop() if pseudo_references else None
        nbest = pool_lists(systems)
        tokenizer = tokenizer or choose_tokenizer("auto", [nbest.best()])
        given = sources if wants_sources else None
        return rank_by_utility(
            nbest, utility, scale, references=others, sources=given, tokenizer=tokenizer
        )

    if lists or output_format:
        inputs.write_lists(reorder, output, output_format)
    else:
        inputs.write_best(reorder, output)


def oracle(
    *,
    files: ListFiles,
    reference: ReferencesOption,
    output: Annotated[str | None, typer.Option(help="Also write the chosen lines here.")] = None,
    objective: Annotated[dict[str, Any], Offer(changes=Objective)],
    system: SystemOption = None,
    source: SourceOption = None,
    hardware: Hardware,
) -> None:
    """Print the score of the hypotheses that the references prefer, by default in BLEU.

    \b
    Example:
      mt-torch rescore oracle --nbest dev.nbest --reference dev.fr
    """
    refuse_clashes([system, source, *files.nbest, *reference], [output])
    inputs, chosen = (
        ListInputs(files.described(), source, system, hardware),
        ORACLE_OBJECTIVE.updated(**objective),
    )
    from mt_torch.nbest.pooling import pool_lists
    from mt_torch.tune.reranking import find_oracle

    systems, references = inputs.with_references(reference)
    found = find_oracle(inputs.finish(pool_lists(systems)), references, chosen)
    if output:
        write_lines(output, map(one_line, found.lines))
    report = logger.info if output == "-" else print
    for name in list(found.after)[: chosen.metric.count("+") + 1]:
        report(f"Oracle {name} {found.after[name]:.2f}; first hypotheses {found.before[name]:.2f}")


def convert(
    *,
    files: ListFiles,
    output: OutputOption = "-",
    output_format: OutputFormatOption = None,
    best: Annotated[bool, typer.Option("--best", help="Print only each list's best line.")] = False,
    system: SystemOption = None,
    source: SourceOption = None,
    hardware: Hardware,
) -> None:
    """Rewrite lists in whole words and best first. Several systems' lists are pooled.

    \b
    Example:
      mt-torch rescore convert --nbest generate.txt --nbest-format fairseq --output lists.jsonl
    """
    refuse_clashes([system, source, *files.nbest], [output])
    inputs = ListInputs(files.described(), source, system, hardware)
    from mt_torch.nbest.pooling import pool_lists

    if best:
        inputs.write_best(lambda systems, _: pool_lists(systems), output)
    else:
        inputs.write_lists(lambda systems, _: pool_lists(systems).ranked(), output, output_format)


def describe(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {score:.2f}" for name, score in scores.items())


def _import_function(name: str) -> Any:
    """Modules are looked for in the current folder too."""
    if ":" not in name:
        raise InputError(f"unknown metric '{name}'; use chrf, bleu or MODULE:FUNCTION")
    sys.path.append("")
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the utility {name} ({error})") from None
    if not callable(function):
        raise InputError(f"the utility {name} is not a function")
    return function
