"""Declares each setting once: its type, default, help and limits. Pydantic does the checking.

    class BeamSettings(Settings):
        width: int = setting(5, "Candidates per step.", ge=1, le=100)

Such a class is a frozen dataclass. Commands derive their options from it, `fit` takes the same
names as keywords, and recipes read it from YAML. Importing this loads neither torch nor
pydantic.
"""

import math
import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass, replace
from difflib import get_close_matches
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
)

from mt_torch.errors import InputError

MAX_SIZE = 10**9  # It fits the kernels' 32-bit integers.
MAX_SEED = 2**63 - 1
MAX_THREADS = 1024
MAX_PROCESSES = 64  # that one command starts


class _Commas:
    """`Annotated[tuple[int, ...], COMMAS]` also takes its values as one string, such as "0,0,1"."""

    def __get_pydantic_core_schema__(self, kind: Any, schema_of: Any) -> Any:
        from pydantic_core.core_schema import no_info_before_validator_function as before

        def split(value: Any) -> Any:
            is_single = isinstance(value, str | int)
            return str(value).replace(",", " ").split() if is_single else value

        return before(split, schema_of(kind))


COMMAS = _Commas()


def setting(
    default: Any,
    help: str,
    *,
    flag: str | Literal[False] | None = None,
    shown: str | None = None,
    aliases: Mapping[Any, Any] | None = None,
    options: Mapping[str, str | None] | None = None,
    **limits: float,
) -> Any:
    """A field of a `Settings` class. A default of `...` makes it required.

    `flag` names the option, such as "--scheme" or "--lowercase/--cased". It is the field's name by
    default, and False offers no option. `shown` describes the default in `--help`. `aliases` are
    other spellings of values, such as {-1: None}. A field that is itself a `Settings` offers all
    its options, or only the fields in `options`, each under its own flag (None) or another.
    `limits` are pydantic's: `ge`, `gt`, `le`, `lt` and `min_length`.
    """
    declared = {"help": help, "flag": flag, "shown": shown, "aliases": aliases, "options": options}
    metadata = declared | {"limits": limits}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=MISSING if default is ... else default, metadata=metadata)


class Option(NamedTuple):
    """A setting as a command or a `fit` offers it, which may lie in a nested group."""

    path: tuple[str, ...]
    flag: str
    field: Field[Any]
    default: Any

    @property
    def name(self) -> str:
        return self.flag.split("/")[0].removeprefix("--").replace("-", "_")


@dataclass_transform(frozen_default=True)
class Settings:
    """Checked, frozen settings. Bad values raise `InputError`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        dataclass(frozen=True, kw_only=kw_only)(cls)

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if isinstance(value, Mapping) and isinstance(each.default, Settings):
                value = _change_group(each.name, self.group_default(each.name, value), value)
            elif isinstance(value, Mapping) and hasattr(each.type, "of"):  # A required group.
                value = _change_group(each.name, each.type, value)
            if value is not each.default:
                object.__setattr__(self, each.name, validate(each, value, each.name))
        self.check()

    def check(self) -> None:
        """Override this to refuse values that do not go together."""

    def group_default(self, name: str, changes: Mapping[str, Any]) -> "Settings":
        """What a dictionary that is given for the nested settings `name` is applied to."""
        return self.__dataclass_fields__[name].default  # type: ignore[return-value]

    @classmethod
    def of(cls, /, **values: Any) -> Self:
        """Settings from the names of fields or of options. A nested group may be a dictionary."""
        tree = cls._by_field(values)
        for each in fields(cls):
            if each.name not in tree and each.default is each.default_factory is MISSING:
                raise InputError(f"the setting {each.name} is missing")
        return cls(**tree)

    def updated(self, /, **changes: Any) -> Self:
        """A copy with changes, which are named as in `of`."""
        tree = self._by_field(changes)
        for name, value in tree.items():
            if isinstance(value, Mapping) and isinstance(group := getattr(self, name), Settings):
                tree[name] = _change_group(name, group, value)
        return replace(self, **tree)

    @classmethod
    def options(
        cls, only: Mapping[str, str | None] | None = None, defaults: "Settings | None" = None
    ) -> Iterator[Option]:
        """The fields that were declared by `setting` and have a flag, nested ones included."""
        for each in fields(cls):
            if only is not None and each.name not in only:
                continue
            flag = (only or {}).get(each.name) or each.metadata.get("flag", False)
            default = each.default if defaults is None else getattr(defaults, each.name)
            if flag is False and only is None:
                continue
            if isinstance(default, Settings):
                for inner in default.options(each.metadata.get("options"), default):
                    yield inner._replace(path=(each.name, *inner.path))
            else:
                flag = flag or "--" + each.name.replace("_", "-")
                yield Option((each.name,), flag, each, default)

    @classmethod
    def _by_field(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        paths = {option.name: option.path for option in cls.options()}
        paths |= {each.name: (each.name,) for each in fields(cls)}
        tree: dict[str, Any] = {}
        for name in values:
            if name not in paths:
                nested = [path for path in _dotted_names(cls) if path.endswith(f".{name}")]
                hint = f"did you mean {nested[0]}?" if nested else suggestion(name, paths)
                raise InputError(f"unknown setting {name}; {hint}")
        for name in sorted(values, key=lambda name: len(paths[name])):
            put(tree, paths[name], values[name])
        return tree


def _dotted_names(kind: Any) -> Iterator[str]:
    for each in fields(kind):
        yield each.name
        if is_dataclass(each.type):
            yield from (f"{each.name}.{name}" for name in _dotted_names(each.type))


def put(tree: dict[str, Any], path: Sequence[str], value: Any) -> None:
    """Set one leaf of nested dictionaries, copying the groups on the way to it."""
    for name in path[:-1]:
        group = tree.get(name, {})
        tree[name] = dict(vars(group) if isinstance(group, Settings) else group)
        tree = tree[name]
    tree[path[-1]] = value


def _change_group(name: str, group: Any, changes: Mapping[str, Any]) -> Settings:
    try:
        return (group.updated if isinstance(group, Settings) else group.of)(**changes)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def without_none(kind: Any) -> Any:
    """`int` for `int | None`, and `str` for a path that may be either."""
    if get_origin(kind) in (Union, UnionType):
        return next(each for each in get_args(kind) if each is not NoneType)
    return kind


def is_repeated(kind: Any) -> bool:
    return get_origin(without_none(kind)) in (tuple, list, Sequence)


def validate(declared: Field[Any], value: Any, name: str) -> Any:
    """`value` as the field's type, within its limits. Errors call the setting `name`."""
    if _is_plainly_valid(declared, value):
        return value
    import pydantic  # It would double the time of `--help`.

    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's and torch's numbers
    if isinstance(value, str | int):
        value = (declared.metadata.get("aliases") or {}).get(value, value)
    if is_repeated(declared.type) and value is not None:
        is_single = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
        value = (value,) if is_single else tuple(value)
    try:
        checked = _adapter(declared).validate_python(value)
    except pydantic.ValidationError as errors:
        raise InputError(_explain(name, errors.errors()[0])) from None
    if isinstance(value, bool) and not isinstance(checked, bool):
        raise InputError(f"{name} must be a number, not {value}")
    limit = declared.metadata.get("limits", {}).get("le")
    if limit is None or limit == math.inf != checked:  # A setting may take infinity for no limit.
        for number in checked if isinstance(checked, tuple) else [checked]:
            require_usable_number(name, number)
    return checked


