"""Records in the form that is compared: one canonical value a part, and one string a record for the encoder."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import each, slices
from em_pipeline.core.threads import on_cores
from em_pipeline.core.workplace import workplace
from em_pipeline.records.frequencies import RECORDS, SEARCHABLE, Frequencies, Tally
from em_pipeline.records.kinds.kind import Values
from em_pipeline.records.part_counts import PartCounts
from em_pipeline.records.reading import ReadField, blank_field, read_field
from em_pipeline.records.schema import Field, Schema
from em_pipeline.records.search_keys import of_part
from em_pipeline.records.segments import Segments
from em_pipeline.records.splitting import Split, Whole
from em_pipeline.records.table import Records
from em_pipeline.records.terms import ANSWER_MARK, TRIGRAMS, WORDS, Cells, Terms
from em_pipeline.records.text import arrow_strings, joined, spaced
from em_pipeline.store.keyed_table import Rows, drained, sliced, taken

SEPARATOR = " <SEP> "
_KEY_WEIGHT = 0.6  # of a search key, beside a word
_TERMS = ("terms", "part_counts", "_segment_size", "_split")  # what is costly to work out
_BYTES_OF_A_CELL = 8  # beside its text
_SHORT_ANSWER = r"^(\w\w?)$"

LooseRecord = dict[str, dict[str, str]]  # its cells, under the source whose columns they are


class Layout(BaseModel):
    fields: Schema
    columns: dict[str, list[str]]  # of each source, in name order
    deduplicate: bool
    as_given: bool  # whether the encoder reads the cells themselves
    varying_parts: list[int] = []  # a value that every record has says nothing

    @property
    def sources(self) -> list[str]:
        return list(self.columns)


@dataclass
class Serialized:
    """`columns` have a row a record: `source` (a number), `text`, `content` (equal for exact copies, 0 for a record
    that says nothing), `keys` for search, `value<n>` for the schema's nth part, and `quantity<n>` if it has one.
    Text is in Arrow arrays, and the rest in numpy's."""

    columns: Mapping[str, Any]
    layout: Layout
    among: Frequencies | None = None  # of the whole project, if these records are only some of it
    firsts: NDArray[np.bool_] | None = None  # for a segment, which records have no exact copy before them anywhere

    def __len__(self) -> int:
        return len(self.source_numbers)

    @property
    def schema(self) -> Schema:
        return self.layout.fields

    @property
    def contents(self) -> NDArray[np.uint64]:
        return self.columns["content"]

    @property
    def texts(self) -> pd.Series:
        return pd.Series(self.columns["text"], dtype="str")

    @property
    def source_numbers(self) -> Positions:
        return self.columns["source"]

    @cached_property
    def compared(self) -> NDArray[np.bool_]:
        """Whether records of two sources, by number, are compared."""
        return ~np.eye(len(self.layout.sources), dtype=bool) | self.layout.deduplicate

    @cached_property
    def compared_parts(self) -> list[int]:
        """By number. Between sources, a field that only one of them has cannot be."""
        parts = enumerate(self.schema.parts)
        return [number for number, (field, _) in parts if len(field.readings) > 1 or self.layout.deduplicate]

    @cached_property
    def originals(self) -> Positions:
        """For each record, the first exact copy of it in its source. Only that one is searched for and scored."""
        content = self.contents
        groups = pd.factorize(content + self.source_numbers.astype(np.uint64))[0]
        return np.where(content == 0, np.arange(len(self)), np.unique(groups, return_index=True)[1][groups])

    @cached_property
    def is_original(self) -> NDArray[np.bool_]:
        return self.originals == np.arange(len(self)) if self.firsts is None else self.firsts

    @cached_property
    def is_anonymous(self) -> NDArray[np.bool_]:
        return _are_anonymous(self.columns, self.schema)

    @cached_property
    def is_searchable(self) -> NDArray[np.bool_]:
        return self.is_original & (self.contents != 0)

    @cached_property
    def terms(self) -> Terms:
        return Terms(term_cells(self.columns, self.schema), self.is_original, self.among)

    @cached_property
    def part_counts(self) -> dict[int, PartCounts]:
        """For each compared part."""
        are_sets = [field.parts[name].is_set for field, name in self.schema.parts]
        return {
            number: PartCounts.of(self.values(number), number, are_sets[number], self.is_original, self.among)
            for number in self.compared_parts
        }

    @cached_property
    def record_count(self) -> int:
        """Of the whole project, in which exact copies count once."""
        return self.among.record_count if self.among else int(self.is_original.sum())

    def tallies(self) -> Iterator[Tally]:
        """All that a comparison looks up about the other records. These must be counted by themselves."""
        sources = np.arange(len(self.compared))
        for kind, counted in ((RECORDS, self.is_original), (SEARCHABLE, self.is_searchable)):
            yield Tally.of(kind, sources, np.bincount(self.source_numbers[counted], minlength=len(sources)))
        for kind, bag in ((WORDS, self.terms.words), (TRIGRAMS, self.terms.trigrams)):
            yield Tally(kind, bag.hashes, bag.frequency)
        for part in self.part_counts.values():
            yield from part.tallies

    @property
    def is_whole(self) -> bool:
        """Whether the records are one segment. Otherwise leave `terms` and `part_counts` alone: they are of all."""
        return self._segment_size >= len(self)

    @property
    def segments(self) -> Segments:
        return Whole(self) if self.is_whole else self._split

    def segment(self, rows: slice) -> "Serialized":
        return Serialized(sliced(self.columns, rows), self.layout, firsts=self.is_original[rows])

    def hand_terms_to(self, same: "Serialized") -> None:
        vars(same).update({name: vars(self)[name] for name in _TERMS if name in vars(self)})

    def forget_terms(self) -> None:
        for name in _TERMS:
            vars(self).pop(name, None)

    @cached_property
    def _segment_size(self) -> int:
        if self.among:
            return len(self)
        text_bytes = self.columns["text"].nbytes + _BYTES_OF_A_CELL * len(self) * len(self.schema.parts)
        return workplace().segment_size(len(self), text_bytes)

    @cached_property
    def _split(self) -> Split:
        return Split(self, self._segment_size)

    def values(self, part: int) -> pa.Array:
        return self.columns[f"value{part}"]

    def has_value(self, part: int) -> NDArray[np.bool_]:
        return _filled(self.columns, [part])

    def quantities(self, part: int) -> NDArray[np.float64] | None:
        return self.columns.get(f"quantity{part}")

    def take(self, records: Positions) -> "Serialized":
        """These records, as a project of their own."""
        return Serialized(taken(self.columns, records), self.layout)


