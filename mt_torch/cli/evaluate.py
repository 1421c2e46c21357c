"""`mt-torch evaluate`"""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mt_torch.cli.options import DeviceOption, ThreadsOption, start_torch
from mt_torch.metrics.settings import EvaluationSettings, TokenizerName

if TYPE_CHECKING:
    from mt_torch.metrics.report import Score


def evaluate(
    hypotheses: Annotated[
        list[str], typer.Argument(help="Translations. Further files are tested against the first.")
    ],
    reference: Annotated[list[str], typer.Option(help="Reference file; repeat for more.")],
    metric: Annotated[
        list[str] | None,
        typer.Option(
            help="bleu, chrf, ter, nist or wer; repeat for more.", show_default="all but wer"
        ),
    ] = None,
    lowercase: Annotated[
        bool | None,
        typer.Option("--lowercase/--cased", help="Ignore case or not.", show_default="only TER"),
    ] = None,
    punctuation: Annotated[bool, typer.Option(help="Score punctuation, or remove it.")] = True,
    tokenizer: Annotated[
        TokenizerName, typer.Option(help="How words are told apart; auto goes by the script.")
    ] = "auto",
    recut: Annotated[
        bool, typer.Option("--recut", help="Re-cut the translations to the reference's lines.")
    ] = False,
    reference_format: Annotated[
        Literal["text", "iwslt", "btec"], typer.Option(help="Translations are always text.")
    ] = "text",
    samples: Annotated[int, typer.Option(min=1, max=1_000_000, help="Bootstrap samples.")] = 1000,
    seed: Annotated[int, typer.Option(min=0, max=2**63, help="Seed of the bootstrap.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Score translations with BLEU, chrF, TER, NIST or WER.

    \b
    Example:
      mt-torch evaluate baseline.fr new.fr --reference test.fr --lowercase
    """
    chosen = start_torch(device, threads)
    from mt_torch.metrics.report import compare, read_test_set

    metrics = tuple(",".join(metric or EvaluationSettings.metrics).lower().split(","))
    settings = EvaluationSettings(metrics, lowercase, punctuation, tokenizer, recut, samples, seed)
    systems, references = read_test_set(hypotheses, reference, reference_format, not recut)
    reports = list(zip(hypotheses, compare(systems, references, settings, chosen), strict=True))
    if as_json:
        rows = [
            {"system": path} | {name: asdict(score) for name, score in scores.items()}
            for path, scores in reports
        ]
        print(json.dumps(rows, indent=2))
        return
    for path, scores in reports:
        if len(reports) > 1:
            print(path)
        print(*(_describe(name, score) for name, score in scores.items()), "", sep="\n")
    for name, score in reports[0][1].items():
        print(f"{name:<4} signature: {score.signature}")


def _describe(name: str, score: "Score") -> str:
    digits = 4 if name == "NIST" else 2
    line = f"{name:<4} {score.value:7.{digits}f}"
    if score.margin is not None:
        line += f" ± {score.margin:.{digits}f}"
    if score.p_value is not None:
        line += f"  p = {score.p_value:.3f}"
    return f"{line}  {score.details}".rstrip()
