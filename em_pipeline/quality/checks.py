"""The checks that every project gets on its tables, labels and search. A message gives places, and never values."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.rules import Check, Rule, listed

MIN_FILLED = 0.1
MIN_CANDIDATE_RECALL = 0.9
PAIR = ["left_source", "left_id", "right_source", "right_id"]
ID_SETTING = re.compile(r"as `sources\.(.+?)\.id` in pipeline\.yaml")

HAS_ROWS = Rule(name="has_rows", description="The table is not empty.")
IDS_PRESENT = Rule(name="ids_present", description="Every row has an id.")
IDS_UNIQUE = Rule(name="ids_unique", description="No two rows have the same id.")
COLUMNS_FILLED = Rule(name="columns_filled", description="No column is mostly empty.", blocking=False)
IDS_KNOWN = Rule(name="ids_known", description="Every label names records that exist, or once did.")
CONSISTENT = Rule(name="consistent", description="No pair is labelled both ways.")
FINITE = Rule(name="finite", description="Every number in every embedding is finite.")
RECALL = Rule(name="recall", description="The search finds nearly all of the labelled matches.", blocking=False)
LABELS_OBEYED = Rule(name="labels_obeyed", description='No entity holds a pair labelled "different".', blocking=False)

TABLE_RULES = [HAS_ROWS, IDS_PRESENT, IDS_UNIQUE, COLUMNS_FILLED]


def check_table(table: pd.DataFrame, id_column: str | None, where: str, source: str | None = None) -> list[Check]:
    """`table` is text, indexed by line, or by file and line. `source` is given if it is that source's own table."""
    if not len(table):
        return [HAS_ROWS.outcome(f"{where} has no rows.")]
    blank = repeated = empty = None
    if id_column is not None:
        ids = table[id_column]
        is_blank = ids.str.strip() == ""
        if rows := _rows_where(is_blank):
            blank = f"{where}: the id column {id_column!r} is blank on {lines(table, rows)}. Give every row an id."
        if rows := _rows_where(ids.duplicated(keep=False) & ~is_blank):
            rows.sort(key=ids.factorize()[0].item)
            other_column = f", or name another column as `sources.{source}.id` in pipeline.yaml" if source else ""
            repeated = (
                f"{where}: the id column {id_column!r} has repeated values, on {lines(table, rows)}. Give each row an "
                f"id of its own{other_column}."
            )
    filled = [(table[column] != "").mean() for column in table.columns]
    if places := _rows_where(np.less(filled, MIN_FILLED)):
        empty = f"{where}: over {1 - MIN_FILLED:.0%} of the values are blank in {listed(list(table.columns[places]))}."
    return [HAS_ROWS.outcome(), IDS_PRESENT.outcome(blank), IDS_UNIQUE.outcome(repeated), COLUMNS_FILLED.outcome(empty)]


@contextmanager
def id_advice(how: str) -> Iterator[None]:
    """For a caller that writes pipeline.yaml itself: `how` says how its own user names the id column of `{source}`."""
    try:
        yield
    except PipelineError as error:
        raise PipelineError(ID_SETTING.sub(lambda found: how.format(source=found[1]), str(error))) from None


def check_labels(labels: pd.DataFrame, seen_ids: Mapping[str, pd.Index]) -> list[Check]:
    """`labels` has the columns of PAIR and `same`, and is indexed by file and line."""
    unknown = np.zeros(len(labels), dtype=int)
    for side in ("left", "right"):
        for source, ids in seen_ids.items():
            wanted = (labels[f"{side}_source"] == source).to_numpy()
            unknown[wanted] += ids.get_indexer(pd.Index(labels.loc[wanted, f"{side}_id"])) < 0
    never_seen = both_ways = None
    if rows := _rows_where(unknown > 0):
        never_seen = (
            f"Labels name ids that no source has ever had, on {lines(labels, rows)}. Correct or remove those lines, "
            "and check that the id columns are the right ones (each source's `id` in pipeline.yaml)."
        )
    pairs = labels.groupby(PAIR)
    if rows := _rows_where(pairs["same"].transform("nunique") > 1):
        numbers = pairs.ngroup().to_numpy()
        rows.sort(key=lambda row: numbers[row])
        both_ways = f"A pair is labelled both as a match and as none, on {lines(labels, rows)}. Remove the wrong line."
    return [IDS_KNOWN.outcome(never_seen), CONSISTENT.outcome(both_ways)]


def check_embeddings(embeddings: np.ndarray) -> Check:
    # A row's sum is finite only if all of its numbers are.
    rows = _rows_where(~np.isfinite(embeddings.sum(axis=1)))
    problem = (
        f"The encoder gave numbers that are not finite for {len(rows):,} records. Choose another `matching.encoder` in "
        "pipeline.yaml, or fewer `matching.epochs`."
    )
    return FINITE.outcome(problem if rows else None)


def check_candidate_recall(recall: float | None) -> Check:
    if recall is None or recall >= MIN_CANDIDATE_RECALL:
        return RECALL.outcome()
    return RECALL.outcome(
        f"The search found only {recall:.0%} of the labelled matches, so it will miss others like them. Check "
        "`matching.fields` and `matching.ignore` in pipeline.yaml."
    )


def check_conflicts(count: int) -> Check:
    problem = (
        f'Pairs labelled "different" that chains of "same" labels put in one entity: {count:,}. See conflicts.csv.'
    )
    return LABELS_OBEYED.outcome(problem if count else None)


def _rows_where(is_wrong: np.ndarray | pd.Series) -> list[int]:
    return np.flatnonzero(is_wrong).tolist()


def lines(table: pd.DataFrame, rows: list[int]) -> str:
    """Where the rows at these positions were read, for a message."""
    places = list(table.index[rows])
    if table.index.nlevels == 1:
        return f"{table.index.name}{'s' * (len(places) > 1)} {listed(places)}"
    return listed([f"{file} {table.index.names[1] or 'line'} {line}" for file, line in places])