def term_cells(columns: Mapping[str, Any], schema: Schema) -> list[Cells]:
    """Each part's values, and last the search keys."""
    cells = []
    for number, (field, name) in enumerate(schema.parts):
        values = columns[f"value{number}"]
        if field.kind == "category":  # a 1 for the sex is not a 1 for the region
            values = pc.replace_substring_regex(values, _SHORT_ANSWER, rf"{number}{ANSWER_MARK}\1")
        cells.append(Cells(values, field.parts[name].weight))
    return [*cells, Cells(columns["keys"], _KEY_WEIGHT)]


def _hashed_in(content: np.ndarray, hashes: np.ndarray) -> NDArray[np.uint64]:
    return content * np.uint64(0x9E3779B97F4A7C15) + hashes


def _encoder_text(parts: list[Values]) -> pa.Array:
    return spaced(joined([part.text for part in parts]))


def _rows(fields: list[ReadField], as_given: list[pa.Array] | None) -> Rows:
    """`as_given` are the cells, for the method that encodes those."""
    parts = [part for field in fields for part in field.parts]
    count = len(parts[0].text)
    columns: Rows = {"content": reduce(_hashed_in, (field.exact for field in fields), np.zeros(count, np.uint64))}
    for number, part in enumerate(parts):
        columns[f"value{number}"] = arrow_strings(part.text)
        if part.quantity is not None:
            columns[f"quantity{number}"] = part.quantity
    keys = [of_part(part.search_keys, n) for n, part in enumerate(parts) if part.search_keys is not None]
    columns["keys"] = arrow_strings(joined(keys) if keys else pa.repeat("", count))
    if as_given:
        text = pc.binary_join_element_wise(*as_given, pa.scalar(SEPARATOR, pa.large_string()))
    else:
        text = _encoder_text(parts)
    return columns | {"text": arrow_strings(pc.utf8_trim_whitespace(text))}


def serialize_loose(records: list[LooseRecord], layout: Layout) -> Rows:
    """A row for each of these records, which are in no source. Those with the same columns are read together."""
    shapes: dict[tuple, list[int]] = {}
    for place, record in enumerate(records):
        shapes.setdefault(tuple((source, *cells) for source, cells in record.items()), []).append(place)
    parts = [_serialize_alike([records[place] for place in places], layout) for places in shapes.values()]
    if len(parts) == 1:
        return parts[0]
    return taken(_together(parts), np.argsort(np.concatenate(list(shapes.values()))))


