"""The columns of the golden records, and which of them must come from one record."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from em_pipeline.config.golden import GoldenSettings, Rule
from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.columns import distinct_names
from em_pipeline.records.kinds.kind import WHOLE, header_words
from em_pipeline.records.schema import Field, Schema

_OTHER_NAMES = r"\b(?:maiden|birth|former|previous|preferred|nick\w*|alias)\b"


@dataclass(frozen=True)
class GoldenColumn:
    name: str
    by_source: dict[str, str]  # the column that each source has for it
    fields: list[Field]  # those that compare it: none if matching ignores it

    @cached_property
    def words(self) -> str:
        return " ".join(map(header_words, dict.fromkeys(self.by_source.values())))

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.words) is not None

    def is_of_kind(self, *kinds: str) -> bool:
        return any(field.kind in kinds for field in self.fields)

    def roles(self, kind: str) -> set[str]:
        """What it holds of a field of this kind, such as the given name."""
        readings = [(source, reading) for f in self.fields if f.kind == kind for source, reading in f.readings.items()]
        return {role for s, reading in readings if (role := reading.roles.get(self.by_source.get(s, "")))}


Columns = dict[str, GoldenColumn]


def golden_columns(columns_of: Mapping[str, list[str]], schema: Schema) -> Columns:
    """The schema's counterparts. Columns that no field compares are merged with their namesakes in other sources."""
    merged = [(name, dict(by_source)) for name, by_source in schema.counterparts.items()]
    placed = {place for _, by_source in merged for place in by_source.items()}
    for source, columns in columns_of.items():
        for column in columns:
            if (source, column) not in placed:
                homes = [home for name, home in merged if name.casefold() == column.casefold() and source not in home]
                if homes:
                    homes[0][source] = column
                else:
                    merged.append((column, {source: column}))
    names = distinct_names([name for name, _ in merged])
    return {
        name: GoldenColumn(name, by_source, [field for field in schema.fields if _compares(field, by_source)])
        for name, (_, by_source) in zip(names, merged, strict=True)
    }


def _compares(field: Field, by_source: Mapping[str, str]) -> bool:
    return any(column in field.columns.get(source, []) for source, column in by_source.items())


def called(key: str, columns: Columns, setting: str) -> list[str]:
    """The golden columns that a setting means: by their own name, by that in a source, or by their field's."""
    if key in columns:
        return [key]
    wanted = key.casefold()
    names = [name for name, c in columns.items() if wanted in map(str.casefold, [name, *c.by_source.values()])]
    names = names or [name for name, c in columns.items() if any(wanted == field.name.casefold() for field in c.fields)]
    if not names:
        raise PipelineError(f"golden.{setting}: there is no column {key!r}. The columns are: {', '.join(columns)}.")
    return names


def check_golden_names(settings: GoldenSettings, columns: Columns, sources: list[str]) -> None:
    if unknown := [source for source in settings.preferred_sources if source not in sources]:
        raise PipelineError(
            f"golden.preferred_sources: there is no source {unknown[0]!r}. The sources are: {', '.join(sources)}."
        )
    if settings.date_column is not None:
        called(settings.date_column, columns, "date_column")
    _declared_groups(columns, settings, _rules_by_column(columns, settings))


def _rules_by_column(columns: Columns, settings: GoldenSettings) -> dict[str, Rule]:
    return {name: rule for key, rule in settings.rules.items() for name in called(key, columns, "rules")}


def column_groups(
    columns: Columns, addresses: list[list[str]], settings: GoldenSettings
) -> list[tuple[list[str], Rule]]:
    """Every column, in the group with which it is taken from one record, and the rule that chooses that record."""
    rules = _rules_by_column(columns, settings)
    groups = _declared_groups(columns, settings, rules)
    declared = list(groups)
    for found in [*addresses, _name_parts(columns), *_date_parts(columns)]:
        taken = {name for group in groups for name in group}
        free = [name for name in found if name not in taken and rules.get(name, settings.default) != "all"]
        # A declared group takes in the rest of the address or the name that it is part of.
        hosts = [group for group in declared if len(group) > 1 and set(group) & set(found)]
        groups += _joined_by_rule(hosts[0] if hosts else [], free, rules)
    taken = {name for group in groups for name in group}
    groups += [[name] for name in columns if name not in taken]
    return [([name for name in columns if name in group], _rule_of(group, rules, settings)) for group in groups]


def _declared_groups(columns: Columns, settings: GoldenSettings, rules: Mapping[str, Rule]) -> list[list[str]]:
    groups: list[list[str]] = []
    for keys in settings.together:
        group = list(dict.fromkeys(name for key in keys for name in called(key, columns, "together")))
        if twice := [name for name in group if any(name in earlier for earlier in groups)]:
            raise PipelineError(f"golden.together: the column {twice[0]!r} is in two lists. Make them one.")
        own_rules = sorted({rules[name] for name in group if name in rules})
        if len(group) > 1 and (len(own_rules) > 1 or "all" in own_rules):
            raise PipelineError(
                f"golden.together: {', '.join(group)} come from one record, so golden.rules cannot give them "
                f"{' and '.join(own_rules)}. Give them one rule, other than all."
            )
        groups.append(group)
    return groups


def _joined_by_rule(host: list[str], names: list[str], rules: Mapping[str, Rule]) -> list[list[str]]:
    """Adds the columns to `host`, and returns the new groups. A column with a rule unlike the others' stays apart."""
    first_rule = next((rules[name] for name in [*host, *names] if name in rules), None)
    by_rule: dict[Rule | None, list[str]] = {}
    for name in names:
        by_rule.setdefault(rules.get(name, first_rule), []).append(name)
    if host:
        host += by_rule.pop(first_rule, [])
    return list(by_rule.values())


def _rule_of(group: list[str], rules: Mapping[str, Rule], settings: GoldenSettings) -> Rule:
    rule = next((rules[name] for name in group if name in rules), settings.default)
    return "most_common" if rule == "all" and len(group) > 1 else rule


def _date_parts(columns: Columns) -> Iterator[list[str]]:
    for field in {field.name: field for column in columns.values() for field in column.fields}.values():
        if field.kind == "date":  # a year, a month and a day
            yield [
                name for name, column in columns.items() if field in column.fields and column.roles("date") != {WHOLE}
            ]


def _name_parts(columns: Columns) -> list[str]:
    """With the whole name, if a source has that beside its parts. One that has it instead would leave them blank."""
    people = [column for column in columns.values() if column.roles("person") and not column.says(_OTHER_NAMES)]
    sources = {source for column in people if column.roles("person") != {WHOLE} for source in column.by_source}
    return [column.name for column in people if sources & column.by_source.keys()]
