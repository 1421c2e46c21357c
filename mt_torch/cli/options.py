"""Options that several commands share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mt_torch.corpus.huggingface import DatasetPart, load_dataset_corpus
from mt_torch.corpus.parallel import ParallelCorpus, read_parallel
from mt_torch.errors import InputError
from mt_torch.jobs.resources import Resources, parse_memory
from mt_torch.settings import MAX_THREADS, Settings, setting

if TYPE_CHECKING:
    import torch

InputOption = Annotated[str, typer.Option("--input", help="Text, one sentence per line.")]
OutputOption = Annotated[str, typer.Option("--output", help="Where to write the lines.")]
SystemArgument = Annotated[str, typer.Argument(help="The system's folder.")]
NewSystemOption = Annotated[str, typer.Option("--output", help="The new system's folder.")]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace the system that is at the output.")
]
SourceOption = Annotated[
    str, typer.Option("--source", help="Source file; or the table or data set with both sides.")
]
TargetsOption = Annotated[
    list[str] | None, typer.Option("--target", help="Target file; repeat for more references.")
]
SourceLangOption = Annotated[str, typer.Option("--source-lang", help="Language code, such as en.")]
TargetLangOption = Annotated[str, typer.Option("--target-lang", help="Language code, such as fr.")]
WeightsOption = Annotated[
    str | None, typer.Option("--weights", help="One for each model, such as 0.7,0.3.")
]
MemoryOption = Annotated[
    str,
    typer.Option(
        "--memory", metavar="SIZE", help="Work in parts on disk beyond it: 2G, 1500M or unlimited."
    ),
]
WorkFolderOption = Annotated[
    str | None,
    typer.Option(
        "--work-folder",
        metavar="DIR",
        help="Where the parts wait. Under torchrun, all machines must see it.",
        show_default="beside the output",
    ),
]


def job_resources(work_folder: str | None, memory: str = "unlimited") -> Resources:
    """A command shares its job with the processes that torchrun started beside it."""
    return Resources(parse_memory(memory), work_folder, distributed=True)


class Hardware(Settings):
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.")
    threads: int | None = setting(None, "CPU threads.", shown="all cores", ge=1, le=MAX_THREADS)

    def start(self) -> "torch.device":
        """Import torch, which `--help` must not wait for, and apply both options."""
        import torch

        from mt_torch.kernels.devices import choose_device

        if self.threads is not None:
            torch.set_num_threads(self.threads)
        return choose_device(self.device)


class CpuOnly(Hardware):
    device: str = setting("auto", "Makes no difference: this command runs on the CPU.")

    def start(self) -> "torch.device":
        return Hardware("cpu", self.threads).start()


class CorpusReader(DatasetPart):
    """Reads the corpora of one command, such as its training and dev sets, in one format."""

    format: Literal["text", "tsv", "csv", "jsonl", "tmx", "iwslt", "btec", "dataset"] = setting(
        "text", "Corpus format; dataset is Hugging Face's."
    )
    columns: str | None = setting(
        None, "Source and target columns of a table or data set: 1,2 or en,fr."
    )

    @property
    def column_names(self) -> list[str]:
        return [name.strip() for name in self.columns.split(",")] if self.columns else []

    def read(
        self, source: str, targets: Sequence[str] | None, languages: tuple[str, str]
    ) -> ParallelCorpus:
        if self.format != "dataset":
            return read_parallel(source, targets or (), self.format, self.column_names, languages)
        if targets:
            raise InputError("a data set holds both sides; name no target file", source)
        return load_dataset_corpus(source, *languages, self.column_names, self)

    def of_split(self, split: str) -> "CorpusReader":
        """The reader of another split, or another data set, in the same format."""
        return replace(self, split=split, data_files=())


class InputKind(Settings):
    """What a command's input holds."""

    input_format: Literal["text", "plf", "confusion"] = setting(
        "text", "Sentences, lattices or confusion networks."
    )
    log_scores: bool = setting(False, "Arc scores are natural logs, not probabilities.")

    def check(self) -> None:
        if self.log_scores and self.input_format not in ("plf", "confusion"):
            raise InputError("--log-scores needs --input-format plf or confusion")


class TranslationInputKind(InputKind):
    input_format: Literal["text", "plf", "confusion", "srt", "vtt"] = setting(  # type: ignore[assignment]
        "text", "Sentences, lattices, confusion networks or subtitles."
    )
