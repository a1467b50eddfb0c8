"""Records in the form that is compared: one canonical value a field, and one string a record for the encoder."""

from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray
from pydantic import BaseModel

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.sharding import on_cores
from em_pipeline.records.schema import Column, Field, Schema
from em_pipeline.records.table import Earlier, Positions, Records
from em_pipeline.records.terms import Terms
from em_pipeline.records.text import arrow_strings, spaced
from em_pipeline.records.values import canonical

SEPARATOR = " <SEP> "


class Layout(BaseModel):
    fields: Schema
    sources: list[str]
    deduplicate: bool


@dataclass(frozen=True)
class Outsider:
    """A record that is in no source, serialized. The lists have an entry a field."""

    values: list[str]
    quantities: list[float]
    text: str
    content: int


@dataclass
class Serialized:
    """`frame` has a row a record: `source` (a number), `text`, `content` (equal for exact copies, 0 for a record
    that says nothing), and `value<n>` and `quantity<n>` for the schema's nth field."""

    frame: pd.DataFrame
    layout: Layout
    whole: "Serialized | None" = None  # what an excerpt was taken from

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def schema(self) -> Schema:
        return self.layout.fields

    @property
    def texts(self) -> pd.Series:
        return self.frame["text"]

    @cached_property
    def source_numbers(self) -> Positions:
        return self.frame["source"].to_numpy(np.int64)

    @cached_property
    def compared(self) -> NDArray[np.bool_]:
        """Whether records of two sources, by number, are compared."""
        return ~np.eye(len(self.layout.sources), dtype=bool) | self.layout.deduplicate

    @cached_property
    def compared_fields(self) -> list[int]:
        """By number. Between sources, a field that only one of them has cannot be."""
        fields = enumerate(self.schema.fields)
        return [number for number, field in fields if len(field.columns) > 1 or self.layout.deduplicate]

    @cached_property
    def originals(self) -> Positions:
        """For each record, the first exact copy of it in its source. Only that one is searched for and scored."""
        content = self.frame["content"].to_numpy()
        groups = pd.factorize(content + self.source_numbers.astype(np.uint64))[0]
        return np.where(content == 0, np.arange(len(self)), np.unique(groups, return_index=True)[1][groups])

    @cached_property
    def terms(self) -> Terms:
        values = pa.concat_arrays([self.values(number) for number in range(len(self.schema.fields))])
        if self.whole:
            return Terms.of(values, np.arange(len(self)) == len(self) - 1, self.whole.terms)
        return Terms.of(values, self.originals == np.arange(len(self)))

    def excerpt(self, records: Positions, outsider: "Outsider", sources: Positions) -> "Serialized":
        """Some of the records, followed by the outsider once for each of the sources."""
        added = {"text": outsider.text, "content": np.uint64(outsider.content), "source": sources}
        for number, (value, quantity) in enumerate(zip(outsider.values, outsider.quantities, strict=True)):
            added |= {f"value{number}": value, f"quantity{number}": quantity}
        columns = {
            name: np.append(column[records], np.broadcast_to(np.array(added[name], column.dtype), len(sources)))
            for name, column in self._arrays.items()
        }
        return Serialized(pd.DataFrame(columns), self.layout, whole=self)

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: column.to_numpy() for name, column in self.frame.items()}

    def values(self, field: int) -> pa.Array:
        return arrow_strings(self.frame[f"value{field}"])

    def quantities(self, field: int) -> NDArray[np.float64]:
        return self.frame[f"quantity{field}"].to_numpy()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.frame.to_parquet(folder / "records.parquet", index=False)
        (folder / "layout.json").write_text(self.layout.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Serialized":
        layout = Layout.model_validate_json((folder / "layout.json").read_bytes())
        return cls(pd.read_parquet(folder / "records.parquet"), layout)


def _joined(columns: list[pa.Array], separator: str) -> pa.Array:
    return pc.binary_join_element_wise(*columns, pa.scalar(separator, pa.large_string()), null_handling="skip")


def _exact_hashes(given: pd.Index, canonical_text: pd.Series) -> NDArray[np.uint64]:
    """Copies are judged on the values as given: "C++" and "C#" have the same canonical form."""
    exact = pc.utf8_lower(pc.utf8_trim_whitespace(arrow_strings(given)))
    exact = pc.if_else(pc.equal(arrow_strings(canonical_text), ""), "", exact)
    return pd.util.hash_array(exact.to_numpy(zero_copy_only=False), categorize=False)


def _hashed_in(content: np.ndarray, hashes: np.ndarray) -> NDArray[np.uint64]:
    return content * np.uint64(0x9E3779B97F4A7C15) + hashes


def serialize_one(given: dict[int, tuple[str, str]], schema: Schema, settings: MatchingSettings) -> Outsider:
    """`given` has, by field number, a value and the source in whose manner it is read."""
    originals = [given[number][0] if number in given else "" for number in range(len(schema.fields))]
    values, quantities = [""] * len(originals), [np.nan] * len(originals)
    alike: dict[tuple, list[int]] = {}
    for number, (_, source) in given.items():
        reading = schema.fields[number].readings[source]
        alike.setdefault((reading.kind, reading.unit, reading.convention), []).append(number)
    for manner, numbers in alike.items():
        text, quantity = canonical(pd.Series([originals[number] for number in numbers], dtype="str"), *manner)
        for number, value, amount in zip(numbers, text, quantity, strict=True):
            values[number], quantities[number] = value, amount
    hashes = _exact_hashes(pd.Index(originals), pd.Series(values))
    content = reduce(_hashed_in, hashes[:, None], np.zeros(1, np.uint64))
    words = " ".join(values).replace("-", " ").split()
    text = SEPARATOR.join(originals).strip() if settings.method == "em-join" else " ".join(words)
    return Outsider(values, quantities, text, int(content[0]))


def _serialize_table(table: pd.DataFrame, source: str, schema: Schema, settings: MatchingSettings) -> pd.DataFrame:
    def read(field: Field) -> tuple[ExtensionArray, np.ndarray, np.ndarray]:
        given = table.get(field.columns.get(source), pd.Series("", index=table.index, dtype="str"))
        codes, distinct = pd.factorize(given)
        reading = field.readings.get(source, Column(kind="name"))
        text, quantity = canonical(distinct.to_series(), reading.kind, reading.unit, reading.convention)
        return text.array.take(codes), quantity.to_numpy()[codes], _exact_hashes(distinct, text)[codes]

    columns: dict[str, ExtensionArray | np.ndarray] = {}
    content = np.zeros(len(table), np.uint64)
    for number, (texts, quantities, hashes) in enumerate(on_cores(read, schema.fields)):
        columns |= {f"value{number}": texts, f"quantity{number}": quantities}
        content = _hashed_in(content, hashes)
    frame = pd.DataFrame({"content": content, **columns}, copy=False)
    if settings.method == "em-join":
        compared = {field.columns.get(source) for field in schema.fields}
        text = _joined([arrow_strings(table[name]) for name in table.columns if name in compared], SEPARATOR)
    else:
        values = [arrow_strings(frame[f"value{number}"]) for number in range(len(schema.fields))]
        text = spaced(
            pc.binary_join(pc.ascii_split_whitespace(_joined(values, " ")), pa.scalar(" ", pa.large_string()))
        )
    return frame.assign(text=pd.Series(pc.utf8_trim_whitespace(text), dtype="str"))


def _says_something(frame: pd.DataFrame) -> NDArray[np.bool_]:
    """A value that every record has says nothing, unless the records are alike throughout."""
    values = [frame[name] for name in frame.columns if name.startswith("value")]
    varying = [column for column in values if len(column) and (column != column.iloc[0]).any()] or values
    return np.any([(column != "").to_numpy() for column in varying], axis=0)


def serialize(
    records: Records, schema: Schema, settings: MatchingSettings, earlier: Earlier[Serialized] | None = None
) -> Serialized:
    kept = np.zeros(len(records), bool)
    if earlier:  # whether a record says something depends on the others, so one that did not is done again
        kept = np.append(earlier.result.frame["content"].to_numpy() != 0, False)[earlier.positions]
    parts = [
        _serialize_table(table[~kept[start : start + len(table)]], source, schema, settings)
        for start, (source, table) in zip(records.starts, records.tables.items(), strict=False)
    ]
    frame = pd.concat(parts, ignore_index=True)
    if earlier:
        frame = pd.concat([frame, earlier.result.frame[frame.columns].take(earlier.positions[kept])])
        frame = frame.take(np.argsort(np.argsort(kept, kind="stable"))).reset_index(drop=True)
    frame["source"] = records.source_numbers
    frame["content"] = np.where(_says_something(frame), frame["content"], np.uint64(0))
    deduplicate = settings.deduplicate or len(records.sources) == 1
    return Serialized(frame, Layout(fields=schema, sources=records.sources, deduplicate=deduplicate))
