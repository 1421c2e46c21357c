"""A system on disk: `system.json`, and one memory-mapped file per model."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mt_torch.corpus.json_files import read_settings, settings_path
from mt_torch.corpus.lines import write_lines
from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.features.base import Feature
from mt_torch.features.model import BUILT_IN, LogLinearModel
from mt_torch.features.standard import InputFeature
from mt_torch.jobs.storage import FORMAT_VERSION
from mt_torch.jobs.writing import refuse_unwritable, sole_writer
from mt_torch.nbest.features import Weights
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.rescore.features import MODELS
from mt_torch.system.second_pass import SecondPass

SETTINGS_FILE = "system.json"
SIDES = "source", "target"
_USERS_KIND = "user"


def write_system(
    folder: Path,
    model: LogLinearModel,
    second_pass: SecondPass | None,
    pipelines: Iterable[TextPipeline | None],
    settings: Mapping[str, Any],
) -> None:
    """Fill an empty folder, which the caller then moves into place."""
    features, numbers = {}, Counter[str]()
    for feature in model.features:
        path = folder / feature.file_name.format(numbers[feature.file_name])
        feature.save(path)
        kind = type(feature).__name__
        features[feature.name] = {
            "kind": kind if BUILT_IN.get(kind) is type(feature) else _USERS_KIND
        }
        if path.exists():
            features[feature.name]["file"] = path.name
            numbers[feature.file_name] += 1
    languages = {}
    for side, pipeline in zip(SIDES, pipelines, strict=True):
        languages[side] = pipeline and pipeline.settings.language
        if pipeline is not None:
            pipeline.write_into(folder, side)
    description = {
        "format_version": FORMAT_VERSION,
        "languages": languages,
        **{n: asdict(v) if isinstance(v, SearchSettings) else v for n, v in settings.items()},
        "table_limits": model.table_limits,
        "weights": model.weights | (second_pass.weights if second_pass else {}),
        "features": features,
        "second_pass": second_pass and second_pass.save(folder),
        "files": sorted(file.name for file in folder.iterdir()),
    }
    _write_description(folder, description)


def read_system(path: StrPath, users_features: Iterable[Feature] = ()) -> dict[str, Any]:
    """Map a system into the CPU's memory: the arguments of its `Translator`."""
    folder, given = Path(path), {feature.name: feature for feature in users_features}
    saved = _read_description(folder)
    with blaming(folder):
        entries = {
            name: (entry["kind"], folder / entry["file"] if "file" in entry else None)
            for name, entry in saved["features"].items()
        }
        arguments = {
            "weights": {name: list(values) for name, values in saved["weights"].items()},
            "table_limits": dict(saved["table_limits"]),
            "search": SearchSettings(**saved["search"]),
            "parser": saved["parser"],
        }
        if second_pass := saved["second_pass"]:
            families = [MODELS[name] for name in second_pass["models"]]
            second_pass = {"families": families, "size": second_pass["size"]}
        if unknown := {kind for kind, _ in entries.values()} - {*BUILT_IN, _USERS_KIND}:
            raise InputError(f"there is no kind of feature called {min(map(str, unknown))}")
        if unweighted := [name for name in entries if name not in arguments["weights"]]:
            raise InputError(f"there are no weights for {', '.join(unweighted)}")
    needed = [name for name, (kind, _) in entries.items() if kind == _USERS_KIND]
    if missing := [name for name in needed if name not in given]:
        remedy = "loading runs no code, so pass it again: Translator.load(path, features=[...])"
        raise InputError(f"has a user's feature, {missing[0]}; {remedy}", path)
    if extra := [name for name in given if name not in needed]:
        raise InputError(f"has no user's feature {extra[0]}; add it with add_feature", path)
    features = []
    for name, (kind, file) in entries.items():
        features.append(given[name] if name in given else BUILT_IN[kind].load(name, file))
        if name in given and file:
            given[name].restore(file)
    for side in SIDES:
        has_side = saved["languages"][side] is not None
        arguments[side] = TextPipeline.read_from(folder, side) if has_side else None
    if second_pass:
        arguments["second_pass"] = SecondPass.load(folder, **second_pass)
    if _read_description(folder) != saved:
        raise InputError("was changed while it was being loaded; load it again", path)
    return arguments | {"features": features}


