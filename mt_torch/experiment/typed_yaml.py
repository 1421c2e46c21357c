"""YAML into frozen dataclasses. A field's type, not YAML's guess, says what a value means."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import yaml

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.settings import require_usable_number

Tree = dict[str, Any]  # whose leaves are strings and lists

_NULLS = ("null", "~", "")
_BOOLEANS = {"true": True, "false": False}
_WORDS: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a single value",
    list: "a list",
    dict: "a group of settings",
}


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        names = [str(key.value) for key, _ in node.value]
        for number, (key, _) in enumerate(node.value):
            if names[number] in names[:number]:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
        return super().construct_mapping(node, deep)


def read_tree(path: StrPath) -> Tree:
    tree = _parse("\n".join(read_lines(path)), path) or {}
    if not isinstance(tree, dict):
        raise InputError("must hold lines of the form 'name: value'", path)
    return tree


def parse_override(override: str) -> Tree:
    """`a.b=c` as a tree. A value in brackets or braces is YAML, and any other stands as it is."""
    name, equals, text = override.partition("=")
    if not (name and equals):
        raise InputError(f"'{override}' is not of the form name=value")
    tree: Any = _parse(text, name) if text.startswith(("[", "{")) else text
    for part in reversed(name.split(".")):
        tree = {part.replace("-", "_"): tree}
    return tree


def merge(trees: Iterable[Tree]) -> Tree:
    """Later trees win, leaf by leaf."""
    merged: Tree = {}
    for tree in trees:
        for name, value in tree.items():
            both = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merge([merged[name], value]) if both else value
    return merged


def build(kind: Any, value: Any, name: str = "", default: Any = None) -> Any:
    """`value` as a `kind`. In a dataclass, what it does not set comes from `default`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if NoneType in arguments and value in _NULLS:
            return None
        kinds = [argument for argument in arguments if argument is not NoneType]
        return build(kinds[0] if len(kinds) == 1 else Path, value, name, default)  # StrPath
    if is_dataclass(kind):
        return _build_dataclass(kind, _expect(dict, value, name), name, default)
    if origin is dict:
        items = _expect(dict, value, name).items()
        return {key: build(arguments[1], item, f"{name}.{key}") for key, item in items}
    if origin is not None and origin is not Literal:  # A list, of which one item may stand alone.
        rows = [value] if isinstance(value, str) else _expect(list, value, name)
        return tuple(build(arguments[0], row, name) for row in rows)
    return _build_scalar(kind, _expect(str, value, name), name)


def plain(value: Any) -> Any:
    """Settings as the dictionaries, lists and scalars that YAML can write."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    return str(value) if isinstance(value, Path | str) else value


def dump(value: Any) -> str:
    return yaml.safe_dump(plain(value), sort_keys=False, allow_unicode=True, width=100).rstrip()


def suggestion(word: str, choices: Iterable[str]) -> str:
    options = list(choices)
    close = get_close_matches(word, options, 1)
    return f"did you mean {close[0]}?" if close else f"choose among {', '.join(options)}"


def _parse(text: str, origin: StrPath) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise InputError(f"is not valid YAML: {problem}", origin, mark and mark.line + 1) from None


def _expect(shape: type, value: Any, name: str) -> Any:
    if not isinstance(value, shape):
        raise InputError(f"{name} must be {_WORDS[shape]}, not {value!r}")
    return value


def _build_scalar(kind: Any, text: str, name: str) -> Any:
    if get_origin(kind) is Literal:
        if text not in get_args(kind):
            raise InputError(f"{name} cannot be '{text}'; {suggestion(text, get_args(kind))}")
        return text
    if kind is Path:
        if not text:
            raise InputError(f"{name} is empty, but must name a file or folder")
        return Path(text).expanduser()
    try:
        value = _BOOLEANS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise InputError(f"{name} must be {_WORDS[kind]}, not '{text}'") from None
    require_usable_number(name, value)
    return value


def _build_dataclass(kind: Any, tree: Tree, name: str, default: Any) -> Any:
    hints, prefix = get_type_hints(kind), f"{name}." if name else ""
    known = {field.name: field for field in fields(kind)}
    for key in tree:
        if key not in known:
            nested = [path for path in _paths(kind) if path.endswith(f".{key}")]
            hint = suggestion(prefix + key, [prefix + other for other in known])
            hint = f"did you mean {prefix}{nested[0]}?" if nested else hint
            raise InputError(f"unknown setting {prefix}{key}; {hint}")
    values = {}
    for key, field in known.items():
        factory = field.default_factory
        fallback = getattr(default, key, field.default if factory is MISSING else factory())
        if key in tree:
            inner = None if fallback is MISSING else fallback
            values[key] = build(hints[key], tree[key], prefix + key, inner)
        elif fallback is MISSING:
            raise InputError(f"the setting {prefix}{key} is missing")
    try:
        return kind(**values) if default is None else replace(default, **values)
    except InputError as error:
        raise InputError(f"{name}: {error}" if name else str(error)) from None


def _paths(kind: Any) -> Iterable[str]:
    for name, hint in get_type_hints(kind).items():
        yield name
        if is_dataclass(hint):
            yield from (f"{name}.{path}" for path in _paths(hint))
