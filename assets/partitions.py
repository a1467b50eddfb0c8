"""A dynamic partition for each file that arrives."""

from collections.abc import Sequence

import dagster as dg

from em_pipeline.assets.names import INCREMENTS, prefixed
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.store.ledger_entries import is_named_as_a_batch

MOST_DELETED_AT_ONCE = 200  # each takes a transaction, and a sensor's tick may last only a minute


def partitions_definition(prefix: Sequence[str]) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=prefixed(INCREMENTS, prefix))


def register_partitions(instance: dg.DagsterInstance, project: ProjectFolder, prefix: Sequence[str]) -> None:
    """Dagster keeps keys in the order in which they are added, so a range of them is a stretch of the ledger."""
    name, keys = prefixed(INCREMENTS, prefix), project.ledger.entries.column("key")
    if not keys or keys == instance.get_dynamic_partitions(name):  # in a bucket, the lock costs requests
        return
    with project.ledger.lock():
        keys, registered = project.ledger.entries.column("key"), instance.get_dynamic_partitions(name)
        arrived = set(keys)
        retired = [key for key in registered if key not in arrived and is_named_as_a_batch(key)]
        for key in retired[:MOST_DELETED_AT_ONCE]:  # its events are kept
            instance.delete_dynamic_partition(name, key)
        known = [key for key in registered if key in arrived]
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
