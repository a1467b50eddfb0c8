"""A stage is one asset, described without Dagster: what it needs, how it is computed and how it is kept on disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pandas as pd

from em_pipeline.core.rules import Check, Rule
from em_pipeline.engine.formats import Format
from em_pipeline.store.cache import Entry

if TYPE_CHECKING:
    from em_pipeline.engine.project import ProjectFolder
    from em_pipeline.engine.run import Run

Value = TypeVar("Value")


@dataclass(frozen=True)
class Result(Generic[Value]):
    value: Value
    facts: dict[str, Any] = field(default_factory=dict)  # plain JSON that Dagster shows, so never a record's values
    checks: Sequence[Check] = ()


@dataclass(frozen=True, eq=False)
class Stage(Generic[Value]):
    name: str
    description: str
    compute: Callable[["Run"], Result[Value]]
    group: str
    kinds: set[str]
    # None for a stage that acts on the world. It keeps nothing, and decides by itself whether there is work to do.
    format: Format | None
    inputs: Sequence["Stage"] | Callable[["ProjectFolder"], Sequence["Stage"]] = ()
    # What the result depends on besides the inputs, as JSON. It is computed again only when one of them changes.
    depends_on: Callable[["Run"], object] = lambda run: None
    # Raise this whenever the same inputs would give another result, or it is kept in another form.
    version: str = "1"
    # Whether it can build on its published result, provided that its incremental inputs build on theirs.
    incremental: bool = False
    # Whether that result then stands although the inputs have changed, as a fitted model does.
    stands: bool = False
    # Read from a place that cannot tell whether it has changed, so every run reads it.
    volatile: bool = False
    rules: Sequence[Rule] = ()  # every check that `compute` and `guard` report
    # Compares the result with the published one. Unlike the checks in `compute`, it is repeated by every run.
    guard: Callable[["Run", Entry], Sequence[Check]] = lambda run, entry: ()
    doing: str | None = None  # the line for the terminal
    output_file: str | None = None  # the file in output/ that it becomes, which Dagster links to
    asset: str | None = None  # the user's own Dagster asset that it reads

    def inputs_in(self, project: "ProjectFolder") -> Sequence["Stage"]:
        return self.inputs(project) if callable(self.inputs) else self.inputs


def stage(**options: Any) -> Callable[[Callable[["Run"], Result[Value]]], Stage[Value]]:
    """The function's name and docstring become the asset's name and description."""
    return lambda compute: Stage(compute.__name__, cleandoc(compute.__doc__ or ""), compute, **options)


def table_facts(table: pd.DataFrame) -> dict[str, Any]:
    kinds = {"i": "integer", "u": "integer", "f": "number", "b": "boolean"}
    return {
        "rows": len(table),
        "columns": [[name, kinds.get(kind.kind, "text")] for name, kind in table.dtypes.items()],
    }
