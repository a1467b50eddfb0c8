"""`matching.same_if` and `matching.must_agree`, with each name in them traced to the cells that it stands for.

Rules read the cells themselves, so they can name a column that matching ignores, and changing one refits no model.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from statistics import mode
from typing import Self

import pandas as pd
from pydantic import BaseModel

from em_pipeline.config.matching import FieldSettings, MatchingSettings
from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.records.defaults import declared_defaults
from em_pipeline.records.fillers import FILLERS, MEANINGS_WITH_FILLERS
from em_pipeline.records.inference import infer_schema
from em_pipeline.records.kinds.kind import WHOLE
from em_pipeline.records.schema import Field, Schema
from em_pipeline.records.table import Records

SAME_IF, MUST_AGREE = "same_if", "must_agree"
# Unlike FILLERS, these might be somebody's, so they count only where they were found to be overused.
_LIKELY_FILLER = re.compile(r"(.)\1*|1234567890?")

Tables = Mapping[str, pd.DataFrame]  # by source


class RuleField(BaseModel):
    """What one name in a rule stands for."""

    field: Field  # it reads only the user's own `blanks` as blank
    defaults: list[str] = []  # values that stand in for a missing one

    @property
    def is_set(self) -> bool:
        return all(part.is_set for part in self.field.parts.values())

    def commonest(self, tables: Tables) -> str:
        """The value that most of these records have, as it is written."""
        rows = [row for source, names in self.field.columns.items() for row in tables[source][names].to_numpy()]
        written = [cell for row in rows for cell in row] if self.is_set else [" ".join(row).strip() for row in rows]
        return mode(filter(None, written))


class Rulebook(BaseModel):
    same_if: list[list[str]] = []
    must_agree: list[str] = []
    fields: dict[str, RuleField] = {}  # by the name in the rule
    id_columns: dict[str, str] = {}  # by source, where a rule names one

    @classmethod
    def of(
        cls, settings: MatchingSettings, schema: Schema, records: Records, id_columns: Mapping[str, str | None]
    ) -> Self:
        names = _keys_by_name(settings)
        named_ids = {source: column for source, column in id_columns.items() if column and column in names}
        book = cls(same_if=settings.same_if, must_agree=settings.must_agree, id_columns=named_ids)
        tables = book.tables(records)
        check_rule_names(settings, schema, [column for table in tables.values() for column in table.columns])
        for name in names:
            book.fields[name] = _with_defaults_apart(_field_named(name, schema, tables, settings), settings)
        return book

    def __bool__(self) -> bool:
        return bool(self.fields)

    @cached_property
    def clauses(self) -> list[str]:
        """What users read for each `same_if` rule, and then for each part of each field that must agree.

        Elsewhere a clause goes by its number in this list."""
        joining = [f"{SAME_IF}: {', '.join(rule)}" for rule in self.same_if]
        parting = [f"{MUST_AGREE}: {name}" for name in self.must_agree for _ in self.fields[name].field.parts]
        return joining + parting

    def tables(self, records: Records) -> Tables:
        """The records' cells, with the ids that a rule names as a column."""
        return {
            source: table.assign(**{self.id_columns[source]: table.index}) if source in self.id_columns else table
            for source, table in records.tables.items()
        }


def check_rule_names(settings: MatchingSettings, schema: Schema, columns: Iterable[str]) -> None:
    known = sorted({*(field.name for field in schema.fields), *columns})
    for name, key in _keys_by_name(settings).items():
        if name not in known:
            hint = suggestion(name, known) or f" The fields and columns are: {', '.join(known)}."
            raise PipelineError(f"pipeline.yaml, matching.{key}: there is no field or column {name!r}.{hint}")


def _keys_by_name(settings: MatchingSettings) -> dict[str, str]:
    """Each name in a rule, with the setting that has it."""
    joining = {name: SAME_IF for rule in settings.same_if for name in rule}
    return joining | dict.fromkeys(settings.must_agree, MUST_AGREE)


def _field_named(name: str, schema: Schema, tables: Tables, settings: MatchingSettings) -> Field:
    """A column stands for its whole field, unless it holds only a piece of that, as a surname or a postcode does."""
    holding = [field for field in schema.fields if any(name in columns for columns in field.columns.values())]
    field = next((field for field in schema.fields if field.name == name), holding[0] if holding else None)
    same_name = {source: [name] for source, table in tables.items() if name in table}
    if field is None:
        return _field_of(name, same_name, tables, FieldSettings())
    roles = {reading.roles[name] for reading in field.readings.values() if name in reading.roles}
    if pieces := sorted(roles & field.parts.keys() - {WHOLE}):
        return field.model_copy(update={"parts": {pieces[0]: field.parts[pieces[0]]}})
    if not (field.name == name or [name] in field.columns.values() or RuleField(field=field).is_set):
        counterparts = next((columns for columns in schema.counterparts.values() if name in columns.values()), {})
        columns = {source: [column] for source, column in counterparts.items()}
        return _field_of(name, same_name | columns, tables, FieldSettings())
    if same_name.keys() <= field.columns.keys():
        return field
    declared = settings.fields.get(field.name, FieldSettings()).model_copy(update={"kind": field.kind})
    return _field_of(field.name, same_name | field.columns, tables, declared)


def _field_of(name: str, columns: dict[str, list[str]], tables: Tables, declared: FieldSettings) -> Field:
    """These columns as a field of their own."""
    records = Records({source: tables[source][names] for source, names in columns.items()}, in_order=True)
    settings = MatchingSettings(fields={name: declared.model_copy(update={"columns": columns})})
    return infer_schema(records, settings).fields[0]


def _with_defaults_apart(field: Field, settings: MatchingSettings) -> RuleField:
    """A group of companies may share a tax id. So where a rule names an identifier, only a filler is no real one."""
    declared = declared_defaults(field, settings.fields.get(field.name, FieldSettings()).blanks)
    defaults: list[str] = []
    for name, part in field.parts.items():
        overused = field.defaults.get(name, [])
        defaults += filter(_LIKELY_FILLER.fullmatch, overused) if part.meaning == "identifier" else overused
        if part.meaning in MEANINGS_WITH_FILLERS:
            defaults += FILLERS
    return RuleField(field=field.model_copy(update={"defaults": declared}), defaults=defaults)
