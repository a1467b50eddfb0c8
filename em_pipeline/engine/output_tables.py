"""The tables of output/, each as slices that are read from the stored results only when they are written."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from em_pipeline.engine.committing import recent
from em_pipeline.engine.doubts import best_matches, possible_matches
from em_pipeline.engine.run import Run
from em_pipeline.engine.stages.golden import golden_records
from em_pipeline.engine.stages.graph_model import neighbours
from em_pipeline.engine.stages.inputs import records
from em_pipeline.engine.stages.matching import everything
from em_pipeline.engine.stages.resolution import entities, match_relation
from em_pipeline.reading.columns import distinct_names
from em_pipeline.resolving.excerpt import Excerpt
from em_pipeline.store.log import Snapshot
from em_pipeline.store.manifest import Manifest
from em_pipeline.writing.slices import ParquetSlices, Slices, in_slices, slices

OPTIONAL_TABLES = ["best_matches", "neighbours"]  # which a change of settings can end


def output_tables(run: Run, manifest: Manifest) -> Iterator[tuple[str, Slices]]:
    """Each table's name and slices."""
    now = everything(run)
    yield "golden", run[golden_records].slices()
    yield "golden_sources", _golden_sources(run, now)
    yield "changes", _changes(run, manifest)
    if (listed := neighbours(run)) is not None:
        yield "neighbours", in_slices(listed)
    linkage = run[match_relation].linkage(now)
    yield "matches", match_slices(now, linkage.matches)
    yield "conflicts", (_with_reason(_named(now, pairs), pairs) for pairs in in_slices(linkage.conflicts))
    yield "possible_matches", in_slices(possible_matches(run, linkage.groups))
    if run.config.matching.reference:
        yield "best_matches", in_slices(best_matches(run, linkage))
    yield "entities", entity_slices(run, now)
    source_numbers = now.numbered.sources(now.numbers)
    for number, source in enumerate(now.numbered.layout.sources):
        own = now.part(source_numbers == number)
        yield f"records/{source}", _users_rows(run, own, source, manifest.log.snapshots[source])


def match_slices(now: Excerpt, matches: pd.DataFrame) -> Slices:
    return (_with_score(_named(now, pairs), pairs) for pairs in in_slices(matches))


def entity_slices(run: Run, now: Excerpt) -> Slices:
    return (_with_entity_ids(run, part.keys, part) for part in _in_parts(now))


def expected_rows(run: Run) -> dict[str, int]:
    """What the stages have counted, each in its own way, of the tables that are made from their results."""
    counted, logged = run.entry(entities).facts, run.entry(records).facts
    by_source = {name.replace("rows of ", "records/", 1): rows for name, rows in logged.items() if name != "rows"}
    matches = run.entry(match_relation).facts["rows"]
    return {"entities": logged["rows"], "golden": counted["entities"], "matches": matches, **by_source}


def _changes(run: Run, manifest: Manifest) -> Slices:
    for part in manifest.changes:
        yield from (recent(manifest.time, rows) for rows in ParquetSlices(run.project.store.data.verified(part.file)))


def _in_parts(excerpt: Excerpt) -> Iterator[Excerpt]:
    return (excerpt.part(rows) for rows in slices(len(excerpt)))


def _golden_sources(run: Run, everything: Excerpt) -> Slices:
    golden, entity_ids = run[golden_records], run[entities].of(everything.numbers)
    by_entity = np.argsort(entity_ids, kind="stable")
    for rows in slices(len(by_entity), rows_each=len(golden.columns)):
        yield golden.sources(everything.part(by_entity[rows]), entity_ids[by_entity[rows]])


def _with_entity_ids(run: Run, rows: pd.DataFrame, part: Excerpt) -> pd.DataFrame:
    return rows.assign(entity_id=run[entities].of(part.numbers))


def _named(excerpt: Excerpt, pairs: pd.DataFrame) -> pd.DataFrame:
    sides = [excerpt.part(pairs[side].to_numpy()).keys.add_prefix(f"{side}_") for side in ("left", "right")]
    return pd.concat(sides, axis="columns")


def _with_score(named: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    return named.assign(score=np.round(pairs["score"].to_numpy(float), 6))


def _with_reason(named: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    return named.assign(reason=pd.array(pairs["reason"], "str"))


def _users_rows(run: Run, own: Excerpt, source: str, snapshot: Snapshot) -> Slices:
    # Ids made from the content get a column too, since the other files refer to them.
    id_column = snapshot.id_column or distinct_names(["id"], reserved=snapshot.columns)[0]
    columns = snapshot.columns if snapshot.id_column else [id_column, *snapshot.columns]
    headers = distinct_names(columns, reserved=["entity_id"])
    for part in _in_parts(own):
        rows = part.records.tables[source].reset_index(names=id_column)[columns]
        yield _with_entity_ids(run, rows.set_axis(headers, axis="columns"), part)
