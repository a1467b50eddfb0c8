"""Publishes a run's tables to a database in one transaction.

The rows are replaced, not the tables. Views, grants and indexes therefore survive, and readers go on seeing the last
run, without waiting, until the commit. TRUNCATE or a rename would show an open snapshot an empty table.
"""

import hashlib
from collections.abc import Mapping

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from em_pipeline.errors import PipelineError
from em_pipeline.reading.database import transaction
from em_pipeline.writing.delimited import csv_lines, text_batches

REGISTER = "em_pipeline_tables"  # the tables that were made here: no other is ever overwritten
MAX_NAME_BYTES = 63
LOCK_SECONDS = 300
TYPES: dict[str, type[sa.types.TypeEngine]] = {"i": sa.BigInteger, "u": sa.BigInteger, "f": sa.Double, "b": sa.Boolean}


def publish_tables(url: str, tables: Mapping[str, pd.DataFrame], schema: str | None = None) -> None:
    """Blank text becomes NULL."""
    with transaction(url, "publish the results", writes=True) as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
            # Two publishers at once would each miss the other's rows when deleting.
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(REGISTER))))
            if schema and not sa.inspect(connection).has_schema(schema):
                connection.execute(sa.schema.CreateSchema(schema))
        metadata = sa.MetaData(schema=schema)
        register = sa.Table(REGISTER, metadata, sa.Column("name", sa.Text))
        register.create(connection, checkfirst=True)
        ours = set(connection.scalars(register.select()))
        for name, frame in tables.items():
            columns = [
                sa.Column(_short(str(column)), TYPES.get(kind.kind, sa.Text)) for column, kind in frame.dtypes.items()
            ]
            table = sa.Table(_short(name), metadata, *columns)
            if table.name not in ours:
                connection.execute(register.insert().values(name=table.name))
            if not sa.inspect(connection).has_table(table.name, schema):
                table.create(connection)
            elif table.name in ours:
                connection.execute(table.delete())
                _match_columns(connection, table, retype=not frame.empty)
            else:
                raise PipelineError(
                    f"Cannot publish the results: the table {table.fullname} exists, and em-pipeline did not make it. "
                    "Publish to another schema, or rename that table."
                )
            _fill(connection, table, frame)


def _short(name: str) -> str:
    """PostgreSQL would cut a long name short by itself, and could make two names one."""
    encoded = name.encode()
    if len(encoded) <= MAX_NAME_BYTES:
        return name
    return f"{encoded[: MAX_NAME_BYTES - 9].decode(errors='ignore')}_{hashlib.sha256(encoded).hexdigest()[:8]}"


def _match_columns(connection: sa.Connection, table: sa.Table, retype: bool) -> None:
    dialect = connection.dialect
    found = sa.inspect(connection).get_columns(table.name, table.schema)
    have = {column["name"]: column["type"].python_type for column in found}
    kept = {
        column.name
        for column in table.c
        if column.name in have and (not retype or have[column.name] is column.type.python_type)
    }
    changes = [f"DROP COLUMN {dialect.identifier_preparer.quote(name)}" for name in have if name not in kept]
    changes += [
        f"ADD COLUMN {sa.schema.CreateColumn(column).compile(dialect=dialect)}"
        for column in table.c
        if column.name not in kept
    ]
    for change in changes:
        connection.exec_driver_sql(f"ALTER TABLE {dialect.identifier_preparer.format_table(table)} {change}")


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
