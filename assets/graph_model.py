"""The streaming matcher's model. It is costly to train, so a project has none until it needs one."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from em_pipeline.assets.fit import unchanged_records
from em_pipeline.assets.inputs import records
from em_pipeline.graph.settings import GraphSettings
from em_pipeline.resources.run import Run
from em_pipeline.resources.stage import Format, Result, stage
from em_pipeline.store.files import digest

if TYPE_CHECKING:
    from em_pipeline.graph.matcher import GraphMatcher
    from em_pipeline.project import Project


def _load(folder: Path, _: "Project") -> "GraphMatcher | None":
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
    """The graph's neighbours of the records that have changed since the published results."""
    model = run[graph_model]
    return model and model.pairs(run[records].records, involving=(run.once(unchanged_records) < 0).nonzero()[0])
