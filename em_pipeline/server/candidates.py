"""The Reconciliation Service API's queries as records, and entities as its candidates."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field, RootModel

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.live.errors import GoneError, UnknownError
from em_pipeline.engine.live.view import Record, View
from em_pipeline.reading.values import value_text
from em_pipeline.records import schema
from em_pipeline.records.kinds.person import FAMILY, GIVEN
from em_pipeline.server.reader import Tables

ENTITY_TYPE = {"id": "entity", "name": "Entity"}
USUAL_LIMIT = 5
NAMING_KINDS = ["person", "organization", "product", "name", "affiliation", "text"]  # the likeliest first
LONGEST_DESCRIPTION = 300


class Property(BaseModel):
    pid: str
    v: Any


class Query(BaseModel):
    """There is one type of entity, so a query's type is ignored."""

    query: str | None = None
    limit: int = Field(default=USUAL_LIMIT, ge=1)
    properties: list[Property] = []


class Queries(RootModel[dict[str, Query]]):
    pass


class Wanted(BaseModel):
    id: str


class Extension(BaseModel):
    ids: list[str]
    properties: list[Wanted]


def record_of(query: Query, view: View) -> dict[str, str]:
    if query.query is None and not query.properties:
        raise PipelineError("Each query needs `query` or `properties`.")
    named = name_cells(_name_field(view), query.query) if query.query else {}
    return named | {one.pid: _text(one.v) for one in query.properties}


def offered(answer: Tables, limit: int, view: View) -> list[dict[str, Any]]:
    """The candidates, from a lookup's tables. One whose record has been deleted since is left out."""
    joined, others = answer
    found = [*joined.itertuples(), *others.itertuples()][:limit]
    closest = view.records([(one.source, one.id) for one in found])
    return [
        {
            "id": str(one.entity_id),
            **_described(closest[one.source, one.id], _name_field(view)),
            "score": one.score,
            "match": place == 0 and len(joined) == 1,
            "type": [ENTITY_TYPE],
        }
        for place, one in enumerate(found)
        if (one.source, one.id) in closest
    ]


def golden_values(entity_id: str, columns: list[str], view: View) -> dict[str, list[dict[str, str]]]:
    """An entity that is gone has none."""
    known = view.state.golden.columns
    if unknown := [column for column in columns if column not in known]:
        raise PipelineError(f"There is no property {unknown[0]!r}. They are: {', '.join(known)}.")
    golden: dict[str, Any] = {}
    with suppress(UnknownError, GoneError, ValueError):
        golden = view.entity(int(entity_id)).golden
    return {column: [{"str": str(golden[column])}] if golden.get(column) else [] for column in columns}


def name_cells(field: schema.Field, name: str) -> dict[str, str]:
    """The name under the field's columns. Where no source has it in one, a person's is split."""
    source, reading = min(field.readings.items(), key=lambda item: len(item[1].roles))
    columns = {role: f"{source}.{column}" for column, role in reversed(reading.roles.items())}
    if not {GIVEN, FAMILY} <= columns.keys():
        return {f"{source}.{next(iter(reading.roles))}": name}
    given, _, family = reversed(name.partition(",")) if "," in name else name.strip().rpartition(" ")
    return {columns[GIVEN]: given.strip(), columns[FAMILY]: family.strip()}


def _name_field(view: View) -> schema.Field:
    fields = {field.name: field for field in view.state.records.layout.fields.fields}
    if (chosen := view.published.project.config.service.name_field) is None:
        naming = (field for kind in NAMING_KINDS for field in fields.values() if field.kind == kind)
        return next(naming, next(iter(fields.values())))
    if chosen not in fields:
        raise PipelineError(f"pipeline.yaml: `service.name_field` must be one of the fields {', '.join(fields)}.")
    return fields[chosen]


def _text(value: Any) -> str:
    """A cell that has been reconciled comes as an object, and a row's several cells as a list."""
    if isinstance(value, list):
        return value_text(list(map(_text, value)))
    return value_text(value.get("name", value.get("id")) if isinstance(value, dict) else value)


def _described(record: Record, name_field: schema.Field) -> dict[str, str]:
    naming = name_field.columns.get(record.source, [])
    name = " ".join(value for column, value in record.values.items() if value and column in naming)
    others = ", ".join(value for column, value in record.values.items() if value and column not in naming)
    return {"name": name or f"Entity {record.entity_id}", "description": others[:LONGEST_DESCRIPTION]}
