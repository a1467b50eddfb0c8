"""The tables to match. These stand in for your own, and are made up."""

import tempfile
from pathlib import Path

import dagster as dg
import pandas as pd

from em_pipeline.demo.data import write_sample


@dg.multi_asset(outs={name: dg.AssetOut(key_prefix="warehouse") for name in ("crm", "orders")})
def warehouse() -> tuple[pd.DataFrame, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as folder:
        crm, orders = write_sample(Path(folder), people=200).sources
        return pd.read_csv(crm, dtype="str"), pd.read_csv(orders, dtype="str")
