"""One transaction on a user's database, whose failures are told without passwords or record values."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from em_pipeline.core.errors import PipelineError

CONNECT_SECONDS = 10
# The classes of SQLSTATE whose messages speak only of connections, names, rights and resources. Others quote data.
PLAIN_STATES = ("08", "0A", "25", "28", "2B", "3D", "3F", "40", "42", "53", "54", "55", "57")
# The same for messages that come without a state: SQLite's, MySQL's, and those of a lost connection.
PLAIN = re.compile(
    r"no such |near .*: syntax error|ambiguous column|incomplete input|error in view|too many |database |disk I/O"
    r"|attempt to write|unable to open|server closed|SSL |.{1,8}Unknown column"
)
SQLITE_NOT_UTF8 = re.compile(r"Could not decode to UTF-8 column '(.*?)' with text")


@contextmanager
def transaction(url: str, doing: str, writes: bool) -> Iterator[sa.Connection]:
    """`doing` completes "Cannot ...", as in "read the table people". Without `writes`, nothing is committed."""
    address = _parsed(url, doing)
    place = sa.URL.create(address.get_backend_name(), None, None, address.host, address.port, address.database)
    failure = f"Cannot {doing} at {place}"
    backend = address.get_backend_name()
    if backend == "sqlite" and not writes and not Path(address.database or "").is_file():
        raise PipelineError(f"{failure}: there is no such file.")
    try:
        engine = sa.create_engine(address, poolclass=sa.NullPool, hide_parameters=True)
    except (ImportError, sa.exc.ArgumentError):
        raise PipelineError(f"{failure}: no driver for {address.drivername} is installed.") from None
    is_connected = False
    try:
        with engine.connect() as connection:
            is_connected = True
            if backend == "postgresql":
                connection.execution_options(postgresql_readonly=not writes)
            elif backend == "sqlite" and writes:  # its driver would begin only at the first change to rows
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            if writes:
                connection.commit()
    except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        raise PipelineError(f"{failure}: {_cause(error, address, is_connected)}.") from None


def _parsed(url: str, doing: str) -> sa.URL:
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        address = None
    # After a bare @, the rest of a password would be taken for the host, and shown as such.
    if address is None or (address.password and "@" in url.split(":", 2)[2].partition("@")[2]):
        raise PipelineError(
            f"Cannot {doing}: the URL must look like postgresql://user:password@host:5432/database, "
            "with any @ in the password written as %40."
        )
    if address.drivername in ("postgresql", "postgres"):
        address = address.set(drivername="postgresql+psycopg2")
    if address.get_backend_name() == "postgresql" and "connect_timeout" not in address.query:
        address = address.update_query_dict({"connect_timeout": str(CONNECT_SECONDS)})
    return address


def _cause(error: Exception, address: sa.URL, is_connected: bool) -> str:
    original = getattr(error, "orig", None) or error
    cause = str(original).strip().partition("\n")[0].rstrip(".")
    if undecodable := SQLITE_NOT_UTF8.match(cause):
        return f"the column {undecodable[1]!r} holds text that is not UTF-8"
    if state := getattr(original, "pgcode", None):
        is_plain = state.startswith(PLAIN_STATES)
    else:
        is_plain = type(original).__name__ == "OperationalError" and (not is_connected or bool(PLAIN.match(cause)))
    if not is_plain:
        return f"the database reported {type(original).__name__}, in words that may quote a record"
    for secret in filter(None, [address.password, *address.normalized_query.get("password", ())]):
        cause = cause.replace(secret, "***")
    return cause
