"""Making a run's results the current generation. This writes only what has changed; output/ is a step of its own."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd

from em_pipeline.engine.fit import current_fit, delta
from em_pipeline.engine.published import latest_ids
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Stage
from em_pipeline.engine.stages.inputs import records
from em_pipeline.engine.stages.resolution import all_entity_ids, entities, match_relation
from em_pipeline.entities.ids import CHANGES
from em_pipeline.records.table import key_hashes
from em_pipeline.reporting.summary import UNCOMPARED
from em_pipeline.store.data_files import Part
from em_pipeline.store.files import keep_only
from em_pipeline.store.manifest import Manifest, Output

CHANGES_KEPT = timedelta(days=366)
REPORT = "report"
TOTALS: dict[str, tuple[Stage, str]] = {
    "records": (entities, "rows"),
    "matching pairs": (match_relation, "rows"),
    "entities": (entities, "entities"),
}
COUNTED: list[tuple[Stage, list[str]]] = [
    (match_relation, ["gained", "lost"]),
    (entities, CHANGES),
]


def is_new(run: Run, stage: Stage) -> bool:
    return run.before is None or run.entry(stage) != run.before.manifest.stages.get(stage.name)


def has_new_results(run: Run) -> bool:
    """The report aside. A table that was read again and found the same is no news, but later runs build on the rest."""
    if run.before is None or run.before.manifest.fit != current_fit(run):
        return True
    published = run.before.manifest.stages
    return not all(
        name in published and (entry.version == published[name].version if "/" in name else entry == published[name])
        for name, entry in run.entries.items()
        if name != REPORT
    )


def has_unwritten_results(run: Run) -> bool:
    """Whether the tables in output/ are behind this run, or behind a partition's commit."""
    return has_new_results(run) or not (run.before and REPORT in run.before.manifest.stages)


def unreported(run: Run) -> dict[str, int]:
    """How much has changed since output/ was last written, with this run's change."""
    assert run.before
    news = Counter(run.before.manifest.unreported)
    news.update({name: run.entry(of).facts[fact] - run.before.facts(of)[fact] for name, (of, fact) in TOTALS.items()})
    for stage, names in COUNTED:
        if is_new(run, stage):
            facts = run.entry(stage).facts
            news.update({name: facts[name] for name in names} if names[0] in facts else [UNCOMPARED])
    if is_new(run, records):
        news.update(_changed_records(run))
    return dict(news)


def _changed_records(run: Run) -> dict[str, int]:
    change = run.once(delta)
    edited = int(np.isin(key_hashes(change.gone), key_hashes(change.arrived.keys)).sum())
    return {"added": len(change.arrived) - edited, "edited": edited, "removed": len(change.gone) - edited}


def next_manifest(run: Run) -> Manifest:
    """Its data files are on the disk. Its output is still the last one."""
    before, time = run.before.manifest if run.before else None, datetime.now(UTC)
    if before and not has_new_results(run):
        return before
    return Manifest(
        generation=run.generation,
        origin=run.origin,
        time=time,
        log=run[records].index,
        entity_ids=_entity_ids(run),
        changes=_changes(run, time),
        next_entity_id=run[entities].census.next_id,
        fit=current_fit(run),
        stages={name: entry for name, entry in run.entries.items() if name != REPORT},
        output=before.output if before else Output(folder="", files={}),
        unreported=unreported(run) if before else {},
        account=before.account if before else None,
    )


def commit(run: Run, manifest: Manifest) -> None:
    run.project.store.commit(manifest)
    keep_only(run.cache.folder / "raw", run.config.sources)
    for entry in manifest.stages.values():
        run.cache.prune(entry.stage, keep=[entry])


def recent(time: datetime, changes: pd.DataFrame) -> pd.DataFrame:
    return changes[changes["time"] >= (time - CHANGES_KEPT).isoformat()].reset_index(drop=True)


def _entity_ids(run: Run) -> list[Part]:
    data = run.project.store.data
    if run.before and not is_new(run, entities):
        return run.before.manifest.entity_ids
    if run.before and run.builds_on(entities):
        return data.appended(run.before.manifest.entity_ids, run[entities].reassigned, latest_ids)
    return [data.write(all_entity_ids(run))]


def _changes(run: Run, time: datetime) -> list[Part]:
    history = run.before.manifest.changes if run.before else []
    if not is_new(run, entities):
        return history
    news = run[entities].changes.assign(origin=run.origin, time=time.isoformat(timespec="seconds"))
    return run.project.store.data.appended(history, news, partial(recent, time))
