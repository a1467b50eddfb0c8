"""When the models are fitted again, and when a stage may build on its published result.

The models are kept until the settings, the columns or the labels change, or until too many records have changed since
they were fitted. While they are kept, each stage works only on the records that changed.
"""

import numpy as np

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import Positions
from em_pipeline.engine.run import RELEASE, Run
from em_pipeline.engine.stage import Stage, Value
from em_pipeline.engine.stages.inputs import labels, records
from em_pipeline.records.table import Delta, Earlier, Records
from em_pipeline.store.files import content_digest, digest
from em_pipeline.store.generations import Fit

# If one of these has left the cache, the others cannot be relied on to suit its replacement.
FITTED_TOGETHER = ["serialized_records", "fine_tuned_model", "embeddings", "candidate_pairs", "pair_scores"]


def current_fit(run: Run) -> Fit:
    kept = run.once(_kept_fit)
    if kept and not run.may_refit:
        return kept
    return _data_fit(run).model_copy(update={"labels": run.entry(labels).facts["digest"]})


def schema_key(run: Run) -> list[str]:
    """Changes when the columns must be worked out again."""
    fit = _data_fit(run)
    return [fit.setup, fit.records]


def model_key(run: Run) -> list[str]:
    """Changes when the encoder, the scorer and the threshold must be fitted again."""
    return [*schema_key(run), current_fit(run).labels]


def keeps_schema(run: Run) -> bool:
    return run.once(_kept_fit) is not None


def keeps_models(run: Run) -> bool:
    return current_fit(run) == run.once(_kept_fit)


def earlier(run: Run, stage: Stage[Value]) -> Earlier[Value] | None:
    """The stage's published result, if it was made under the models that this run uses."""
    if run.before and keeps_models(run) and run.before.has(stage):
        return Earlier(run.before[stage], run.once(unchanged_records))
    return None


def unchanged_records(run: Run) -> Positions:
    """For each record, its position among the published records, or -1. Call through `run.once`."""
    assert run.before
    return run[records].records.unchanged_since(run.before.log.records)


def delta(run: Run) -> Delta:
    """Call through `run.once`."""
    assert run.before
    now, earlier = run[records].records, run.once(unchanged_records)
    is_new = np.split(earlier < 0, now.starts[1:-1])
    arrived = {source: table[rows] for (source, table), rows in zip(now.tables.items(), is_new, strict=True)}
    return Delta(Records(arrived), run.before.log.records.keys.drop(index=earlier[earlier >= 0]))


def _data_fit(run: Run) -> Fit:
    now = run.entry(records)
    return run.once(_kept_fit) or Fit(setup=run.once(_setup), records=now.version, count=now.facts["rows"])


def _kept_fit(run: Run) -> Fit | None:
    """The published fit with this run's changes counted, or None if it cannot be kept."""
    if run.before is None or run.before.manifest.fit.setup != run.once(_setup):
        return None
    fit, published = run.before.manifest.fit, run.before.manifest.stages
    if not all(run.cache.is_intact(published[name]) for name in FITTED_TOGETHER):
        return None
    now, then = run.entry(records), published[records.name]
    if now.version != then.version:
        changed = max(now.facts["rows"], then.facts["rows"]) - int((run.once(unchanged_records) >= 0).sum())
        fit = fit.model_copy(update={"changed": fit.changed + changed})
    return None if run.may_refit and fit.changed > run.config.max_drift * fit.count else fit


def _setup(run: Run) -> str:
    settings: MatchingSettings = run.config.matching
    folders = [content_digest(run.project.path(name)) for name in (settings.encoder, settings.prior) if name]
    columns = {source: sorted(snapshot.attributes) for source, snapshot in run[records].index.snapshots.items()}
    return digest(RELEASE, settings.model_dump(mode="json"), folders, columns)
