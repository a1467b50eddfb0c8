"""When the models are fitted again.

The models are kept until the settings, the columns or the labels change, or until too many records have changed since
they were fitted. While they are kept, each stage takes its result from one proposal for the change.
"""

from em_pipeline.config.matching import RULES, MatchingSettings
from em_pipeline.engine.goals import guidance_name
from em_pipeline.engine.run import Run
from em_pipeline.engine.stages.inputs import labels, records
from em_pipeline.records.table import Delta
from em_pipeline.store.files import content_digest, digest
from em_pipeline.store.manifest import Fit

FIRST_FITTED = "serialized_records"  # without its result, every stage starts afresh


def current_fit(run: Run) -> Fit:
    kept = run.once(_kept_fit)
    if kept and not run.may_refit:
        return kept
    return _data_fit(run).model_copy(update={"labels": run.entry(labels).facts["digest"] + guidance_name(run)})


def schema_key(run: Run) -> list[str]:
    """Changes when the columns must be worked out again."""
    fit = _data_fit(run)
    return [fit.setup, fit.records]


def model_key(run: Run) -> list[str]:
    """Changes when the encoder, the scorer and the threshold must be fitted again."""
    return [*schema_key(run), current_fit(run).labels]


def delta(run: Run) -> Delta:
    """Call through `run.once`."""
    assert run.before
    return run[records].delta_since(run.before.log)


def _data_fit(run: Run) -> Fit:
    now = run.entry(records)
    return run.once(_kept_fit) or Fit(setup=run.once(_setup), records=now.version, count=now.facts["rows"])


def _kept_fit(run: Run) -> Fit | None:
    """The published fit with this run's changes counted, or None if it cannot be kept."""
    if run.before is None or run.before.manifest.fit.setup != run.once(_setup):
        return None
    fit, published = run.before.manifest.fit, run.before.manifest.stages
    if not run.cache.is_intact(published[FIRST_FITTED]):
        return None
    now, then = run.entry(records), published[records.name]
    if now.version != then.version:
        change = run.once(delta)
        changed = max(len(change.arrived), len(change.gone))
        fit = fit.model_copy(update={"changed": fit.changed + changed})
    return None if run.may_refit and fit.changed > run.config.max_drift * fit.count else fit


def _setup(run: Run) -> str:
    settings: MatchingSettings = run.config.matching
    folders = [content_digest(run.project.path(name)) for name in (settings.encoder, settings.prior) if name]
    columns = {source: sorted(snapshot.attributes) for source, snapshot in run[records].index.snapshots.items()}
    return digest(settings.model_dump(mode="json", exclude=RULES), folders, columns)
