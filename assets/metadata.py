"""A stage's facts as Dagster shows them: numbers are plotted over time, and lists of rows become tables."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dagster as dg

from em_pipeline.engine.stage import Stage


def as_metadata(facts: Mapping[str, Any]) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for name, value in facts.items():
        if name == "rows":
            metadata["dagster/row_count"] = value
        elif name == "columns":
            metadata["dagster/column_schema"] = dg.TableSchema([dg.TableColumn(*column) for column in value])
        elif name == "path":
            metadata[name] = dg.MetadataValue.path(value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            rows = [dg.TableRecord({key: _cell(cell) for key, cell in row.items()}) for row in value]
            schema = dg.TableSchema([dg.TableColumn(key, _kind(cell)) for key, cell in value[0].items()])
            metadata[name] = dg.MetadataValue.table(rows, schema)
        elif value is not None and value != []:
            metadata[name] = value
    return metadata


def links_to(stage: Stage, output: Path) -> dict[str, Any]:
    """These are not among the facts, which are cached and would go stale when the project is moved."""
    if stage.output_file is None:
        return {}
    file = output / stage.output_file
    return {"path": dg.MetadataValue.path(file), "url": dg.MetadataValue.url(file.as_uri())}


def _cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


def _kind(value: Any) -> str:
    return {int: "int", float: "float", bool: "bool"}.get(type(value), "string")
