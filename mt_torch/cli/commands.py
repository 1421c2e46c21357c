"""Turns functions into commands, whose options come from the settings that they take.

A parameter whose type is a `Settings` class stands for all of that class' options:

    @app.command()
    def extract(*,source: str, settings: PhraseSettings, hardware: Hardware) -> None: ...
"""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import MISSING, dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_args, get_origin

import typer

from mt_torch.settings import (
    Option,
    Settings,
    is_repeated,
    put,
    require_usable_number,
    validate,
    without_none,
)


@dataclass(frozen=True, eq=False)
class Offer:
    """`Annotated[SomeSettings, Offer({"beam": None})]` offers only those fields' options.

    With `changes`, the parameter is a dictionary of what the user gave, for that class' `updated`.
    """

    only: Mapping[str, str | None] | None = None  # each field's flag, or None for its own
    changes: type[Settings] | None = None
    shown: str | None = None  # describes all the defaults
    defaults: Settings | None = None  # in place of the class' own


class Commands(typer.Typer):
    def __init__(self, summary: str = "", example: str = "") -> None:
        super().__init__(
            help=f"{summary}\n\n\b\nExample:\n  {example}",
            no_args_is_help=True,
            add_completion=False,
            pretty_exceptions_enable=False,
            rich_markup_mode=None,
        )

    def command(self, name: str | None = None) -> Callable[[Any], Any]:  # type: ignore[override]
        register = super().command(name)
        return lambda function: register(_with_options(function))

    def for_words(self, words: Sequence[str]) -> "Commands":
        """A copy that starts faster, since the commands not among `words` keep only their help."""
        app = copy(self)
        app.registered_commands = list(map(copy, self.registered_commands))
        app.registered_groups = list(map(copy, self.registered_groups))
        for info in app.registered_commands:
            function: Any = info.callback
            info.name = info.name or function.__name__.replace("_", "-")
            if info.name not in words:
                info.callback, info.help = lambda: None, function.__doc__
        for group in app.registered_groups:
            group.typer_instance = cast(Commands, group.typer_instance).for_words(words)
        return app


def _with_options(function: Callable[..., None]) -> Callable[..., None]:
    groups: dict[str, tuple[type[Settings], Offer, list[Option]]] = {}
    parameters = []
    for name, parameter in signature(function).parameters.items():
        hint = parameter.annotation
        kind, *notes = get_args(hint) if get_origin(hint) is Annotated else [hint]
        offer = next((note for note in notes if isinstance(note, Offer)), Offer())
        kind = offer.changes or kind
        if isinstance(kind, type) and issubclass(kind, Settings):
            groups[name] = kind, offer, list(kind.options(offer.only, offer.defaults))
            parameters += [_parameter(option, offer.shown) for option in groups[name][2]]
        else:
            parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))

    @wraps(function)
    def command(**given: Any) -> None:
        built = {}
        for name, (kind, offer, options) in groups.items():
            tree: dict[str, Any] = {}
            for option in options:
                if (value := given.pop(_key(option))) is not None:
                    put(tree, option.path, validate(option.field, value, option.flag.split("/")[0]))
            build = offer.defaults.updated if offer.defaults else kind
            built[name] = tree if offer.changes else build(**tree)
        for name, value in given.items():
            for each in value if isinstance(value, list) else [value]:
                if each != math.inf:  # "No limit", which an option itself takes or refuses.
                    require_usable_number("--" + name.replace("_", "-"), each)
        function(**given, **built)

    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def _key(option: Option) -> str:
    return f"{option.name}_setting"


def _parameter(option: Option, shown: str | None) -> Parameter:
    """It is None unless given, so that the default is applied in one place."""
    declared, flag = option.field.metadata, option.flag
    kind = without_none(option.field.type)
    kind = get_args(kind)[0] if is_repeated(kind) else kind
    if get_origin(kind) is Annotated:  # Pydantic parses it.
        kind = get_args(kind)[0] if get_args(kind)[0] is int else str
    kind = str if (kind := without_none(kind)) is Path else kind
    spellings = {value: word for word, value in (declared["aliases"] or {}).items()}
    if kind is bool and spellings:
        kind = Literal[*spellings.values()]
    elif kind is bool and option.default is not False and "/" not in flag:
        flag = f"{flag}/--no-{flag[2:]}"
    shown = shown or declared["shown"] or _describe(spellings.get(option.default, option.default))
    if kind is bool and option.default is True and shown == "True":
        shown = option.name.replace("_", "-")
    help = declared["help"] + (f"  [default: {shown}]" if shown else "")
    info = typer.Option(flag, help=help, show_default=False)
    kind = list[kind] if is_repeated(option.field.type) else kind  # type: ignore[valid-type]
    default = Parameter.empty if option.default is MISSING else None
    annotation = Annotated[kind | None, info]  # type: ignore[valid-type]
    return Parameter(_key(option), Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _describe(default: Any) -> str:
    if default is None or default is MISSING or default is False:
        return ""
    return ", ".join(map(str, default)) if isinstance(default, tuple) else str(default)
