"""An asset of your own, built on the matched customers."""

import dagster as dg
import pandas as pd


@dg.asset(
    ins={name: dg.AssetIn(key_prefix="customers") for name in ("golden_records", "entities")},
    automation_condition=dg.AutomationCondition.eager(),
)
def prospects(golden_records: pd.DataFrame, entities: pd.DataFrame) -> pd.DataFrame:
    """One row a person who is in the CRM and has never ordered."""
    buyers = entities.loc[entities["source"] == "orders", "entity_id"]
    return golden_records[~golden_records["entity_id"].isin(buyers)]
