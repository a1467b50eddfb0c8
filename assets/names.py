"""What things are called in Dagster. A prefix lets two projects share a code location."""

from collections.abc import Sequence

import dagster as dg

from em_pipeline.config.model import identifier
from em_pipeline.engine.stage import Stage

RAW_INCREMENT = "raw_increment"
APPLIED_INCREMENT = "applied_increment"
PARTITION_RECORDS = "partition_records"
INCREMENTS = "increments"  # the partitions' definition, their group and their step
NIGHTLY_JOB = "match_records"
RUN_RESOURCE = "em_project"
TABLES_RESOURCE = "em_tables"


def asset_key(stage: Stage, prefix: Sequence[str]) -> dg.AssetKey:
    return dg.AssetKey([*prefix, *map(identifier, stage.name.split("/"))])


def prefixed(name: str, prefix: Sequence[str]) -> str:
    """For groups, jobs and resources."""
    return identifier("_".join([*prefix, name]))
