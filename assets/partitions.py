"""A dynamic partition for each file that arrives."""

from collections.abc import Sequence

import dagster as dg

from em_pipeline.assets.names import INCREMENTS, prefixed
from em_pipeline.engine.project import ProjectFolder


def partitions_definition(prefix: Sequence[str]) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=prefixed(INCREMENTS, prefix))


def register_partitions(instance: dg.DagsterInstance, project: ProjectFolder, prefix: Sequence[str]) -> None:
    """Dagster keeps keys in the order in which they are added, so a range of them is a stretch of the ledger."""
    name, keys = prefixed(INCREMENTS, prefix), [partition.key for partition in project.ledger.read()]
    if not keys or keys == instance.get_dynamic_partitions(name):  # in a bucket, the lock costs requests
        return
    with project.ledger.lock():
        keys = [partition.key for partition in project.ledger.read()]
        arrived = set(keys)
        known = [key for key in instance.get_dynamic_partitions(name) if key in arrived]
        in_order = next((place for place, key in enumerate(known) if key != keys[place]), len(known))
        for key in known[in_order:]:  # someone has added or deleted a key by hand. Its events are kept
            instance.delete_dynamic_partition(name, key)
        if keys[in_order:]:
            instance.add_dynamic_partitions(name, keys[in_order:])


def range_tags(first: str, last: str) -> dict[str, str]:
    """What makes one run work on a range of partitions."""
    if first == last:
        return {"dagster/partition": first}
    return {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}
