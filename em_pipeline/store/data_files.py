"""store/data/: Parquet files that are named by their content and never change. A manifest says which of them count."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.files import content_digest, draft_in, first_to_merge, flush, keep_only


class Part(BaseModel):
    """One file of a table that grows at its end."""

    file: str
    rows: int


class DataFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._verified: set[str] = set()
        self._columns: dict[tuple[str, str], pa.ChunkedArray] = {}

    def write(self, frame: pd.DataFrame) -> Part:
        with draft_in(self.folder) as draft:
            frame.to_parquet(draft)
            flush(draft)
            file = draft.replace(self.folder / f"{content_digest(draft)}.parquet").name
        flush(self.folder)
        self._verified.add(file)
        return Part(file=file, rows=len(frame))

    def read(self, file: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Each column is read once."""
        with pq.ParquetFile(self.verified(file)) as parquet:
            schema = parquet.schema_arrow
            columns = columns or schema.names
            if unread := [name for name in columns if (file, name) not in self._columns]:
                table = parquet.read(unread)
                self._columns |= {(file, name): table[name] for name in unread}
        return pa.table({name: self._columns[file, name] for name in columns}, metadata=schema.metadata)

    def verified(self, file: str) -> Path:
        path = self.folder / file
        if file not in self._verified and content_digest(path) != path.stem:
            raise PipelineError(f"{path}, part of the store, is missing or damaged. Restore it from a backup.")
        self._verified.add(file)
        return path

    def frame(self, parts: Sequence[Part]) -> pd.DataFrame:
        return pd.concat([pd.read_parquet(self.verified(part.file)) for part in parts], ignore_index=True)

    def appended(
        self, parts: Sequence[Part], rows: pd.DataFrame, tidy: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> list[Part]:
        """The table with these rows at its end. `tidy` drops what a merged file need not keep."""
        if parts and rows.empty:
            return list(parts)
        first = first_to_merge([*(part.rows for part in parts), len(rows)])
        if first < len(parts):
            rows = tidy(pd.concat([self.frame(parts[first:]), rows]))
        return [*parts[:first], self.write(rows.reset_index(drop=True))]

    def forget(self) -> None:
        """Frees the memory of what was read."""
        self._columns.clear()

    def prune(self, keep: Collection[str]) -> None:
        keep_only(self.folder, keep)
        self._verified &= set(keep)
