"""BTEC's `id\\number\\text` lines, in which the number counts the versions of one sentence."""

from mt_torch.core.errors import InputError, StrPath
from mt_torch.corpus.lines import read_lines


def read_versions(path: StrPath) -> dict[str, list[str]]:
    """The texts of each id in the order of their numbers. Ids keep the order of the file."""
    versions: dict[str, dict[int, str]] = {}
    for line_number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        fields = [field.strip(" \t") for field in line.split("\\", 2)]
        if len(fields) < 3 or not fields[1].isdecimal():
            raise InputError("expected BTEC's id\\number\\text", path, line_number)
        name, number, text = fields
        numbered = versions.setdefault(name, {})
        if int(number) in numbered:
            raise InputError(f"{name}\\{number} occurs twice", path, line_number)
        numbered[int(number)] = text
    return {name: [texts[key] for key in sorted(texts)] for name, texts in versions.items()}
