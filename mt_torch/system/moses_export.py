"""Writes a system as Moses' text files."""

import logging
import shutil
from pathlib import Path

from mt_torch.errors import InputError, StrPath
from mt_torch.features.model import LogLinearModel
from mt_torch.features.standard import ClassLanguageModel, LexicalReordering
from mt_torch.jobs.writing import atomic_folder
from mt_torch.phrases.moses_format import escape, needs_escapes, write_moses_table
from mt_torch.system.moses_import import ESCAPED_MARK
from mt_torch.system.translator import Translator

logger = logging.getLogger(__name__)

_REORDERING_FILE = "reordering-table.gz"


def export_moses(translator: Translator, path: StrPath) -> None:
    """Make a folder with a `moses.ini` of relative paths. Preprocessing stays behind."""
    model, search = translator.model, translator.search
    if search.decoder != "stack":
        raise InputError("Moses has no BTG decoder, so only stack systems can be exported")
    if search.ibm_window is not None:
        raise InputError("Moses has no IBM reordering constraints; set ibm_window to null first")
    lines = {f.name: line for f in model.features if (line := f.moses_line())}
    weights = {name: values for name, values in model.weights.items() if name in lines}
    if foreign := [name for name in translator.weights if name not in lines]:
        message = "Moses has no feature like %s. The rest is written; tune it again in Moses."
        logger.warning(message, ", ".join(foreign))
    # Without the class LMs' weight, the word penalty would draw out every translation.
    lacking = sum(model.weight(f.name) for f in model.of_kind(ClassLanguageModel))
    weights[next(iter(model.language_models))][0] += lacking
    vocabularies = [lm.vocabulary for lm in model.language_models.values()]
    for table in model.tables.values():
        vocabularies += [table.source_vocabulary, table.target_vocabulary]
    is_escaped = any(map(needs_escapes, vocabularies))
    with atomic_folder(path) as folder:
        files, limit = _write_models(model, folder, is_escaped), search.distortion_limit
        sections: dict[str, list] = {
            "input-factors": [0],
            "mapping": [f"{number} T {number}" for number in range(len(model.tables))],
            "distortion-limit": [-1 if limit is None else limit],
            "max-phrase-length": [search.max_phrase_length],
            "drop-unknown": [int(search.drop_unknown)],
            "feature": [f"{line}{files.get(name, '')}" for name, line in lines.items()],
            "weight": [f"{name}= {' '.join(map(str, w))}" for name, w in weights.items()],
        }
        paragraphs = [f"# {ESCAPED_MARK}"] if is_escaped else []
        paragraphs += ["\n".join(map(str, [f"[{name}]", *body])) for name, body in sections.items()]
        (folder / "moses.ini").write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")


def _write_models(model: LogLinearModel, folder: Path, is_escaped: bool) -> dict[str, str]:
    """Returns what each feature's line adds. All tables share one reordering table."""
    options = {LexicalReordering.name: f" path={_REORDERING_FILE}"}
    for number, (name, table) in enumerate(model.tables.items()):
        file, part = f"phrase-table{f'-{number}' if number else ''}.gz", folder / "part.gz"
        has_reordering = LexicalReordering.name in model.layout and table.pairs.has_reordering
        spelled = table.respelled(escape) if is_escaped else table
        write_moses_table(spelled, folder / file, part if has_reordering else None)
        if has_reordering:
            with part.open("rb") as rows, (folder / _REORDERING_FILE).open("ab") as whole:
                shutil.copyfileobj(rows, whole)  # Gzip files can be joined.
            part.unlink()
        options[name] = f" path={file} table-limit={model.table_limits[name] or 0}"
    for number, (name, lm) in enumerate(model.language_models.items()):
        file = f"lm{f'-{number}' if number else ''}.arpa.gz"
        (lm.respelled(escape(lm.vocabulary)) if is_escaped else lm).save(folder / file)
        options[name] = f" path={file}"
    return options
