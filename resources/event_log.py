"""Dagster's SQLite event log, without its cost for each event.

Dagster opens the database anew for every event, and closing it waits for the disk. A run has over a hundred events,
which took longer than matching a small table. This keeps the connection, and leaves the schema and queries to Dagster.

Only this module imports Dagster's private names, which is why pyproject.toml holds Dagster to one minor version.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher

BUSY_SECONDS = 60


def write_ahead(connection: Any, _: object) -> None:
    """In this mode a power cut can lose the last few events, but cannot damage the database."""
    if isinstance(connection, sqlite3.Connection):
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL")


def prune_check_results(storage: Any) -> None:
    """Dagster deletes a run's events, and leaves the results of its checks. This serves PostgreSQL too."""
    with storage.index_connection() as connection:
        connection.exec_driver_sql(
            "DELETE FROM asset_check_executions WHERE NOT EXISTS "
            "(SELECT 1 FROM event_logs WHERE event_logs.run_id = asset_check_executions.run_id)"
        )


class EventLog(ConsolidatedSqliteEventLogStorage):
    @cached_property
    def _engine(self) -> sa.Engine:
        engine = sa.create_engine(self._conn_string, max_overflow=-1, connect_args={"timeout": BUSY_SECONDS})
        sa.event.listen(engine, "connect", write_ahead)
        return engine

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def has_table(self, table_name: str) -> bool:
        return sa.inspect(self._engine).has_table(table_name)

    # The UI follows a run by polling, as it does on PostgreSQL: the file itself changes only at a checkpoint.
    @cached_property
    def _watcher(self) -> SqlPollingEventWatcher:
        return SqlPollingEventWatcher(self)

    def watch(self, run_id: str, cursor: str | None, callback: Any) -> None:
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Any) -> None:
        self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        self._watcher.close()
        self._engine.dispose()
