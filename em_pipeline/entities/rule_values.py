"""The values that rules compare, each as its kind reads it, and kept only as a hash.

A table of them has `record`, `clause` (a number in the rulebook) and `value`. A record has no row for a blank, and
several for its several e-mail addresses. The value of a `same_if` clause stands for all of that rule's fields at once.
"""

from collections.abc import Iterator, Mapping
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from em_pipeline.entities.rule_reading import Parts, read_for_rules
from em_pipeline.entities.rulebook import Rulebook, RuleField, Tables
from em_pipeline.records.text import among, arrow_strings, split

NO_VALUES = pd.DataFrame({"record": np.empty(0, int), "clause": np.empty(0, np.uint16), "value": np.empty(0, "u8")})
_BETWEEN_PARTS = "\x1f"  # clean text never holds it


def rule_values(book: Rulebook, tables: Tables) -> pd.DataFrame:
    """The records are numbered from 0, table after table."""
    return _values(book, {name: _read(rule_field, tables) for name, rule_field in book.fields.items()})


def rule_values_of_one(book: Rulebook, cells: Mapping[str, Mapping[str, str]]) -> pd.DataFrame:
    """For a record that is in no source. `cells` has them under each source that has such a column."""
    read = {}
    for name, rule_field in book.fields.items():
        columns = rule_field.field.columns
        source = max(columns, key=lambda s: (len(cells.get(s, {}).keys() & columns[s]), len(cells.get(s, {}))))
        row = pd.DataFrame([{column: cells.get(source, {}).get(column, "") for column in columns[source]}])
        read[name] = _read(rule_field, {source: row})
    return _values(book, read)


def default_values(book: Rulebook) -> NDArray[np.uint64]:
    """What the defaults would be as values of the `same_if` rules of one field. In longer rules they are blanks."""
    alone = [(clause, book.fields[rule[0]].defaults) for clause, rule in enumerate(book.same_if) if len(rule) == 1]
    values = [_of_clause(clause, _hashed(pa.array(texts, pa.large_string()))) for clause, texts in alone]
    return np.concatenate([NO_VALUES["value"].to_numpy(), *values])


def _read(rule_field: RuleField, tables: Tables) -> Parts:
    field, by_source = rule_field.field, []
    for source, table in tables.items():
        if source in field.columns and len(table):
            cells = {column: arrow_strings(table[column]) for column in field.columns[source]}
            by_source.append(read_for_rules(rule_field, source, cells))
        else:
            by_source.append([pa.repeat(pa.scalar("", pa.large_string()), len(table))] * len(field.parts))
    return [pa.concat_arrays(part) for part in zip(*by_source, strict=True)]


def _values(book: Rulebook, read: Mapping[str, Parts]) -> pd.DataFrame:
    by_clause = enumerate([*(_combined(book, rule, read) for rule in book.same_if), *_agreeing(book, read)])
    tables = [rows.assign(clause=np.uint16(n), value=_of_clause(n, rows["value"].to_numpy())) for n, rows in by_clause]
    return pd.concat([NO_VALUES, *tables], ignore_index=True)


def _agreeing(book: Rulebook, read: Mapping[str, Parts]) -> Iterator[pd.DataFrame]:
    for name in book.must_agree:
        rule_field = book.fields[name]
        for part, texts in zip(rule_field.field.parts.values(), read[name], strict=True):
            yield _items(texts, part.is_set, rule_field.defaults)


def _combined(book: Rulebook, rule: list[str], read: Mapping[str, Parts]) -> pd.DataFrame:
    """A row for each way of taking one value from each of the rule's fields."""

    def items_of(name: str) -> pd.DataFrame:
        rule_field = book.fields[name]
        joined = pc.binary_join_element_wise(*read[name], pa.scalar(_BETWEEN_PARTS, pa.large_string()))
        blanks = rule_field.defaults if len(rule) > 1 else []
        return _items(pc.utf8_rtrim(joined, _BETWEEN_PARTS), rule_field.is_set, blanks)

    def both(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
        rows = one.merge(other, on="record", suffixes=("", "_next"))
        return rows.assign(value=pd.util.hash_array(rows["value"].to_numpy()) + rows.pop("value_next").to_numpy())

    return reduce(both, map(items_of, rule))


def _items(texts: pa.Array, is_set: bool, blanks: list[str]) -> pd.DataFrame:
    records = np.arange(len(texts))
    if is_set:
        lists = split(texts)
        records, texts = np.asarray(pc.list_parent_indices(lists)), lists.flatten()
    filled = ~among(texts, ["", *blanks])
    items = pd.DataFrame({"record": records[filled], "value": _hashed(texts.filter(filled))})
    return items.drop_duplicates() if is_set else items


def _hashed(texts: pa.Array) -> NDArray[np.uint64]:
    encoded = texts.dictionary_encode()
    return pd.util.hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)[encoded.indices]


def _of_clause(clause: int, values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """So that equal texts of two clauses are different values."""
    return pd.util.hash_array(values + np.uint64(clause))
