"""BTEC's `id\\number\\text` lines, in which the number counts the versions of one sentence."""

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath


def read_versions(path: StrPath) -> dict[str, list[str]]:
    """The texts of each id in the order of their numbers. Ids keep the order of the file."""
    versions: dict[str, dict[int, str]] = {}
    for line_number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        fields = [field.strip(" \t") for field in line.split("\\", 2)]
        if len(fields) < 3 or not fields[1].isdecimal() or len(fields[1]) > 99:
            raise InputError("expected BTEC's id\\number\\text", path, line_number)
        name, number, text = fields
        numbered = versions.setdefault(name, {})
        if int(number) in numbered:
            raise InputError(f"{name}\\{number} occurs twice", path, line_number)
        numbered[int(number)] = text
    return {name: [texts[key] for key in sorted(texts)] for name, texts in versions.items()}


def reference_sets(versions: dict[str, list[str]]) -> list[list[str]]:
    """An id with fewer versions than another repeats its first, which BLEU ignores."""
    return [
        [texts[number if number < len(texts) else 0] for texts in versions.values()]
        for number in range(max(map(len, versions.values()), default=1))
    ]
