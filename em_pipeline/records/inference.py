"""Working out a project's schema from its records and from what `matching.fields` says."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa

from em_pipeline.config.matching import FieldSettings, KindName, MatchingSettings
from em_pipeline.core.errors import PipelineError
from em_pipeline.records.composites import compose, is_composite
from em_pipeline.records.counterparts import Group, pair_up, sources_of
from em_pipeline.records.currencies import usual_currency
from em_pipeline.records.dates import are_serial
from em_pipeline.records.defaults import declared_defaults, with_defaults
from em_pipeline.records.kinds import KINDS
from em_pipeline.records.kinds.kind import WHOLE, Reading
from em_pipeline.records.kinds.number import numbers_in
from em_pipeline.records.sampling import Column, no_such_column, sample_columns
from em_pipeline.records.schema import Field, Schema
from em_pipeline.records.table import Records
from em_pipeline.records.text import clean, having, in_other_script

# Cents, minutes, thousands and milliseconds: the factors by which two sources' amounts commonly differ.
_UNITS = [60, 100, 1000, 60_000]
_UNIT_TOLERANCE = 0.165  # in natural logarithms
_FEWEST_AMOUNTS = 30
_LEAST_LATIN = 0.2  # the share of a field's values in Latin letters from which the others are transliterated
# Where a field's columns seem to be of different kinds, the one that comes first here wins a tie.
_PRECEDENCE: list[KindName] = [
    *("email", "phone", "address", "affiliation", "organization", "person", "product"),
    *("text", "name", "code", "number", "date", "coordinate", "category"),
]


def _median_amount(column: Column) -> float:
    numbers = numbers_in(column.sample) if column.kind in ("number", "code") else None
    return float(np.median(np.abs(numbers))) if numbers is not None and len(numbers) >= _FEWEST_AMOUNTS else 0


def _units(group: Group) -> dict[Column, float]:
    """The factor that brings each column's amounts to the scale of the field's middle column, where it is not 1."""
    medians = {column: median for column in group if (median := _median_amount(column)) > 0}
    if len(medians) < 2:
        return {}
    middle = sorted(medians.values())[(len(medians) - 1) // 2]
    return {
        column: factor
        for column, median in medians.items()
        for unit in _UNITS
        for factor in (unit, 1 / unit)
        if abs(np.log(middle / median / factor)) < _UNIT_TOLERANCE
    }


def _with_day_numbers(group: Group) -> Group:
    """Beside dates, a spreadsheet's day numbers are dates too."""
    if not any(column.kind == "date" for column in group):
        return group
    return [replace(column, kind="date") if are_serial(column.sample.cleaned) else column for column in group]


def _kind_of(group: Group) -> KindName:
    kinds = Counter(column.kind for column in group if len(column.sample.values)) or Counter(["name"])
    if "number" in kinds and _units(group):
        return "number"  # amounts in a small unit are long enough to pass for codes
    if is_composite(group):
        return min(kinds, key=_PRECEDENCE.index)
    if len(kinds) > 1:
        del kinds["category"]  # few values in one source do not make the others' few
    return min(kinds, key=lambda kind: (-kinds[kind], _PRECEDENCE.index(kind)))


def _needs_romanizing(group: Group) -> bool:
    """Transliteration loses much of Chinese, so it is only for a field that mixes scripts."""
    shares = []
    for column in group:
        foreign = in_other_script(column.sample.values)
        with_letters = foreign | having(column.sample.values, "[A-Za-z]")
        shares += [foreign[with_letters].mean()] if with_letters.any() else []
    return min(shares, default=0) <= 1 - _LEAST_LATIN


def _field(name: str, group: Group, declared: FieldSettings) -> Field:
    group = _with_day_numbers(group)
    kind = declared.kind or _kind_of(group)
    roles = {
        column: column.role if column.kind == kind else KINDS[kind].declared_role(column.sample) for column in group
    }
    units = _units(group) if kind == "number" else {}
    readings = {}
    for source in sorted(sources_of(group)):
        first, *others = columns = [column for column in group if column.source == source]
        # A column of dates is read as dates whatever its counterpart holds, such as bare years.
        read_as = "date" if first.kind == "date" and not declared.kind and not others else kind
        readings[source] = Reading(
            kind=read_as,
            roles={column.name: roles[column] if read_as == kind else WHOLE for column in columns},
            unit=units.get(first, 1),
            convention=KINDS[read_as].convention(first.sample.values),
        )
    field = Field(
        name=name,
        kind=kind,
        readings=readings,
        parts=KINDS[kind].parts({column.sample: role for column, role in roles.items()}),
        romanized=_needs_romanizing(group),
        currency=usual_currency(column.sample.values for column in group),
        blanks=clean(pa.array(declared.blanks, pa.large_string())).to_pylist(),
    )
    return field.model_copy(update={"defaults": declared_defaults(field, declared.blanks)})


