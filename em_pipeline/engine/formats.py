"""How a stage's value is kept in its folder of the cache."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import BaseModel

from em_pipeline.store.keyed_table import KeyedTable

if TYPE_CHECKING:
    from em_pipeline.engine.project import ProjectFolder


@dataclass(frozen=True)
class Format:
    """Writes a value into an empty folder, and reads it back."""

    save: Callable[[Any, Path], object]
    load: Callable[[Path, "ProjectFolder"], Any]


def stored(kind: type) -> Format:
    """For a frame, a model or a keyed table, or a dataclass of those."""
    return Format(lambda value, folder: _save(value, folder / "value"), lambda folder, _: _load(kind, folder / "value"))


def _save(value: Any, path: Path) -> None:
    if isinstance(value, pd.DataFrame):
        value.to_parquet(path.with_suffix(".parquet"))
    elif isinstance(value, BaseModel):
        path.with_suffix(".json").write_text(value.model_dump_json(), "utf-8")
    elif isinstance(value, KeyedTable):
        value.save(path)
    else:
        path.mkdir()
        for field in fields(value):
            _save(getattr(value, field.name), path / field.name)


def _load(kind: Any, path: Path) -> Any:
    if kind is pd.DataFrame:
        return pd.read_parquet(path.with_suffix(".parquet"))
    if issubclass(kind, BaseModel):
        return kind.model_validate_json(path.with_suffix(".json").read_bytes())
    if kind is KeyedTable:
        return KeyedTable.load(path)
    return kind(*(_load(field.type, path / field.name) for field in fields(kind)))


FRAME = stored(pd.DataFrame)
