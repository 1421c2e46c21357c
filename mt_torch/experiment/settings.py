"""The settings that all recipes share, and their YAML. Importing this does not load torch."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import yaml

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.resources import DEFAULT_MEMORY, Resources, parse_memory
from mt_torch.settings import MAX_PROCESSES, MAX_THREADS, Settings, setting, validate
from mt_torch.system.settings import Quality, TrainingSettings

Tree = dict[str, Any]  # settings as nested dictionaries

_TOY_SECTION = "toy_settings"


class PaperTable(Settings):
    """Figures as the paper prints them, under the names of our rows."""

    columns: tuple[str, ...]
    rows: dict[str, tuple[str, ...]]

    def check(self) -> None:
        for name, row in self.rows.items():
            if len(row) != len(self.columns):
                raise InputError(f"{name} has {len(row)} figures for {len(self.columns)} columns")


class HubCorpus(Settings):
    """A Hugging Face data set: a name on the Hub, or a local file or folder."""

    path: str
    config: str | None = None  # None: the language pair, in either order
    split: str = "train"
    revision: str | None = None
    columns: tuple[str, ...] = ()  # the source's and the target's, if not named by language
    pairs: int | None = setting(None, "The most pairs to train on.", ge=1)


class RecipeSettings(Settings, kw_only=True):
    """A recipe's own settings extend these."""

    title: str
    training: TrainingSettings
    data: Path | None = setting(None, "Your corpus (default: an open one from the Hub).")
    out: Path = setting(..., "The run folder (default: runs/NAME). The same command resumes it.")
    toy: bool = setting(False, "A quick run on the phrasebook.")
    accelerator: Literal["auto", "cpu", "cuda", "gpu"] = setting("auto", "auto, cpu or cuda.")
    devices: int = setting(
        1,
        "Processes that share the steps, one for each GPU.",
        ge=1,
        le=MAX_PROCESSES,
    )
    threads: int | None = setting(
        None, "CPU threads of each process (default: all cores).", ge=1, le=MAX_THREADS
    )
    seed: int = setting(0, "Of tuning and of all sampling.", ge=0, le=2**32 - 1)
    memory: str = setting(DEFAULT_MEMORY, "Beyond it, a stage works in parts on disk.")
    logger: Literal["csv", "tensorboard"] = "csv"
    qualities: tuple[Quality, ...] = setting(
        ("fast", "standard", "best"), "Those of `train` that get a row.", flag=False
    )
    saved_systems: tuple[str, ...] = ("*",)  # patterns of the names that go to systems/
    paper: dict[str, PaperTable] = setting({}, "The paper's figures, by table.", flag=False)

    def check(self) -> None:
        Resources(parse_memory(self.memory))


Recipe = TypeVar("Recipe", bound=RecipeSettings)


def recipe_name(script: Path) -> str:
    """`btec-arabic` for `btec/arabic.py`, and `talk` for `talk/talk.py`."""
    return "-".join(dict.fromkeys([script.resolve().parent.name, script.stem]))


def load_settings(kind: type[Recipe], script: Path, changes: Sequence[Tree] = ()) -> Recipe:
    """The YAML beside the script, then its `toy_settings` if `toy` is set, then the changes."""
    own = read_tree(script.with_suffix(".yaml"))
    toy_tree = own.pop(_TOY_SECTION, {})
    changes = [{k: v for k, v in change.items() if k != _TOY_SECTION} for change in changes]
    toy = merge([own, *changes]).get("toy", False)
    is_toy = validate(kind.__dataclass_fields__["toy"], toy, "toy")
    out = {"out": f"runs/{recipe_name(script)}{'-toy' * is_toy}"}
    trees = [out, own, toy_tree if is_toy else {}, *changes]
    tree = merge(trees)
    for name in "data", "out":
        if tree.get(name) == "":  # As from an unset variable. It must not start a download.
            raise InputError(f"{name} is empty; give it a value, or leave it out")
        if isinstance(tree.get(name), str):
            tree[name] = Path(tree[name]).expanduser()
    settings = kind.of(**tree)
    # A `settings.yaml` spells out every nested seed, which a later `--seed` must still reach.
    latest = max((number for number, each in enumerate(trees) if "seed" in each), default=0)
    return _spread_seed(settings, merge(trees[latest:]), settings.seed)


def dump(settings: Settings) -> str:
    tree = json.loads(json.dumps(asdict(settings), default=str))
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True, width=100).rstrip()


def read_tree(path: StrPath) -> Tree:
    tree = _parse("\n".join(read_lines(path)), path) or {}
    if not isinstance(tree, dict):
        raise InputError("must hold lines of the form 'name: value'", path)
    return tree


def parse_override(override: str) -> Tree:
    """`a.b=c` as a tree. `null` and what is in brackets or braces are YAML, and all else text."""
    name, equals, text = override.partition("=")
    if not (name and equals):
        raise InputError(f"'{override}' is not of the form name=value")
    tree: Any = _parse(text, name) if text == "null" or text.startswith(("[", "{")) else text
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


class _TextLoader(yaml.SafeLoader):
    """A setting's type says what its value means, so YAML guesses nothing but `null`."""

    yaml_implicit_resolvers: ClassVar[Any] = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        names = [str(key.value) for key, _ in node.value]
        for number, (key, _) in enumerate(node.value):
            if names[number] in names[:number]:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
        return super().construct_mapping(node, deep)


def _parse(text: str, origin: StrPath) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise InputError(f"is not valid YAML: {problem}", origin, mark and mark.line + 1) from None


def _spread_seed(settings: Any, tree: Tree, seed: int) -> Any:
    """The run's seed serves every nested `seed` that is not set on its own."""
    if "seed" in tree and not hasattr(settings, "seed"):  # Set by its option's name.
        return settings
    changes: dict[str, Any] = {}
    for name in (each.name for each in fields(settings)):
        if name == "seed" and name not in tree:
            changes[name] = seed
        elif is_dataclass(value := getattr(settings, name)):
            changes[name] = _spread_seed(value, tree.get(name, {}), seed)
    return replace(settings, **changes)
