"""A suite: the grid of runs that an experimenter describes, in a TOML file or with flags."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from pmlbench.data.sources import DataOptions, is_named
from pmlbench.data.table import TableOptions, means_none
from pmlbench.errors import InputError, unknown_name
from pmlbench.hyperparameters import Count, Normalization, Positive, Precision, Scaling, Track
from pmlbench.parsing import check_setting, read_toml
from pmlbench.protocol.identity import Selection
from pmlbench.protocol.selection import SelectionMetric
from pmlbench.protocol.text_features import TFIDF
from pmlbench.text import split_list

BUILT_IN = Path(__file__).parent.parent / "suites"


def as_list(value: Any) -> Any:
    """Take a list, or text with commas. A path is taken whole."""
    items = split_list(value) if isinstance(value, str) and not _exists(value) else value
    items = items if isinstance(items, list | tuple) else [items]
    return [str(item).strip() if isinstance(item, str | Path) else item for item in items]


def _exists(name: str) -> bool:
    return "," in name and Path(name[:255]).exists()


def _as_assignments(value: Any) -> Any:
    """Take a table, nested or with dotted keys, or a list of "KEY=VALUE"."""
    flat: dict[str, Any] = {}
    if isinstance(value, dict):
        for key, item in value.items():
            nested = _as_assignments(item) if isinstance(item, dict) else {"": item}
            flat |= {f"{key}.{inner}".removesuffix("."): leaf for inner, leaf in nested.items()}
        return flat
    for text in value if isinstance(value, list | tuple) else [value]:
        key, equals, item = str(text).partition("=")
        if not equals:
            raise ValueError(f'"{text}" has no value; write KEY=VALUE')
        flat[key.strip()] = item.strip()
    return flat


def _as_word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(as_list)]
Assignments = Annotated[dict[str, Any], BeforeValidator(_as_assignments)]
Word = BeforeValidator(_as_word)
Repeats = Annotated[Count, Field(le=10_000)]  # each is planned before any runs
Budgets = Annotated[list[Annotated[int, Field(ge=0)]], BeforeValidator(as_list), Field(min_length=1)]
Columns = str | int | list[str] | None


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        matched = {key.strip().lower().replace("-", "_").replace(" ", "_"): value for key, value in values.items()}
        for plural in ("datasets", "methods", "plugins"):  # as people write a list; a table of datasets is sections
            if isinstance(matched.get(plural), list | str) and plural[:-1] not in matched:
                matched[plural[:-1]] = matched.pop(plural)
        if unknown := [key for key in matched if key not in cls.model_fields]:
            raise unknown_name("key", unknown[0], cls.model_fields)
        return matched


class DataSection(_Section):
    """What may be said for all data sets, or for one."""

    noise: Names = []
    set: Assignments = {}
    folds: Annotated[int, Field(ge=2)] = 5
    pool: bool = False
    seeds: Repeats = 3
    verdicts: Budgets = [0]
    track: Annotated[Track | None, Word] = None
    backbone: str | None = None
    image_size: Count | None = None
    grid: Count | None = None
    normalization: Annotated[Normalization, Word] = "backbone"
    scaling: Annotated[Scaling, Word] = "auto"
    text_features: str = TFIDF
    data_root: Path | None = None
    difficult: Annotated[Literal["present", "ignore"], Word] = "present"
    skip_broken: bool = False
    labels: Columns = None
    candidates: Columns = None
    drop: Columns = None
    text: str | None = None
    group: str | None = None
    test_file: Path | None = None
    orientation: Annotated[Literal["rows", "columns"] | None, Word] = None
    decimal: Annotated[Literal["point", "comma"] | None, Word] = None
    separator: str | None = None
    header: Annotated[int, Field(ge=0)] | None = None

    def options(self) -> DataOptions:
        table = TableOptions(**self.model_dump(include=set(TableOptions.__dataclass_fields__)))
        return DataOptions(root=self.data_root, difficult=self.difficult, table=table, skip_broken=self.skip_broken)


class VariantSection(_Section):
    method: str
    set: Assignments = {}


class Resources(_Section):
    """What each run asks of Slurm."""

    minutes: Count = 240
    cpus: Count = 4
    gpus: Annotated[int, Field(ge=0)] = 0
    memory_gb: Positive | None = None
    parallel: Count = 64  # the most runs at once
    requeues: Annotated[int, Field(ge=0)] = 10  # after running out of time
    sbatch: dict[str, bool | str | int] = {}  # any other option of sbatch, such as account
    executor: Annotated[Literal["slurm", "local"], Word] = "slurm"  # "local" tries a suite out with no cluster


class Suite(DataSection):
    """The flags of `pmlbench run`, and `extends`, `calibrate`, `variants`, `datasets` and `resources`."""

    extends: str | None = None  # a suite whose keys apply where this one has none
    dataset: Names = []
    method: Names = []
    trials: Repeats = 1
    selection: Annotated[Selection, Word] = "candidate-val"
    selection_metric: Annotated[SelectionMetric, Word] = "map"
    refit: bool = False
    sweep: Assignments = {}
    tune: Assignments = {}
    recorded: str | None = None  # JSON, from the command of a board's cell
    join: Path | None = None  # a board, which decides all that the suite leaves unsaid about problems and protocol
    plugin: Names = []
    calibrate: bool = False
    variants: dict[str, VariantSection] = {}
    datasets: dict[str, DataSection] = {}

    store: Path = Path("runs")
    device: Names = ["auto"]
    jobs: Count | None = None
    timeout: Positive | None = None
    precision: Annotated[Literal["auto", Precision], Word] = "auto"
    compile: bool = False
    deterministic: bool = False
    tensorboard: bool = False
    keep_stale: bool = False
    force: bool = False
    debug: bool = False
    shard: str | None = None
    slurm: str | None = None
    resources: Resources = Resources()

    overrides: Assignments = {}  # what --set gave, which outranks every `set` of the file

    def section(self, dataset: str) -> DataSection:
        """Return the settings of one data set: its own section's, or else the suite's. `set` is the section's alone."""
        matching = self._sections(dataset)
        values = self.model_dump(include=set(DataSection.model_fields) - {"set"})
        return DataSection(**values | (matching[0].model_dump(exclude_unset=True) if matching else {}))

    def for_dataset(self, dataset: str) -> Self:
        """Return the suite with the keys of one data set's section in place of its own, but for `set`."""
        own = {key: getattr(one, key) for one in self._sections(dataset)[:1] for key in one.model_fields_set - {"set"}}
        return self.model_copy(update=own)

    def sets(self, key: str, dataset: str) -> bool:
        """Return whether a key was given for a data set, and is not just at its default."""
        return any(key in section.model_fields_set for section in (self, *self._sections(dataset)))

    def _sections(self, dataset: str) -> list[DataSection]:
        """The best match first: north/data.csv takes its own section, and not that of south/data.csv."""
        names = [name for name in self.datasets if _same_dataset(name, dataset)]
        exact = [name for name in names if _is_end_of(name, dataset)]
        others = [name for name in names if not any(_is_end_of(name, one) for one in self.dataset)]
        return [self.datasets[name] for name in sorted(exact, key=len, reverse=True) + others]

    def with_flags(self, **flags: Any) -> Self:
        """Return this suite with flags in place of its keys. None is a flag that was not given."""
        given = {key: value for key, value in flags.items() if value is not None}
        for key, value in given.items():
            check_setting(value, f"--{key.replace('_', '-')}")
        if "set" in given:
            given["overrides"] = given.pop("set")
        values = self.model_dump(exclude_unset=True)
        if "tune" in given:  # its size is the budget
            values.pop("trials", None)
        values["datasets"] = {
            name: {key: value for key, value in section.items() if key not in given}
            for name, section in values.get("datasets", {}).items()
        }
        return _validated(type(self), values | given, None)