def _declared_group(name: str, declared: FieldSettings, columns: list[Column]) -> Group:
    by_name = {(column.source, column.name): column for column in columns}
    group = []
    for source in sorted(sources_of(columns) | declared.columns.keys()):
        for wanted in declared.columns_of(source) or [name]:
            if (source, wanted) in by_name:
                group.append(by_name[source, wanted])
            elif source in declared.columns:
                known = [f"{column.source}.{column.name}" for column in columns]
                raise no_such_column(f"fields.{name}.columns", f"{source}.{wanted}", known)
    if not group:
        raise no_such_column("fields", name, sorted({column.name for column in columns}))
    return group


def _refuse_columns_used_twice(declared: dict[str, Group]) -> None:
    for (one, ours), (other, theirs) in combinations(declared.items(), 2):
        for column in (column for column in ours if column in theirs):
            raise PipelineError(
                f"pipeline.yaml, matching.fields: {one} and {other} both use {column.source}.{column.name}. "
                "A column can be in one field only."
            )


def _named(groups: list[Group], declared: dict[str, Group]) -> dict[str, Group]:
    named: dict[str, Group] = {}
    for group in groups:
        places = {(column.source, column.name) for column in group}
        name = next((name for name, (first, *_) in declared.items() if (first.source, first.name) in places), None)
        name = name or _own_name(group)
        named[f"{group[0].source}.{name}" if name in named else name] = group
    return named


def _own_name(group: Group) -> str:
    """That of a column which holds the whole field, or else all of the first source's."""
    counts = Counter(column.source for column in group)
    source = min(counts, key=counts.__getitem__)
    return " + ".join(column.name for column in group if column.source == source)


def _counterparts(columns: list[Column], declared: dict[str, Group], settings: MatchingSettings) -> dict[str, Group]:
    """A field whose columns the user listed is complete. One that only sets a kind may still find counterparts."""
    given = {name: group for name, group in declared.items() if not is_composite(group)}
    placed = {column for group in given.values() for column in group}
    complete = {column for name, group in given.items() if settings.fields[name].columns for column in group}
    groups = [list(group) for group in given.values()] + [[column] for column in columns if column not in placed]
    return _named(pair_up(groups, [column for column in columns if column not in complete]), given)


def _field_groups(counterparts: list[Group], declared: dict[str, Group], settings: MatchingSettings) -> list[Group]:
    """Columns are joined into larger fields, except where the user has given a field's columns or kind."""
    listed = [group for name, group in declared.items() if settings.fields[name].columns]
    in_a_list = {column for group in listed for column in group}
    of_a_given_kind = {column for name, group in declared.items() if settings.fields[name].kind for column in group}
    rest = [kept for group in counterparts if (kept := [column for column in group if column not in in_a_list])]
    fixed = [group for group in rest if of_a_given_kind.intersection(group)]
    return [*listed, *fixed, *compose([group for group in rest if group not in fixed])]


def infer_schema(records: Records, settings: MatchingSettings) -> Schema:
    columns = sample_columns(records, settings.ignore)
    for source in settings.duplicates.keys() - records.sources:
        raise PipelineError(
            f"pipeline.yaml, matching.duplicates: there is no source {source!r}. "
            f"The sources are: {', '.join(records.sources)}."
        )
    declared = {name: _declared_group(name, field, columns) for name, field in settings.fields.items()}
    _refuse_columns_used_twice(declared)
    counterparts = _counterparts(columns, declared, settings)
    groups = _named(_field_groups(list(counterparts.values()), declared, settings), declared)
    fields = [_field(name, group, settings.fields.get(name, FieldSettings())) for name, group in groups.items()]
    return Schema(
        fields=with_defaults(fields, records),
        counterparts={name: {column.source: column.name for column in group} for name, group in counterparts.items()},
    )
