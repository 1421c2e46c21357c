"""Writes a system as Moses' text files."""

import shutil
from pathlib import Path

from mt_torch.decode.model import INPUT, REORDERING, LogLinearModel
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.writing import atomic_folder
from mt_torch.phrases.moses_format import escape, needs_escapes, write_moses_table
from mt_torch.system.folder import System
from mt_torch.system.moses_import import ESCAPED_MARK

_REORDERING_FILE = "reordering-table.gz"
_REORDERING_TYPE = "wbe-msd-bidirectional-fe-allff"
_FACTORS = "input-factor=0 output-factor=0"


def export_moses(system: System, path: StrPath) -> None:
    """Make a folder with a `moses.ini` of relative paths. Preprocessing stays behind."""
    model, search = system.model, system.search
    if search.decoder != "stack":
        raise InputError("Moses has no BTG decoder, so only stack systems can be exported")
    if search.ibm_window is not None:
        raise InputError("Moses has no IBM reordering constraints; set ibm_window to null first")
    vocabularies = [lm.vocabulary for lm in model.language_models.values()]
    for table in model.tables.values():
        vocabularies += [table.source_vocabulary, table.target_vocabulary]
    is_escaped = any(map(needs_escapes, vocabularies))
    with atomic_folder(path) as folder:
        model_lines = _write_tables(model, folder, is_escaped) | _write_lms(
            model, folder, is_escaped
        )
        sections: dict[str, list] = {
            "input-factors": [0],
            "mapping": [f"{number} T {number}" for number in range(len(model.tables))],
            "distortion-limit": [
                -1 if search.distortion_limit is None else search.distortion_limit
            ],
            "max-phrase-length": [search.max_phrase_length],
            "drop-unknown": [int(search.drop_unknown)],
            "feature": [model_lines.get(name) or _built_in_line(name) for name in model.layout],
            "weight": [f"{name}= {' '.join(map(str, w))}" for name, w in model.weights.items()],
        }
        paragraphs = [f"# {ESCAPED_MARK}"] if is_escaped else []
        paragraphs += ["\n".join(map(str, [f"[{name}]", *body])) for name, body in sections.items()]
        (folder / "moses.ini").write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")


def _write_tables(model: LogLinearModel, folder: Path, is_escaped: bool) -> dict[str, str]:
    """Returns each table's feature line. All tables share one reordering table, as Moses needs."""
    lines = {}
    for number, (name, table) in enumerate(model.tables.items()):
        file, part = f"phrase-table{f'-{number}' if number else ''}.gz", folder / "part.gz"
        has_reordering = REORDERING in model.layout and table.reordering.shape[1] > 0
        spelled = table.respelled(escape) if is_escaped else table
        write_moses_table(spelled, folder / file, part if has_reordering else None)
        if has_reordering:
            with part.open("rb") as rows, (folder / _REORDERING_FILE).open("ab") as whole:
                shutil.copyfileobj(rows, whole)  # Gzip files can be joined.
            part.unlink()
        lines[name] = (
            f"PhraseDictionaryMemory name={name} num-features={model.layout[name]} path={file} "
            f"table-limit={model.table_limits[name] or 0} {_FACTORS}"
        )
    return lines


def _write_lms(model: LogLinearModel, folder: Path, is_escaped: bool) -> dict[str, str]:
    lines = {}
    for number, (name, lm) in enumerate(model.language_models.items()):
        file = f"lm{f'-{number}' if number else ''}.arpa.gz"
        (lm.respelled(escape(lm.vocabulary)) if is_escaped else lm).save(folder / file)
        lines[name] = f"KENLM name={name} factor=0 path={file} order={lm.order}"
    return lines


def _built_in_line(name: str) -> str:
    options = {
        REORDERING: f" num-features=6 type={_REORDERING_TYPE} {_FACTORS} path={_REORDERING_FILE}",
        INPUT: " num-features=1 num-input-features=1 real-word-count=0",
    }
    return f"{name.removesuffix('0')} name={name}{options.get(name, '')}"
