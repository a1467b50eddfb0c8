"""Guards compare a run with the last published one, so that a bad night does not replace good results."""

from collections.abc import Mapping, Sequence

import pandas as pd

from em_pipeline.config.model import Guards
from em_pipeline.core.rules import Check, Rule, listed
from em_pipeline.reading.ids import recovered_ids
from em_pipeline.store.log import Snapshot

ACCEPT_TAG = "em-pipeline/accept"
HOW_TO_ACCEPT = (
    "The last results stay published. If the change is real, accept it with `em-pipeline run --accept`, or launch a "
    f"run in Dagster with the tag {ACCEPT_TAG}=true."
)
HOW_TO_ACCEPT_A_PARTITION = (
    f"--accept on `em-pipeline apply` or `em-pipeline backfill`, or in Dagster a backfill tagged {ACCEPT_TAG}=true"
)
# In a small table, a few records are a large share.
TOO_FEW_TO_JUDGE = 5
SMALL_ENTITY = 20

NOT_TRUNCATED = Rule(name="not_truncated", description="The table has about as many rows as when last published.")
COLUMNS_KEPT = Rule(name="columns_kept", description="The table has every column that it had when last published.")
IDS_KEPT = Rule(name="ids_kept", description="The table's rows have the ids that they had when last published.")
SOURCES_KEPT = Rule(name="sources_kept", description="Every source that was last published is still there.")
MATCH_RATE_HELD = Rule(name="match_rate_held", description="The share of records with a match has not collapsed.")
NO_GIANT = Rule(name="no_giant_entity", description="The largest entity has not exploded.")

SOURCE_GUARDS = [NOT_TRUNCATED, COLUMNS_KEPT, IDS_KEPT]
RESULT_GUARDS = [MATCH_RATE_HELD, NO_GIANT]


def guard_source(
    source: str, rows: int, columns: Sequence[str], before: Snapshot | None, limits: Guards
) -> list[Check]:
    truncated = narrowed = None
    if before and before.rows - rows > max(limits.max_rows_lost * before.rows, TOO_FEW_TO_JUDGE):
        truncated = f"The source {source} looks truncated: it has {rows:,} rows, and had {before.rows:,}."
    if before and (lost := [repr(column) for column in before.columns if column not in columns]):
        narrowed = f"The source {source} has lost the column{'s' * (len(lost) > 1)} {listed(lost)}."
    return [_outcome(NOT_TRUNCATED, truncated), _outcome(COLUMNS_KEPT, narrowed)]


def id_turnover(now: pd.Index, before: pd.Index) -> dict[str, int]:
    """How many ids gave way to others, and how many of those only to another spelling, as 007 does to 7."""
    gone, new = before[now.get_indexer(before) < 0], now[before.get_indexer(now) < 0]
    respelled = int(recovered_ids(new.to_series(), gone).notna().sum())
    return {"ids replaced": min(len(gone), len(new)), "ids respelled": respelled}


def guard_ids(source: str, turnover: Mapping[str, int], before: Snapshot | None, limits: Guards) -> Check:
    replaced, respelled = turnover.get("ids replaced", 0), turnover.get("ids respelled", 0)
    problem = None
    if respelled:
        problem = (
            f"The source {source} has {respelled:,} of its ids in another spelling, as when a spreadsheet turns 007 "
            "into 7. Export it again with the ids as text, or these records lose their entity ids and their labels."
        )
    elif before and replaced > max(limits.max_ids_replaced * before.rows, TOO_FEW_TO_JUDGE):
        cause = "Check its id column" if before.id_column else "Without an id column, an edited row is a new record"
        problem = (
            f"The source {source} has new ids in place of {replaced:,} of its {before.rows:,}, whose records would "
            f"lose their entity ids and their labels. {cause}."
        )
    return _outcome(IDS_KEPT, problem)


def guard_sources(now: Sequence[str], before: Sequence[str]) -> Check:
    lost = listed([source for source in before if source not in now])
    problem = (
        f"pipeline.yaml no longer has the source {lost}, under whose name its entity ids, partitions and answers are "
        "kept. If you renamed it, use `em-pipeline rename-source OLD NEW`."
    )
    return _outcome(SOURCES_KEPT, problem if lost else None)


def guard_result(now: Mapping[str, float], before: Mapping[str, float] | None, limits: Guards) -> list[Check]:
    """Both have the figures `rows`, `match_rate` and `largest_entity`."""
    collapsed = exploded = None
    if before:
        fall = before["match_rate"] - now["match_rate"]
        if fall > limits.max_match_rate_lost * before["match_rate"] and fall * now["rows"] > TOO_FEW_TO_JUDGE:
            collapsed = (
                f"The match rate has collapsed: {now['match_rate']:.1%} of the records have a match, against "
                f"{before['match_rate']:.1%} before."
            )
        if now["largest_entity"] > max(limits.max_entity_growth * before["largest_entity"], SMALL_ENTITY):
            exploded = (
                f"The largest entity has exploded: it has {now['largest_entity']:,} records, against "
                f"{before['largest_entity']:,} before."
            )
    return [_outcome(MATCH_RATE_HELD, collapsed), _outcome(NO_GIANT, exploded)]


def _outcome(rule: Rule, problem: str | None) -> Check:
    return rule.outcome(problem and f"{problem} {HOW_TO_ACCEPT}")
