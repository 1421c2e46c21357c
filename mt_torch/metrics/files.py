"""Reads the files of one evaluation, and checks that they belong together."""

from collections.abc import Sequence

from mt_torch.corpus.btec import read_versions, reference_sets
from mt_torch.corpus.lines import read_lines
from mt_torch.corpus.parallel import FileFormat, read_sentences
from mt_torch.errors import InputError, StrPath


def read_test_set(
    systems: Sequence[StrPath],
    references: Sequence[StrPath],
    reference_format: FileFormat = "text",
    same_lines: bool = True,
) -> tuple[list[list[str]], list[list[str]]]:
    """The lines of each system and of each reference set. Only re-cutting lets them differ."""
    sets = [(path, lines) for path in references for lines in _read_sets(path, reference_format)]
    outputs = [(path, read_lines(path)) for path in systems]
    first, expected = sets[0][0], len(sets[0][1])
    if not expected:
        raise InputError("holds no references", first)
    checks = [(sets, "each needs one line per sentence")]
    if same_lines:
        checks.append((outputs, "if it is the same text in other segments, use --recut"))
    for files, remedy in checks:
        for path, lines in files:
            if len(lines) != expected:
                cause = f"has {len(lines):,} lines but {first} has {expected:,}; {remedy}"
                raise InputError(cause, path)
    return [lines for _, lines in outputs], [lines for _, lines in sets]


def _read_sets(path: StrPath, format: FileFormat) -> list[list[str]]:
    """A BTEC file holds several sets."""
    if format == "btec":
        return reference_sets(read_versions(path))
    return [read_sentences(path, format)]
