"""Writes docs/api.md from the exported names' docstrings: `python -m tests.docs.reference`."""

import inspect
import pkgutil
import re
from dataclasses import MISSING, fields, is_dataclass
from importlib import import_module
from pathlib import Path

import mt_torch
from mt_torch.settings import Settings

PAGE = Path(__file__).parents[2] / "docs/api.md"
INTRODUCTION = """\
# API reference

This page lists everything that `mt_torch` and its packages export. It is made from the docstrings,
by `python -m tests.docs.reference`. [The Python API](python.md) explains what all models share.
"""


def packages():
    found = pkgutil.iter_modules(mt_torch.__path__, "mt_torch.")
    modules = [mt_torch, *(import_module(each.name) for each in found if each.ispkg)]
    return [module for module in modules if hasattr(module, "__all__")]


def docstring(thing):
    """Its own, since a dataclass makes one up and a subclass inherits one."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if re.match(r"\w+\(.*\)$", text) else text


def show(value):
    """Plain values as they are typed, and others only as a hint that there is a default."""
    text = repr(value).replace("'", '"')
    return text if len(text) < 50 and not re.search(r"\w\(|<", text) else "..."


def call(name, function):
    words, is_keyword_only = [], False
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not is_keyword_only:
            words.append("*")
        is_keyword_only |= each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = "" if each.default is each.empty else f"={show(each.default)}"
        if each.name not in ("self", "cls"):
            words.append(stars + each.name + default)
    returned = inspect.signature(function).return_annotation
    if returned in (inspect.Signature.empty, None) or inspect.isclass(function):
        return f"`{name}({', '.join(words)})`"
    kind = re.sub(
        r"(\w+\.)+|ForwardRef\((?='\w+'\))|(?<=\w)'\)|'", "", inspect.formatannotation(returned)
    )
    return f"`{name}({', '.join(words)}) -> {kind}`"


def settings_table(kind):
    flags = {option.path[0]: option.flag for option in kind.options() if len(option.path) == 1}
    yield "| Field | Option | Default | Meaning |\n|---|---|---|---|"
    for each in fields(kind):
        if isinstance(each.default, Settings):
            default = f"a `{type(each.default).__name__}`"
        else:
            default = "required" if each.default is MISSING else f"`{show(each.default)}`"
        flag = f"`{flags[each.name]}`" if each.name in flags else ""
        meaning = re.sub(r"([|<])", r"\\\1", each.metadata.get("help", ""))
        yield f"| `{each.name}` | {flag} | {default} | {meaning} |"


def members(kind):
    """The public methods and properties that the class itself defines and documents."""
    for name, member in vars(kind).items():
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        is_public = not name.startswith("_") or name in ("__call__", "__getitem__")
        is_common = name in ("fit", "load", "save", "__init__")
        is_built_by_hand = not (hasattr(kind, "fit") or hasattr(kind, "read") or is_dataclass(kind))
        is_public |= name == "__init__" and is_built_by_hand
        if is_public and inspect.isfunction(function) and (docstring(function) or is_common):
            label = kind.__name__ if name == "__init__" else name
            head = f"`{name}`" if isinstance(member, property) else call(label, function)
            text = docstring(function).replace("\n", "\n  ").replace("\n  \n", "\n\n")
            yield f"- {head.replace(' -> None', '')}" + (f"<br>\n  {text}" if text else "")


def entry(name, thing):
    source = Path(inspect.getfile(inspect.unwrap(thing))).relative_to(PAGE.parents[1]).as_posix()
    yield f"### [`{name}`](../{source})"
    if not inspect.isclass(thing):
        yield call(name, thing)
    yield docstring(thing)
    if inspect.isclass(thing):
        is_settings = issubclass(thing, Settings)
        yield "\n".join(settings_table(thing) if is_settings else members(thing))


def exports():
    """Each package with its names. What the root exports is listed only there."""
    for package in packages():
        names = [n for n in package.__all__ if package is mt_torch or n not in mt_torch.__all__]
        things = {name: getattr(package, name) for name in names}
        if things:
            yield package, things


def render():
    parts, index = [], ["| Package | Names |\n|---|---|"]
    for package, things in exports():
        name = package.__name__
        index.append(f"| [`{name}`](#{name.replace('.', '')}) | `{'`, `'.join(things)}` |")
        parts += [f"## `{name}`", docstring(package)]
        for export, thing in things.items():
            parts += entry(export, thing) if callable(thing) else [f"### `{export}`", f"`{thing}`"]
    return "\n\n".join(filter(None, [INTRODUCTION.strip(), "\n".join(index), *parts])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
