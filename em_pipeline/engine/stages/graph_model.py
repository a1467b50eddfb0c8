"""The streaming matcher's model. A project has none until it needs one, and no partition waits for much training.

The rest of the engine uses only `graph_model`, `proposed_pairs` and `neighbours`, and names records by their keys.
Building the model reads every record. Updating it reads only those that changed, and some around them.
"""

from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from em_pipeline.config.graph import GraphSettings
from em_pipeline.engine.fit import delta
from em_pipeline.engine.formats import Format
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.published import Published
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, stage
from em_pipeline.engine.stages.inputs import records
from em_pipeline.quality.computed import TRAINING_CONVERGED, check_graph_training
from em_pipeline.records.log import RecordLog
from em_pipeline.records.table import Records
from em_pipeline.store.files import digest

if TYPE_CHECKING:
    from em_pipeline.graph.matcher import GraphMatcher
    from em_pipeline.graph.record_graph import RecordGraph

SMALL_PROJECT = 2000  # records, which are pre-trained in about two seconds
MOST_NUMBERS_PER_RECORD = 2  # replaced and deleted records keep theirs until a run builds the model anew


class Scope(IntEnum):
    """Which records the model is trained on, beside those that have changed since it was built."""

    LATEST = 0
    PARTITIONS = 1
    ALL = 2


def _load(folder: Path, _: ProjectFolder) -> "GraphMatcher | None":
    if not any(folder.iterdir()):
        return None
    from em_pipeline.graph.matcher import GraphMatcher

    return GraphMatcher.load(folder)


def _published_facts(published: Published | None) -> dict[str, Any]:
    entry = published.manifest.stages.get(graph_model.name) if published else None
    return entry.facts if entry else {}


def _has_partitions(log: RecordLog) -> bool:
    return any(segment.partition for segment in log.index.segments)


def _is_asked_for(run: Run) -> bool:
    return run.config.graph.eager or run.needs_graph or _published_facts(run.before).get("asked for", False)


def _setup(run: Run) -> str | None:
    """Names the settings and the columns that the model is built under. None while no model is needed."""
    log, matching = run[records], run.config.matching
    if not (_is_asked_for(run) or _has_partitions(log) or _published_facts(run.before).get("built")):
        return None
    columns = {source: sorted(snapshot.attributes) for source, snapshot in log.index.snapshots.items()}
    return digest(run.config.graph.model_dump(exclude={"eager"}), matching.ignore, matching.deduplicate, columns)


def _kept_scope(run: Run) -> Scope | None:
    """The published model's, if this run can build on it."""
    facts = _published_facts(run.before)
    if run.before and facts.get("built") and facts["setup"] == _setup(run) and run.before.has(graph_model):
        return Scope[facts["scope"]]
    return None


def _scope(run: Run) -> Scope:
    """Training that may take long is left to a run that may refit."""
    kept = _kept_scope(run)
    if kept is None and run.entry(records).facts["rows"] <= SMALL_PROJECT:
        return Scope.ALL
    if run.may_refit:
        return Scope.ALL if _is_asked_for(run) or kept is Scope.ALL else Scope.PARTITIONS
    if kept is not None:
        return kept
    return Scope.LATEST if run.before and _has_partitions(run.before.log) else Scope.PARTITIONS


@stage(
    group="increments",
    kinds={"python"},
    format=Format(lambda model, folder: model and model.save(folder), _load),
    version="6",
    rules=[TRAINING_CONVERGED],
    inputs=[records],
    depends_on=lambda run: _setup(run) and [_setup(run), _scope(run).name],
)
def graph_model(run: Run) -> Result["GraphMatcher | None"]:
    """A graph of the records and their words, embedded by random walks, with each record's most similar records.

    It is empty until the first partition, `em-pipeline graph`, or `graph.eager` in pipeline.yaml asks for it.
    """
    if (setup := _setup(run)) is None:
        return Result(None, {"built": False}, [TRAINING_CONVERGED.outcome()])
    model, learned = _updated(run) or _built(run)
    diverged = model.learn(learned, partial(_read, run[records]))
    facts = {"setup": setup, "scope": _scope(run).name, "asked for": _is_asked_for(run)}
    return Result(model, {"built": True, "records trained": len(learned)} | facts, [check_graph_training(diverged)])


def _updated(run: Run) -> tuple["GraphMatcher", Records] | None:
    """The published graph with this run's changes, and the records to train on. None if it must be built anew."""
    if run.before is None or _kept_scope(run) != _scope(run):
        return None
    model = _load(run.cache.path(run.before.manifest.stages[graph_model.name]), run.project)
    assert model
    if run.may_refit and model.index.numbers_used > MOST_NUMBERS_PER_RECORD * run.entry(records).facts["rows"]:
        return None
    arrived = _held(run, run.once(delta).arrived)
    model.remove(run.once(delta).gone)
    model.add(arrived)
    return model, arrived


def _built(run: Run) -> tuple["GraphMatcher", Records]:
    from em_pipeline.graph.matcher import GraphMatcher, Setup

    log, matching = run[records], run.config.matching
    settings = GraphSettings(**run.config.graph.model_dump(include=set(GraphSettings.model_fields)))
    model = GraphMatcher(
        Setup(settings=settings, sources=log.records.sources, ignore=matching.ignore, deduplicate=matching.deduplicate)
    )
    model.add(held := _held(run, log.records))
    if _scope(run) is Scope.ALL:
        return model, held
    return model, log.from_partitions(held) if run.may_refit else _held(run, run.once(delta).arrived)


def _held(run: Run, among: Records) -> Records:
    return among if run.config.graph.pretrain else run[records].from_partitions(among)


def _read(log: RecordLog, keys: pd.DataFrame) -> Records:
    return Records(
        {str(source): log.current(str(source), pd.Index(ids)) for source, ids in keys.groupby("source")["id"]}
    )


def proposed_pairs(run: Run) -> pd.DataFrame | None:
    """The rows of `neighbours` for the records that have just arrived."""
    model = run[graph_model]
    run.forget(graph_model)  # nothing else reads it before the commit
    return model.neighbours(run.once(delta).arrived.keys) if model else None


def neighbours(run: Run) -> pd.DataFrame | None:
    """The table in output/: source, id, other_source, other_id and similarity. None while there is no model."""
    model = run[graph_model]
    return model.neighbours() if model else None


def is_pretrained(published: Published) -> bool:
    return published.has(graph_model) and _published_facts(published).get("scope") == Scope.ALL.name


def whole_graph(published: Published) -> "RecordGraph":
    from em_pipeline.graph.record_graph import RecordGraph

    log, config = published.log, published.project.config
    held = log.records if config.graph.pretrain else log.from_partitions(log.records)
    return RecordGraph(held, config.matching.ignore, config.graph.column_nodes)
