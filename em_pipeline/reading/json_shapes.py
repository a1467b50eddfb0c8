"""Where the records are in a JSON document: in an array, in an API's envelope, or in one of pandas' layouts."""

from collections.abc import Collection, Iterator
from typing import Any

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.columns import name_words
from em_pipeline.reading.text import not_a_table

USUAL_KEYS = ("data", "records", "results", "rows", "items", "value")  # of the array in an envelope
SPLIT_KEYS = {"columns", "index", "data"}  # pandas' orient="split"


def flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def records_in(document: Any, where: str) -> list[Any]:
    """An object that holds no table is one record."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise not_a_table(where, "a single JSON value")
    values = list(document.values())
    if _are_all(dict, values) and (labelled := _labelled_rows(document, where)):
        return _with_labels(labelled)
    if document.keys() <= SPLIT_KEYS and _are_all(list, values) and _are_all(list, document.get("data", [])):
        return _split_rows(document, where)
    if (enveloped := _enveloped(document, where)) is not None:
        return enveloped
    if len(values) > 1 and _are_all(list, values) and len(set(map(len, values))) == 1:  # an array for each column
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _are_all(kind: type, values: Collection[Any]) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _enveloped(document: dict[str, Any], where: str) -> list[Any] | None:
    if any(name_words(key) == ["id"] for key in document):  # a record, whose arrays are its own
        return None
    arrays = {key: value for key, value in flattened(document) if isinstance(value, list)}
    of_records = [key for key, array in arrays.items() if _are_all(dict, array)]
    usual = [key for key in arrays if key.lower() in USUAL_KEYS and (key in of_records or not arrays[key])]
    keys = usual or of_records
    if len(keys) > 1:
        raise not_a_table(where, f"JSON with {len(keys):,} arrays of records")
    return arrays[keys[0]] if keys else None


def _split_rows(document: dict[str, list[Any]], where: str) -> list[Any]:
    names, rows = list(map(str, document.get("columns", []))), document["data"]
    labels = list(map(str, document.get("index", range(len(rows)))))
    if {len(names), len(set(names))} | set(map(len, rows)) != {len(names)} or len(set(labels)) != len(rows):
        raise not_a_table(where, "JSON whose `data` does not fit distinct `columns` and `index`")
    return _with_labels({label: dict(zip(names, row, strict=True)) for label, row in zip(labels, rows, strict=True)})


def _labelled_rows(document: dict[str, dict[str, Any]], where: str) -> dict[str, dict[str, Any]] | None:
    """{label: {column: value}} as it is, and {column: {label: value}} turned around. Labels are told by digits."""
    inner_keys = dict.fromkeys(key for inner in document.values() for key in inner)
    outer, inner = _likeness_to_labels(document), _likeness_to_labels(inner_keys)
    if outer > inner:
        return document
    is_a_grid = all(values.keys() == inner_keys.keys() for values in document.values())
    if not is_a_grid or (outer == inner and len(document) == 1):
        return None
    if outer == inner:
        raise PipelineError(
            f"{where} is a JSON object of objects, and nothing says whether those are its rows or its columns. Save "
            'it as an array of records, as pandas does with orient="records".'
        )
    return {label: {column: values[label] for column, values in document.items()} for label in inner_keys}


def _likeness_to_labels(keys: Collection[str]) -> tuple[bool, bool]:
    return all(map(str.isdigit, keys)), all(any(map(str.isdigit, key)) for key in keys)


def _with_labels(rows: dict[str, dict[str, Any]]) -> list[Any]:
    """Row numbers are dropped. Other labels are the ids, unless the rows have their own."""
    are_row_numbers = rows.keys() == set(map(str, range(len(rows))))
    has_ids = any("id" in name_words(column) for column in next(iter(rows.values())))
    if are_row_numbers or (has_ids and all(map(str.isdigit, rows))):
        return list(rows.values())
    return [{"" if has_ids else "id": label, **row} for label, row in rows.items()]
