"""A system on disk: `system.json`, and one memory-mapped file per model."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_torch.corpus.json_files import read_settings, settings_path
from mt_torch.corpus.lines import write_lines
from mt_torch.decode.model import LogLinearModel
from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import FORMAT_VERSION
from mt_torch.lm.model import NGramModel
from mt_torch.nbest.features import Weights
from mt_torch.phrases.table import PhraseTable

if TYPE_CHECKING:
    from mt_torch.maxent.reordering import ReorderingModel
    from mt_torch.preprocess.pipeline import TextPipeline

SETTINGS_FILE = "system.json"
_MAXENT_FILE = "maxent.safetensors"


@dataclass(frozen=True)
class System:
    """All that a folder holds. Without pipelines, a system reads and writes tokens."""

    model: LogLinearModel
    search: SearchSettings
    source: "TextPipeline | None" = None
    target: "TextPipeline | None" = None
    parser: str | None = None  # the spaCy pipeline that gives source trees, where they are needed


def write_system(system: System, folder: Path, stored: Mapping[str, Path] | None = None) -> None:
    """Fill an empty folder, which the caller then moves into place.

    `stored` gives, by feature name, the files of tables and LMs that need not be written again.
    """

    def write(name: str, part: PhraseTable | NGramModel, file: str) -> None:
        if stored and name in stored:
            link_file(stored[name], folder / file)
        else:
            part.save(folder / file)

    model = system.model
    tables, language_models = {}, {}
    for number, (name, table) in enumerate(model.tables.items()):
        file = f"table-{number}.safetensors"
        write(name, table, file)
        tables[name] = {"file": file, "limit": model.table_limits[name]}
    for number, (name, language_model) in enumerate(model.language_models.items()):
        file = f"lm-{number}.safetensors"
        write(name, language_model, file)
        language_models[name] = {"file": file}
    if model.maxent is not None:
        model.maxent.save(folder / _MAXENT_FILE)
    languages = {}
    for side, pipeline in (("source", system.source), ("target", system.target)):
        if pipeline is not None:
            pipeline.write_into(folder, side)
            languages[side] = pipeline.settings.language
    settings = {
        "format_version": FORMAT_VERSION,
        "languages": languages,
        "search": asdict(system.search),
        "tables": tables,
        "language_models": language_models,
        "maxent": None if model.maxent is None else {"file": _MAXENT_FILE, "parser": system.parser},
        "weights": model.weights,
    }
    _write_settings(folder, settings)


def link_file(file: Path, target: Path) -> None:
    """Models are never changed in place, so systems can share their files."""
    try:
        target.hardlink_to(file)
    except OSError:  # Some file systems have no links.
        shutil.copyfile(file, target)


def read_system(path: StrPath) -> System:
    """Map a system into the CPU's memory."""
    folder = Path(path)
    settings = _read_settings(folder)
    try:
        table_files = {name: folder / part["file"] for name, part in settings["tables"].items()}
        limits = {name: part["limit"] for name, part in settings["tables"].items()}
        lm_files = {
            name: folder / part["file"] for name, part in settings["language_models"].items()
        }
        weights = {name: list(values) for name, values in settings["weights"].items()}
        search = SearchSettings(**settings["search"])
        maxent_file = settings["maxent"] and folder / settings["maxent"]["file"]
        parser = settings["maxent"] and settings["maxent"]["parser"]
        sides = list(settings["languages"])
    except (KeyError, TypeError, AttributeError, InputError) as error:
        cause = f"lacks the setting {error}" if isinstance(error, KeyError) else error
        raise InputError(f"is damaged: {cause}", folder / SETTINGS_FILE) from error
    tables = {name: PhraseTable.load(file, "cpu") for name, file in table_files.items()}
    language_models = {name: NGramModel.load(file) for name, file in lm_files.items()}
    maxent = _read_maxent(maxent_file) if maxent_file else None
    try:
        model = LogLinearModel(tables, language_models, weights, limits, maxent)
    except InputError as error:
        raise InputError(str(error), folder / SETTINGS_FILE) from error
    source, target = (
        _read_pipeline(folder, side) if side in sides else None for side in ("source", "target")
    )
    return System(model, search, source, target, parser)


def read_weights(path: StrPath) -> Weights:
    """The weights of a saved system, without its models."""
    weights = _read_settings(Path(path)).get("weights")
    if not isinstance(weights, dict):
        raise InputError("is damaged: it has no weights", Path(path, SETTINGS_FILE))
    return weights


def replace_weights(path: StrPath, weights: Weights) -> None:
    _write_settings(Path(path), _read_settings(Path(path)) | {"weights": weights})


def system_files(folder: Path) -> list[str]:
    """The names of the files that a saved system consists of."""
    if not is_system(folder):
        return []
    settings = _read_settings(folder)
    parts = [
        *settings["tables"].values(),
        *settings["language_models"].values(),
        settings["maxent"],
    ]
    sides = [
        file.name
        for side in settings["languages"]
        for file in folder.glob(f"{side}.*")
        if file.suffix in (".json", ".safetensors")
    ]
    return [SETTINGS_FILE, *(part["file"] for part in parts if part), *sides]


def is_system(path: StrPath) -> bool:
    return Path(path, SETTINGS_FILE).is_file()


def _read_maxent(path: Path) -> "ReorderingModel":
    from mt_torch.maxent.reordering import ReorderingModel

    return ReorderingModel.load(path, "cpu")


def _read_pipeline(folder: Path, side: str) -> "TextPipeline":
    from mt_torch.preprocess.pipeline import TextPipeline

    return TextPipeline.read_from(folder, side)


def _read_settings(folder: Path) -> dict[str, Any]:
    remedy = "make a system with `train` or `import-moses`"
    return read_settings(settings_path(folder, SETTINGS_FILE, remedy))


def _write_settings(folder: Path, settings: dict[str, Any]) -> None:
    write_lines(folder / SETTINGS_FILE, [json.dumps(settings, indent=2, ensure_ascii=False)])
