"""Guards compare a run with the last published one, so that a bad night does not replace good results."""

from collections.abc import Mapping, Sequence

from em_pipeline.config.model import Guards
from em_pipeline.quality.rules import Check, Rule, listed
from em_pipeline.store.log import Snapshot

ACCEPT_TAG = "em-pipeline/accept"
HOW_TO_ACCEPT = (
    "The last results stay published. If the change is real, accept it with `em-pipeline run --accept`, or launch a "
    f"run in Dagster with the tag {ACCEPT_TAG}=true."
)
# In a small table, a few records are a large share.
TOO_FEW_TO_JUDGE = 5
SMALL_ENTITY = 20

NOT_TRUNCATED = Rule(name="not_truncated", description="The table has about as many rows as when last published.")
COLUMNS_KEPT = Rule(name="columns_kept", description="The table has every column that it had when last published.")
MATCH_RATE_HELD = Rule(name="match_rate_held", description="The share of records with a match has not collapsed.")
NO_GIANT = Rule(name="no_giant_entity", description="The largest entity has not exploded.")

SOURCE_GUARDS = [NOT_TRUNCATED, COLUMNS_KEPT]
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
