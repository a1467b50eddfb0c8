"""The streaming matcher's model. It is costly to train, so a project has none until it needs one.

The rest of the engine uses only `graph_model`, `proposed_pairs` and `neighbours`, and names records by their keys.
`run.once(delta)` is what has changed. `run[records].records` is every record, which a partition must not load.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from em_pipeline.config.graph import GraphSettings
from em_pipeline.engine.fit import delta
from em_pipeline.engine.formats import Format
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, stage
from em_pipeline.engine.stages.inputs import records
from em_pipeline.store.files import digest

if TYPE_CHECKING:
    from em_pipeline.graph.matcher import GraphMatcher


def _load(folder: Path, _: ProjectFolder) -> "GraphMatcher | None":
    if not any(folder.iterdir()):
        return None
    from em_pipeline.graph.matcher import GraphMatcher

    return GraphMatcher.load(folder)


def _setup(run: Run) -> str | None:
    """Names the settings that the model is trained under. None while no model is needed."""
    graph, matching = run.config.graph, run.config.matching
    has_partitions = any(segment.partition for segment in run[records].index.segments)
    if graph.eager or run.needs_graph or has_partitions or _published_setup(run):
        return digest(graph.model_dump(exclude={"eager"}), matching.ignore, matching.deduplicate)
    return None


def _published_setup(run: Run) -> str | None:
    entry = run.before.manifest.stages.get(graph_model.name) if run.before else None
    return entry.facts.get("setup") if entry else None


@stage(
    group="increments",
    kinds={"python"},
    format=Format(lambda model, folder: model and model.save(folder), _load),
    inputs=[records],
    depends_on=_setup,
)
def graph_model(run: Run) -> Result["GraphMatcher | None"]:
    """A graph of the records and their words, embedded by random walks, with each record's most similar records.

    It is empty until the first partition, `em-pipeline graph`, or `graph.eager` in pipeline.yaml asks for it.
    """
    if (setup := _setup(run)) is None:
        return Result(None, {"built": False})
    from em_pipeline.graph.matcher import GraphMatcher

    settings, logs = run.config.graph, [run[records]]
    if run.before and _published_setup(run) == setup and run.before.has(graph_model):
        model = run.before[graph_model]
        assert model
    else:
        model = GraphMatcher(GraphSettings(**settings.model_dump(include=set(GraphSettings.model_fields))))
        if run.before and not run.may_refit:  # the first partition is an increment like any other
            logs.insert(0, run.before.log)
    trained = [model.update(log.records if settings.pretrain else log.arrived, run.config.matching) for log in logs]
    return Result(model, {"built": True, "nodes": len(model.graph), "records trained": sum(trained), "setup": setup})


def proposed_pairs(run: Run) -> pd.DataFrame | None:
    """The rows of `neighbours` in which either record has just arrived."""
    if (listed := neighbours(run)) is None:
        return None
    arrived = run.once(delta).arrived
    own, other = (arrived.positions(listed[f"{side}source"], listed[f"{side}id"]) for side in ("", "other_"))
    return listed[(own >= 0) | (other >= 0)]


def neighbours(run: Run) -> pd.DataFrame | None:
    """The table in output/: source, id, other_source, other_id and similarity. None while there is no model."""
    model = run[graph_model]
    return model.neighbours() if model else None