def load_suite(name: str | Path | None = None, **flags: Any) -> Suite:
    """Read a TOML file or a built-in suite, if one is named, and apply the flags."""
    return (Suite() if name is None else _read(_find(str(name)), ())).with_flags(**flags)


def _read(path: Path, heirs: tuple[Path, ...]) -> Suite:
    if path.resolve() in heirs:
        raise InputError(f"{path} extends itself; remove one `extends`.")
    suite = _validated(Suite, read_toml(path), path)
    suite = suite if path.parent == BUILT_IN else _anchored(suite, path.parent)
    if suite.extends is None:
        return suite
    beside = path.parent / suite.extends
    base = _read(beside if beside.is_file() else _find(suite.extends), (*heirs, path.resolve()))
    inherited, written = base.model_dump(exclude_unset=True), suite.model_dump(exclude_unset=True)
    merged = {
        key: inherited[key] | written[key] for key in written if key in inherited and isinstance(written[key], dict)
    }
    return _validated(Suite, inherited | written | merged, path)


def _find(name: str) -> Path:
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    if (path := Path(name).expanduser()).is_file():
        return path
    if name.lower() in built_in:
        return built_in[name.lower()]
    cure = f"give a TOML file that exists or one of {', '.join(sorted(built_in))}"
    raise unknown_name("suite", name, built_in, otherwise=cure)


def _anchored(suite: Suite, folder: Path) -> Suite:
    """Make the paths in a suite file relative to that file, so that it runs from any folder."""

    def beside(name: str) -> str:
        return (
            str(folder / name)
            if (folder / name).exists() and not is_named(name, DataOptions(root=folder), folder)
            else name
        )

    def paths(section: DataSection) -> dict[str, Any]:
        given = section.model_dump(
            include={"data_root", "test_file", "store", "join"}, exclude_unset=True, exclude_none=True
        )
        return {key: path if means_none(path) else folder / path.expanduser() for key, path in given.items()}

    sections = {name: section.model_copy(update=paths(section)) for name, section in suite.datasets.items()}
    # A key that the file lacks must stay unset, or it would hide that of the suite which the file extends.
    lists = {key: [*map(beside, getattr(suite, key))] for key in {"dataset", "plugin"} & suite.model_fields_set}
    return suite.model_copy(update=paths(suite) | lists | {"datasets": sections})


def _is_end_of(section: str, dataset: str) -> bool:
    path, parts = Path(dataset.lower()), Path(section.lower()).parts
    return parts in (path.parts[-len(parts) :], (path.parent / path.stem).parts[-len(parts) :])


def _same_dataset(section: str, dataset: str) -> bool:
    return Path(section.lower()).name in (Path(dataset.lower()).name, Path(dataset.lower()).stem)


def _validated(kind: type[Any], values: dict[str, Any], path: Path | None) -> Any:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if isinstance(part, str)).replace("overrides", "set")
        place = ", ".join(filter(None, [str(path), key])) if path else key and f"--{key.replace('_', '-')}"
        if first["type"] == "value_error":
            problem = str(first["ctx"]["error"]).removesuffix(".")
        elif first["type"] == "literal_error":
            known = [word.strip("'") for word in first["ctx"]["expected"].replace(" or ", ", ").split(", ")]
            problem = str(unknown_name("value", str(first["input"]), known)).removesuffix(".")
        elif first["type"] == "missing":
            problem = "this key is missing; add it"
        else:
            problem = f"found {first['input']!r}, but it {first['msg'].removeprefix('Input ')}"
        raise InputError(f"{place}: {problem}." if place else f"{problem}.") from None
