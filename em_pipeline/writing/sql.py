"""Publishes a run's tables to a database in one transaction.

The rows are replaced, not the tables. Views, grants and indexes therefore survive, and readers go on seeing the last
run, without waiting, until the commit. TRUNCATE or a rename would show an open snapshot an empty table.

MySQL commits at every change to a table's shape, so those changes come before the first row and after the last.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.database import transaction
from em_pipeline.writing.delimited import csv_lines, text_batches
from em_pipeline.writing.slices import Slices
from em_pipeline.writing.sql_columns import name_key, short_name, storable

REGISTER = "em_pipeline_tables"  # the tables that were made here: no other is ever overwritten
LOCK_SECONDS = 300
TYPES: dict[str, type[sa.types.TypeEngine]] = {"i": sa.BigInteger, "u": sa.BigInteger, "f": sa.Double, "b": sa.Boolean}


def publish_tables(
    url: str, tables: Mapping[str, Slices], schema: str | None = None, emptied: Collection[str] = ()
) -> None:
    """A very wide table is gone through twice. Blank text becomes NULL. `emptied` are tables of earlier runs that are
    no longer published."""
    with transaction(url, "publish the results", writes=True) as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
            # Two publishers at once would each miss the other's rows when deleting.
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(REGISTER))))
            if schema and not sa.inspect(connection).has_schema(schema):
                connection.execute(sa.schema.CreateSchema(schema))
        if connection.dialect.name == "sqlite":  # or a deleted row's bytes would stay in the file
            connection.exec_driver_sql("PRAGMA secure_delete = ON")
        metadata = sa.MetaData(schema=schema)
        _claim(connection, metadata, list(map(short_name, tables)))
        prepared = [_prepare(connection, metadata, short_name(name), slices) for name, slices in tables.items()]
        for table, slices, _ in prepared:
            connection.execute(table.delete())
            for frame in slices:
                _fill(connection, table, frame)
        for name in map(short_name, emptied):
            if _is_ours(connection, metadata, name):
                connection.execute(sa.Table(name, metadata).delete())
        for table, _, obsolete in prepared:
            _drop_columns(connection, table, obsolete)


def row_counts(url: str, names: Collection[str], schema: str | None = None) -> dict[str, int]:
    """Of those of these tables that exist."""
    with transaction(url, "publish the results", writes=False) as connection:
        tables = {name: sa.table(short_name(name), schema=schema) for name in names}
        return {
            name: connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()
            for name, table in tables.items()
            if sa.inspect(connection).has_table(table.name, schema)
        }


def _claim(connection: sa.Connection, metadata: sa.MetaData, names: list[str]) -> None:
    register, key = sa.Table(REGISTER, metadata, sa.Column("name", sa.Text)), name_key(connection.dialect.name)
    register.create(connection, checkfirst=True)
    ours = set(map(key, connection.scalars(register.select())))
    new = [name for name in names if key(name) not in ours]
    for name in new:
        if sa.inspect(connection).has_table(name, metadata.schema):
            raise PipelineError(
                f"Cannot publish the results: the table {name} exists, and em-pipeline did not make it. Publish to "
                "another schema, or rename that table."
            )
    for name in new:
        connection.execute(register.insert().values(name=name))


def _is_ours(connection: sa.Connection, metadata: sa.MetaData, name: str) -> bool:
    register, key = sa.Table(REGISTER, metadata), name_key(connection.dialect.name)
    is_registered = key(name) in map(key, connection.scalars(register.select()))
    return is_registered and sa.inspect(connection).has_table(name, metadata.schema)


def _prepare(
    connection: sa.Connection, metadata: sa.MetaData, name: str, slices: Slices
) -> tuple[sa.Table, Iterator[pd.DataFrame], list[str]]:
    """The table, made ready for the rows; the rows, made fit for the table; and the columns that are to go."""
    inspector, dialect = sa.inspect(connection), connection.dialect
    exists = inspector.has_table(name, metadata.schema)
    found = inspector.get_columns(name, metadata.schema) if exists else []
    have = {column["name"]: column["type"].python_type for column in found}
    frames = storable(slices, dialect.name, have)
    first = next(frames)
    columns = [sa.Column(str(column), TYPES.get(kind.kind, sa.Text)) for column, kind in first.dtypes.items()]
    table = sa.Table(name, metadata, *columns)
    if exists:
        obsolete = _add_columns(connection, table, have, retype=not first.empty)
    else:
        table.create(connection)
        obsolete = []
    if dialect.name == "postgresql" and _lacks_replica_identity(connection, table):
        _alter(connection, table, "REPLICA IDENTITY FULL")
    return table, chain([first], frames), obsolete


def _add_columns(connection: sa.Connection, table: sa.Table, have: dict[str, type], retype: bool) -> list[str]:
    """Returns the columns that are no longer wanted. One that is in the way of a new one goes at once."""
    key = name_key(connection.dialect.name)
    new = [
        column
        for column in table.c
        if column.name not in have or (retype and have[column.name] is not column.type.python_type)
    ]
    new_keys = {key(column.name) for column in new}
    _drop_columns(connection, table, [name for name in have if key(name) in new_keys])
    for column in new:
        _alter(connection, table, f"ADD COLUMN {sa.schema.CreateColumn(column).compile(dialect=connection.dialect)}")
    return [name for name in have if name not in table.c and key(name) not in new_keys]


def _drop_columns(connection: sa.Connection, table: sa.Table, names: list[str]) -> None:
    for name in names:
        _alter(connection, table, f"DROP COLUMN {connection.dialect.identifier_preparer.quote(name)}")


def _alter(connection: sa.Connection, table: sa.Table, change: str) -> None:
    connection.exec_driver_sql(f"ALTER TABLE {connection.dialect.identifier_preparer.format_table(table)} {change}")


def _lacks_replica_identity(connection: sa.Connection, table: sa.Table) -> bool:
    """Without one, PostgreSQL refuses to delete from a table that logical replication publishes."""
    query = sa.text(
        """SELECT relreplident = 'd' AND oid NOT IN (SELECT indrelid FROM pg_index WHERE indisprimary)
        FROM pg_class WHERE oid = to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name)))"""
    )
    return bool(connection.scalar(query, {"schema": table.schema, "name": table.name}))


def _fill(connection: sa.Connection, table: sa.Table, frame: pd.DataFrame) -> None:
    if connection.dialect.driver == "psycopg2":
        _copy(connection, table, frame)
    elif len(frame):
        values = frame.astype(object).where(frame.notna() & (frame != ""), None)
        connection.execute(table.insert(), values.set_axis(table.c.keys(), axis="columns").to_dict("records"))


def _copy(connection: sa.Connection, table: sa.Table, frame: pd.DataFrame) -> None:
    from psycopg2.sql import SQL, Identifier

    statement = SQL("COPY {} ({}) FROM STDIN (FORMAT csv, ENCODING 'UTF8')").format(
        Identifier(*filter(None, [table.schema, table.name])), SQL(", ").join(map(Identifier, table.c.keys()))
    )
    cursor = connection.connection.cursor()
    for columns in text_batches(frame):
        storable = [pc.replace_substring(column, "\0", "\ufffd") for column in columns]  # PostgreSQL's text has no NUL
        cursor.copy_expert(statement, pa.BufferReader(csv_lines(storable)), 1 << 20)
