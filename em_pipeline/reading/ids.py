"""Which column names a table's records, and what names them when none does."""

import hashlib
import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.reading.columns import name_words, spelled_like
from em_pipeline.reading.values import TEXT

# Names that say "this row's id" and nothing else.
OWN_ID = re.compile(r"(rec|record|row|unique|entity|object)id|uid|uuid|guid|pk|identifier")
# `customer_id`, `idCustomer`, `customer_no`. Other numbers, such as `phone_number`, are attributes.
ID_OF = re.compile(
    r"(.+) (?:id|uuid|key)|id (.+)|(customer|cust|client|member|account|record|row) (?:no|nr|num|number)"
)
# Issued by someone else, so the same in every table: the best evidence there is.
PUBLIC_ID = re.compile(r"\b(soc|social|ssn|tax|vat|national|passport|licen[cs]e|email|gov|government|state)\b")
MOSTLY_DISTINCT = 0.9
ROWS_THAT_SHOW_A_KEY = 20  # in fewer, a foreign key may not repeat by chance


def find_id_column(table: pd.DataFrame, named: str | None, where: str) -> str | None:
    """A column that is plainly the id is returned even if it has blanks or repeats, for the checks to report."""
    if named is not None:
        if len(alike := spelled_like(named, table.columns)) == 1:
            return alike[0]
        # The columns are not listed: in a file without a header, they are a record's values.
        hint = suggestion(named, table.columns) or " Check its header, and the name."
        raise PipelineError(f"{where} has no id column {named!r}.{hint}")
    names = {column: " ".join(name_words(column)) for column in table.columns}
    if plain := [column for column, name in names.items() if name == "id"]:
        return plain[0]
    candidates = [column for column, name in names.items() if OWN_ID.fullmatch(name.replace(" ", ""))]
    candidates += [column for column, name in names.items() if _is_id_of_rows(table, column, name, where)]
    if not candidates and len(table) >= ROWS_THAT_SHOW_A_KEY:
        keys = [column for column, name in names.items() if _thing_named(name) and not _faults(table[column])]
        return keys[0] if len(keys) == 1 else None
    return min(candidates, key=lambda column: _faults(table[column]) > 0, default=None)


def _thing_named(name: str) -> str | None:
    match = None if PUBLIC_ID.search(name) else ID_OF.fullmatch(name)
    return next(filter(None, match.groups())) if match else None


def _is_id_of_rows(table: pd.DataFrame, column: str, name: str, where: str) -> bool:
    """`customer_id` is the id in customers.csv, or as a first column that hardly repeats."""
    if not (thing := _thing_named(name)):
        return False
    # The table's name ends with what it holds: customer_orders.csv holds orders.
    title = " ".join(name_words(re.split(r"[/\\]", where)[-1].split(".")[0]))
    named_after = re.search(rf"\b{re.escape(thing).removesuffix('y')}(y|ies|e?s)?[ \d]*$", title)
    if named_after:
        return True
    return column == table.columns[0] and _faults(table[column]) <= max(
        (1 - MOSTLY_DISTINCT) * len(table), len(table) > 3
    )


def _faults(ids: pd.Series) -> int:
    return len(ids) - ids[ids.str.strip() != ""].nunique()


def keyed(table: pd.DataFrame, id_column: str | None) -> pd.DataFrame:
    """The table indexed by id, without its id column."""
    if id_column is None:
        return table.set_axis(content_ids(table))
    return table.drop(columns=id_column).set_axis(pd.Index(table[id_column], name="id"))


def content_ids(table: pd.DataFrame) -> pd.Index:
    """Neither the order of rows and columns, nor the headers' case, nor a new empty column changes these ids."""
    nothing = pa.scalar("", TEXT)
    cells = [pa.repeat(nothing, len(table))]
    for column in sorted(table.columns, key=lambda name: (name.casefold(), name)):
        values = pa.array(table[column], TEXT)
        named = pc.binary_join_element_wise(pa.scalar(f"\x1e{column.casefold()}\x1f", TEXT), values, nothing)
        cells.append(pc.if_else(pc.equal(values, nothing), nothing, named))
    rows = pc.binary_join_element_wise(*cells, nothing).cast(pa.large_binary()).to_pylist()
    # The letter keeps a spreadsheet from taking the id for a number.
    ids = pd.Series([f"r{hashlib.blake2b(row, digest_size=8).hexdigest()}" for row in rows], dtype="str")
    copies = ids[ids.duplicated()]
    ids[copies.index] = copies + "-" + (copies.groupby(copies).cumcount() + 2).astype("str")
    return pd.Index(ids, name="id")


def recovered_ids(written: pd.Series, known: pd.Index) -> pd.Series:
    """The one known id that a spreadsheet would have turned into each of these: 007 into 7, 12 into 12.0."""

    def plain(ids: pd.Series) -> pd.Series:
        return ids.str.strip().str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True)

    originals = pd.Series(known, index=plain(known.to_series()))
    return plain(written).map(originals[~originals.index.duplicated(keep=False)]).astype("str")
