"""The settings that all recipes share. Importing this does not load torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from mt_torch.errors import InputError
from mt_torch.experiment.typed_yaml import Tree, build, merge, read_tree
from mt_torch.settings import MAX_PROCESSES, MAX_THREADS

if TYPE_CHECKING:
    from mt_torch.experiment.data import CorpusData

_TOY_SECTION = "toy_settings"
_MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class PaperTable:
    """Figures as the paper prints them, under the names of our rows."""

    columns: tuple[str, ...]
    rows: dict[str, tuple[str, ...]]

    def __post_init__(self) -> None:
        for name, row in self.rows.items():
            if len(row) != len(self.columns):
                raise InputError(f"{name} has {len(row)} figures for {len(self.columns)} columns")


@dataclass(frozen=True)
class HubCorpus:
    """A Hugging Face data set: a name on the Hub, or a local file or folder."""

    path: str
    config: str | None = None  # None: the language pair, in either order
    split: str = "train"
    revision: str | None = None
    columns: tuple[str, ...] = ()  # the source's and the target's, if not named by language
    pairs: int | None = None  # the most to train on

    def __post_init__(self) -> None:
        if self.pairs is not None and self.pairs < 1:
            raise InputError(f"pairs must be at least 1, or null for all, not {self.pairs}")


@dataclass(frozen=True, kw_only=True)
class RecipeSettings:
    """A recipe's own settings extend these."""

    title: str
    out: Path
    data: Path | None = None  # None: the recipe's data sets from the Hub
    toy: bool = False
    accelerator: Literal["auto", "cpu", "cuda", "gpu"] = "auto"
    devices: int = 1  # processes, each with a GPU of its own unless on the CPU
    threads: int | None = None  # of each process; None is one per core
    seed: int = 0
    logger: Literal["csv", "tensorboard"] = "csv"
    paper: dict[str, PaperTable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 1 <= self.devices <= MAX_PROCESSES:
            raise InputError(f"devices must be at least 1 and at most {MAX_PROCESSES}")
        if self.threads is not None and not 1 <= self.threads <= MAX_THREADS:
            raise InputError(f"threads must be at least 1 and at most {MAX_THREADS:,}")
        if not 0 <= self.seed <= _MAX_SEED:
            raise InputError(f"seed must be from 0 to {_MAX_SEED}, not {self.seed}")

    def data_module(self) -> "CorpusData":
        """Also the place to check extras and models, since nothing has been trained yet."""
        raise NotImplementedError


Settings = TypeVar("Settings", bound=RecipeSettings)


def recipe_name(path: Path) -> str:
    """`btec-arabic` for `btec/arabic.py`, and `talk` for `talk/talk.yaml`."""
    return "-".join(dict.fromkeys([path.resolve().parent.name, path.stem]))


def load_settings(kind: type[Settings], path: Path, changes: Sequence[Tree] = ()) -> Settings:
    """The file's settings, then its `toy_settings` if `toy` is set, then the changes."""
    tree = read_tree(path)
    toy_tree = tree.pop(_TOY_SECTION, {})
    changes = [{k: v for k, v in change.items() if k != _TOY_SECTION} for change in changes]
    is_toy = build(bool, merge([tree, *changes]).get("toy", "false"), "toy")
    out = {"out": f"runs/{recipe_name(path)}{'-toy' * is_toy}"}
    trees = [out, tree, toy_tree if is_toy else {}, *changes]
    settings = build(kind, merge(trees))
    # A `settings.yaml` spells out every nested seed, which a later `--seed` must still reach.
    latest = max((number for number, each in enumerate(trees) if "seed" in each), default=0)
    return _spread_seed(settings, merge(trees[latest:]), settings.seed)


def _spread_seed(settings: Any, tree: Tree, seed: int) -> Any:
    """The run's seed serves every nested `seed` that is not set on its own."""
    changes: dict[str, Any] = {}
    for name in (each.name for each in fields(settings)):
        if name == "seed" and name not in tree:
            changes[name] = seed
        elif is_dataclass(value := getattr(settings, name)):
            changes[name] = _spread_seed(value, tree.get(name, {}), seed)
    return replace(settings, **changes)
