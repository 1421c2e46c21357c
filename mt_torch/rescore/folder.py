"""Rescoring models on disk: `rescorer.json`, the two vocabularies, and each model's files."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from mt_torch.corpus.json_files import read_settings, settings_path
from mt_torch.corpus.lines import write_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import FORMAT_VERSION, load_tensors, save_tensors, stored_checksum
from mt_torch.jobs.writing import atomic_folder
from mt_torch.kernels.threads import map_threads
from mt_torch.rescore.batch import Vocabularies
from mt_torch.rescore.features import FEATURES, MODELS
from mt_torch.rescore.model import Model
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.tensors.vocabulary import Vocabulary

SETTINGS_FILE = "rescorer.json"
_WORDS_FILE, _WORDS_KIND = "words.safetensors", "pair of vocabularies"
_SIDES = ("source", "target")


def is_rescorer(path: StrPath) -> bool:
    return Path(path, SETTINGS_FILE).is_file()


def rescorer_files(folder: Path) -> list[str]:
    """The names of the files that saved rescoring models consist of."""
    if not is_rescorer(folder):
        return []
    return [SETTINGS_FILE, *read_settings(folder / SETTINGS_FILE).get("checksums", ())]


def write_models(
    path: StrPath,
    settings: RescorerSettings,
    vocabularies: Vocabularies,
    models: Sequence[Model],
    overwrite: bool,
) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "settings": asdict(settings),
        "models": [model.name for model in models],
    }
    words = {side: v.spellings for side, v in zip(_SIDES, vocabularies, strict=True)}
    with atomic_folder(path, rescorer_files if overwrite else None) as folder:
        save_tensors(folder / _WORDS_FILE, _WORDS_KIND, words, {})
        for model in models:
            model.save(folder)
        description["checksums"] = {
            file.name: stored_checksum(file) for file in sorted(folder.iterdir())
        }
        write_lines(folder / SETTINGS_FILE, [json.dumps(description, indent=2)])


def read_models(
    path: StrPath, features: Sequence[str] | None
) -> tuple[RescorerSettings, Vocabularies, list[Model]]:
    """Map the models that these features need, or all, into the CPU's memory."""
    folder = Path(path)
    settings, families = _read_description(folder)
    needed = {
        model for name in features or () if name in FEATURES for model in FEATURES[name].models
    }
    # A name that is not built in may be a mistake, whose message lists all that there is.
    if features is not None and all(name in FEATURES for name in features):
        families = [family for family in families if family in needed]
    words, _ = load_tensors(folder / _WORDS_FILE, _WORDS_KIND)
    vocabularies = Vocabulary(words["source"]), Vocabulary(words["target"])
    models = map_threads(lambda family: family.load(folder, vocabularies), families)
    return settings, vocabularies, models


def _read_description(folder: Path) -> tuple[RescorerSettings, list[type[Model]]]:
    path = settings_path(folder, SETTINGS_FILE, "make rescoring models with `rescore train`")
    description = read_settings(path)
    try:
        families = [MODELS[name] for name in description["models"]]
        # The models share word ids, so one from another training would index out of bounds.
        for name, checksum in description.get("checksums", {}).items():
            if stored_checksum(folder / name) not in (checksum, None):
                raise ValueError(f"{name} comes from another training")
        return RescorerSettings(**description["settings"]), families
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"is damaged ({error}); restore or rebuild it", path) from error
