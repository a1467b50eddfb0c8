"""The ledger's two files in store/partitions/.

    ledger.json         the recent entries: every partition that is not applied, and the newest of those that are
    earlier.parquet     the others, which are read only when one of them is wanted

An earlier entry is edited by writing it to ledger.json, whose version counts. So every change is one replaced file.
"""

from collections.abc import Collection, Iterable
from datetime import datetime
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, TypeAdapter, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.files import draft_in, flush, replace_file
from em_pipeline.store.journal import BATCH_NAME
from em_pipeline.store.log import Receipt

BATCH_ENDING = ".parquet"


class Partition(BaseModel, frozen=True):
    key: str  # <source>/<file name>, numbered if the name was used before
    source: str
    name: str  # of the file that arrived
    arrived: datetime
    file: str  # its newest version, in the archive
    content: str  # names that version's bytes
    number: int = 0  # its place in the order of arrival, from 1
    is_batch: bool = False  # whether it was cut from the service's journal
    refusal: str | None = None
    offsets: dict[str, int] = {}  # if it was cut from Kafka: where to go on reading, by <topic>/<number>
    marks: dict[str, str] = {}  # name the message before each of those offsets
    receipt: Receipt | None = None  # a copy of the log's, made so that the log can forget it

    @property
    def batch(self) -> str:
        """Its name in the journal, if it was cut from that."""
        return self.name.removesuffix(BATCH_ENDING)


RECENT = TypeAdapter(list[Partition])
SEARCHED = pa.schema({"number": pa.int64(), **dict.fromkeys(["key", "source", "name", "file"], pa.string())})
EARLIER = SEARCHED.append(pa.field("entry", pa.string()))  # the whole of it, as JSON


def is_named_as_a_batch(key: str) -> bool:
    return BATCH_NAME.fullmatch(key.rpartition("/")[2].removesuffix(BATCH_ENDING)) is not None


class LedgerEntries:
    """Every list is in order of arrival. A reader needs no lock, since an entry reaches the earlier ones before it
    leaves the recent ones, and those are read first."""

    def __init__(self, folder: Path) -> None:
        self._recent_file, self._earlier_file = folder / "ledger.json", folder / "earlier.parquet"
        self._parsed: tuple[bytes, list[Partition]] = (b"[]", [])
        self._table: tuple[object, pa.Table] = (None, EARLIER.empty_table())

    def recent(self) -> list[Partition]:
        text = self._recent_file.read_bytes() if self._recent_file.exists() else b"[]"
        if text != self._parsed[0]:
            try:
                self._parsed = text, _numbered(RECENT.validate_json(text))
            except ValidationError:
                raise _damaged(self._recent_file) from None
        return list(self._parsed[1])

    def everything(self) -> list[Partition]:
        recent = self.recent()
        return _in_order([*_parsed(self._earlier(recent)), *recent])

    def having(self, field: str, values: Collection[str]) -> list[Partition]:
        """Those with one of these values, in a field that tells partitions apart: `key` or `file`."""
        recent, wanted = self.recent(), set(values)
        found = [one for one in recent if getattr(one, field) in wanted]
        if lacking := wanted - {getattr(one, field) for one in found}:
            found += _parsed(self._earlier(recent, **{field: lacking}))
        return _in_order(found)

    def last_earlier(self, source: str, name: str) -> Partition | None:
        """Of the earlier entries, the newest whose file arrived under this name."""
        return next(iter(_parsed(self._earlier(self.recent(), name=[name], source=[source])[-1:])), None)

    def column(self, field: str) -> list[str]:
        """One field of every entry."""
        recent = self.recent()
        table = pa.concat_tables([self._earlier(recent).select(SEARCHED.names), _as_table(recent, SEARCHED)])
        return table[field].take(pc.sort_indices(table["number"])).to_pylist()

    def count_earlier(self) -> int:
        return len(self._earlier(self.recent()))

    def replace_recent(self, partitions: Iterable[Partition]) -> None:
        recent = _in_order(partitions)
        text = RECENT.dump_json(recent, indent=1)
        replace_file(self._recent_file, text.decode())
        self._parsed = text, recent

    def add_earlier(self, partitions: list[Partition]) -> None:
        table = pa.concat_tables([self._earlier(partitions), _as_table(partitions, EARLIER)])
        with draft_in(self._earlier_file.parent) as draft:
            pq.write_table(table.sort_by("number"), draft, write_page_checksum=True)
            flush(draft)
            draft.replace(self._earlier_file)
        flush(self._earlier_file.parent)

    def _earlier(self, but: list[Partition], **wanted: Collection[str]) -> pa.Table:
        table = self._read_earlier()
        for field, values in wanted.items():
            table = table.filter(_are_among(table[field], values))
        return table.filter(pc.invert(_are_among(table["key"], [one.key for one in but])))

    def _read_earlier(self) -> pa.Table:
        if not self._earlier_file.exists():
            return EARLIER.empty_table()
        facts = self._earlier_file.stat()
        if (stamp := (facts.st_ino, facts.st_size, facts.st_mtime_ns)) != self._table[0]:
            try:
                with pq.ParquetFile(self._earlier_file, page_checksum_verification=True) as parquet:
                    self._table = stamp, parquet.read()
            except (OSError, pa.ArrowInvalid):
                raise _damaged(self._earlier_file) from None
        return self._table[1]


def _numbered(partitions: list[Partition]) -> list[Partition]:
    """Older versions kept every entry in ledger.json, with neither a number nor a mark for a batch."""
    if all(one.number for one in partitions):
        return partitions
    return [
        one.model_copy(update={"number": number, "is_batch": is_named_as_a_batch(one.key)})
        for number, one in enumerate(partitions, start=1)
    ]


def _in_order(partitions: Iterable[Partition]) -> list[Partition]:
    return sorted(partitions, key=attrgetter("number"))


def _as_table(partitions: list[Partition], schema: pa.Schema) -> pa.Table:
    def cell(partition: Partition, column: str) -> object:
        return partition.model_dump_json() if column == "entry" else getattr(partition, column)

    return pa.table({column: [cell(one, column) for one in partitions] for column in schema.names}, schema)


def _parsed(table: pa.Table) -> list[Partition]:
    return [Partition.model_validate_json(entry) for entry in table["entry"].to_pylist()]


def _are_among(column: pa.ChunkedArray, values: Collection[str]) -> pa.ChunkedArray:
    return pc.is_in(column, pa.array(list(values), pa.string()))


def _damaged(file: Path) -> PipelineError:
    return PipelineError(f"{file} is damaged. Restore {file.parents[1]} from a backup.")