def _serialize_alike(records: list[LooseRecord], layout: Layout) -> Rows:
    fields, as_given, first = [], list[pa.Array](), records[0]
    for field in layout.fields.fields:
        # The source that knows most of the field's cells, and then most of the record's, says how to read them.
        known = {s: (len(first.get(s, {}).keys() & names), len(first.get(s, {}))) for s, names in field.columns.items()}
        source = max(known, key=known.__getitem__)
        values = [record.get(source, {}) for record in records]
        cells = {name: arrow_strings([own.get(name, "") for own in values]) for name in field.columns[source]}
        fields.append(read_field(field, source, cells) if known[source][0] else blank_field(field, len(records)))
        as_given += cells.values()
    rows = _rows(fields, as_given if layout.as_given else None)
    return rows | {"content": _content(rows, lambda: pd.DataFrame({"id": [""] * len(records)}), layout)}


def _together(parts: list[Rows]) -> Rows:
    names = dict.fromkeys(name for part in parts for name in part)
    for part in parts:
        part |= with_quantities(part, names)
    return drained(parts)


def _serialize_cells(source: str, layout: Layout, cells: Rows, count: int) -> Rows:
    def read(field: Field) -> ReadField:
        return read_field(field, source, cells) if source in field.readings else blank_field(field, count)

    return _rows(list(on_cores(read, layout.fields.fields)), list(cells.values()) if layout.as_given else None)


def _serialize_table(table: pd.DataFrame, source: str, layout: Layout) -> list[Rows]:
    """A segment at a time."""
    compared = layout.fields.columns_of(source)
    table = table[[name for name in table.columns if name in compared]]
    segments = slices(len(table), workplace().segment_size(len(table), table.memory_usage(index=False).sum()))
    work = partial(_serialize_cells, source, layout)

    def cells(rows: slice) -> Rows:
        return {name: arrow_strings(column.iloc[rows]) for name, column in table.items()}

    if len(segments) == 1:
        return [work(cells(segments[0]), len(table))]
    # `sliced` copies them, or each would bring its whole column along to a worker.
    shards = ([sliced(cells(rows), slice(None)), rows.stop - rows.start] for rows in segments)
    return list(each(work, shards, len(segments), "Reading values"))


def with_quantities(rows: Rows, names: Iterable[str]) -> Rows:
    """Records that all lack a field have no column for its quantities."""
    return dict.fromkeys(names, np.full(len(rows["content"]), np.nan)) | rows


def _filled(columns: Mapping[str, Any], parts: list[int]) -> NDArray[np.bool_]:
    lengths = (pc.binary_length(columns[f"value{number}"]).to_numpy() for number in parts)
    return reduce(np.logical_or, lengths, np.zeros(len(columns["content"]), bool))


def _varying_parts(rows: Rows, schema: Schema) -> list[int]:
    """All of them, if the records are alike throughout."""
    parts = {number: rows[f"value{number}"] for number in range(len(schema.parts))}
    return [n for n, values in parts.items() if len(values) and pc.not_equal(values, values[0]).true_count] or list(
        parts
    )


def _are_anonymous(columns: Mapping[str, Any], schema: Schema) -> NDArray[np.bool_]:
    """Records of nothing but categories. Strangers give the same answers by chance, so these are never copies."""
    return ~_filled(columns, [number for number, (field, _) in enumerate(schema.parts) if field.kind != "category"])


def _content(rows: Rows, keys: Callable[[], pd.DataFrame], layout: Layout) -> NDArray[np.uint64]:
    content = rows["content"].copy()
    if (anonymous := _are_anonymous(rows, layout.fields)).any():
        content[anonymous] = pd.util.hash_pandas_object(keys()[anonymous], index=False)
    return np.where(_filled(rows, layout.varying_parts), content, np.uint64(0))


def serialize(records: Records, schema: Schema, settings: MatchingSettings, as_given: bool = False) -> Serialized:
    columns = {source: list(table.columns) for source, table in records.tables.items()}
    deduplicate = settings.deduplicate or len(records.sources) == 1
    return serialize_in(Layout(fields=schema, columns=columns, deduplicate=deduplicate, as_given=as_given), records)


def serialize_in(layout: Layout, records: Records) -> Serialized:
    """A new layout learns from these records which parts vary."""
    filled = [source for source, table in records.tables.items() if len(table)] or records.sources[:1]
    rows = _together([part for name in filled for part in _serialize_table(records.tables[name], name, layout)])
    if not layout.varying_parts:
        layout = layout.model_copy(update={"varying_parts": _varying_parts(rows, layout.fields)})
    return Serialized(
        rows | {"source": records.source_numbers, "content": _content(rows, lambda: records.keys, layout)}, layout
    )