def _is_plainly_valid(declared: Field[Any], value: Any) -> bool:
    """Whether nothing needs converting or explaining, as in the package's own constants."""
    kind = without_none(declared.type)
    if get_origin(kind) is Literal:
        return type(value) is str and value in get_args(kind)
    if type(value) is not kind or declared.metadata.get("aliases"):
        return False
    if kind not in (int, float):
        return kind in (bool, str) or isinstance(value, Settings)
    limits = {"le": MAX_SIZE, "ge": -MAX_SIZE} | declared.metadata.get("limits", {})
    return all(getattr(operator, name)(value, bound) for name, bound in limits.items())


@cache
def _adapter(declared: Field[Any]) -> Any:
    import pydantic

    limits = pydantic.Field(**declared.metadata.get("limits", {}))
    return pydantic.TypeAdapter(Annotated[declared.type, limits])  # type: ignore[arg-type]


_PLAINER = {
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
    "greater than": "above",
    "less than": "below",
    "a valid integer": "a whole number",
    "a valid number": "a number",
    "a valid boolean": "true or false",
    "a valid string": "text",
}


def _explain(name: str, error: Mapping[str, Any]) -> str:
    """Pydantic's complaint as a sentence about the setting."""
    inner = [part for part in error["loc"] if str(part).isidentifier() and part != "str"]
    name = ".".join([name, *inner])
    match error["type"]:
        case "value_error":
            return f"{name}: {error['ctx']['error']}"
        case "missing":
            return f"the setting {name} is missing"
        case "unexpected_keyword_argument":
            return f"unknown setting {name}"
        case "too_short":
            return f"{name} needs at least {error['ctx']['min_length']} value"
        case "literal_error" | "enum":
            choices = re.findall("'(.*?)'", error["ctx"]["expected"])
            return f"unknown {name} {error['input']!r}; use {', '.join(choices)}"
    wanted = error["msg"].removeprefix("Input should be ").split(", ")[0]
    for jargon, plain in _PLAINER.items():
        wanted = wanted.replace(jargon, plain)
    return f"{name} must be {wanted}, not {error['input']!r}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    known = list(choices)
    close = get_close_matches(word, known, 1)
    return f"did you mean {close[0]}?" if close else f"choose among {', '.join(known)}"


def require_usable_number(name: str, value: object) -> None:
    """Refuses NaN and the infinities too. A seed may be larger, and other types pass."""
    if isinstance(value, int | float) and not (abs(value) <= MAX_SIZE or name.endswith("seed")):
        raise InputError(f"{name} must be a number of size {MAX_SIZE:,} at most, not {value}")


def require_choice(name: str, value: object, choices: Iterable[str] | Any) -> None:
    """`choices` lists the values, or is a `Literal` of them."""
    known = get_args(choices) or tuple(choices)
    if value not in known:
        raise InputError(f"unknown {name} '{value}'; use {', '.join(known)}")


def normalized_weights(weights: Sequence[float], count: int, what: str) -> list[float]:
    """Check that there is a weight for each of `count` parts, and scale them to sum to 1."""
    if len(weights) != count:
        raise InputError(f"there are {len(weights)} weights for {count} {what}; give one for each")
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise InputError("a mixture's weights must be numbers from 0 up, and not all 0")
    return [weight / sum(weights) for weight in weights]


def parse_weights(text: str | None, count: int, what: str) -> list[float]:
    """`normalized_weights` of numbers between commas. None gives equal ones."""
    try:
        weights = [1.0] * count if text is None else list(map(float, text.split(",")))
    except ValueError:
        raise InputError(f"weights are numbers such as 0.7,0.3, not '{text}'") from None
    return normalized_weights(weights, count, what)