def read_weights(path: StrPath) -> Weights:
    """The weights of a saved system, without its models."""
    saved = _read_description(Path(path))
    with blaming(path):
        return dict(saved["weights"])


@contextmanager
def editing(path: StrPath) -> Iterator[None]:
    """Be a system's only writer, from before it is loaded until its weights are replaced."""
    _read_description(Path(path))
    refuse_unwritable(Path(path, SETTINGS_FILE))
    with sole_writer(path):
        yield


def replace_weights(path: StrPath, weights: Weights) -> None:
    """Tuning on lattices is the one way to gain a feature with its weight."""
    with editing(path):
        saved = _read_description(Path(path))
        saved["weights"] = weights
        if InputFeature.name in weights:
            saved["features"][InputFeature.name] = {"kind": InputFeature.__name__}
        _write_description(Path(path), saved)


def system_files(folder: Path) -> list[str]:
    """The names of the files that a saved system consists of, if the folder holds one."""
    if not is_system(folder):
        return []
    saved = _read_description(folder)
    with blaming(folder):
        return [SETTINGS_FILE, *map(str, saved["files"])]


def is_system(path: StrPath) -> bool:
    return Path(path, SETTINGS_FILE).is_file()


@contextmanager
def blaming(folder: StrPath) -> Iterator[None]:
    """Turn what goes wrong with a system's settings into an error that names their file."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"lacks the setting {error}" if isinstance(error, KeyError) else error
        raise InputError(f"is damaged: {cause}", Path(folder, SETTINGS_FILE)) from error


def _read_description(folder: Path) -> dict[str, Any]:
    remedy = "make a system with `train` or `import-moses`"
    saved = read_settings(settings_path(folder, SETTINGS_FILE, remedy))
    with blaming(folder):
        saved = _from_version_1(saved, folder) if saved["format_version"] == 1 else saved
        if missing := [side for side in SIDES if side not in saved["languages"]]:
            raise KeyError(f"languages.{missing[0]}")
    return saved


def _from_version_1(old: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Version 1 listed tables, LMs and a MaxEnt model. Any other feature had only its weights."""
    weights, maxent = {"UnknownWordPenalty0": [1.0]} | old["weights"], old["maxent"] or {}
    features = {name: {"kind": name.removesuffix("0")} for name in weights}
    for key, kind in ("language_models", "LanguageModel"), ("tables", "TranslationModel"):
        for name, part in old[key].items():
            features.pop(name, None)
            features[name] = {"kind": kind, "file": part["file"]}
    if maxent:
        features["MaxEntReordering0"] = {"kind": "MaxEntReordering", "file": maxent["file"]}
    endings = "json", "forms.safetensors", "case-lm.safetensors", "clitics.safetensors"
    files = [entry["file"] for entry in features.values() if "file" in entry]
    files += [f"{side}.{ending}" for side in old["languages"] for ending in endings]
    absent = {side: None for side in SIDES if not (folder / f"{side}.json").exists()}
    return {
        "format_version": FORMAT_VERSION,
        "languages": absent | old["languages"],
        "search": old["search"],
        "parser": maxent.get("parser"),
        "table_limits": {name: part["limit"] for name, part in old["tables"].items()},
        "weights": weights,
        "features": features,
        "second_pass": None,
        "files": sorted(name for name in files if (folder / name).exists()),
    }


def _write_description(folder: Path, description: dict[str, Any]) -> None:
    write_lines(folder / SETTINGS_FILE, [json.dumps(description, indent=2, ensure_ascii=False)])
