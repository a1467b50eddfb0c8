"""The IO manager of every asset here. It stores nothing, and loads the tables for a user's own assets."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from em_pipeline.assets.lineage import DATA_VERSION_TAG
from em_pipeline.assets.names import asset_key
from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.asset_tables import asset_table, is_draft, is_published
from em_pipeline.engine.pipeline import stages
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.reading.frames import converted

SECONDS_BETWEEN_TRIES = 30
MOST_TRIES = 240


class Tables(dg.IOManager):
    def __init__(self, project: ProjectFolder, prefix: Sequence[str]) -> None:
        self._project = project
        self._stages = {asset_key(stage, prefix): stage for stage in stages(project)}

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """The engine has kept the result."""

    def load_input(self, context: dg.InputContext) -> Any:
        """What was materialized last, which may be ahead of output/ while a run is under way."""
        try:
            if (stage := self._stages.get(context.asset_key)) is None:
                raise PipelineError(f"{context.asset_key.to_user_string()} cannot be loaded. Name it in `deps`.")
            project = ProjectFolder(self._project.folder)  # as it is now
            event = context.instance.get_latest_materialization_event(context.asset_key)
            version = (event.tags or {}).get(DATA_VERSION_TAG) if event else None
            is_here = is_published(project, stage, version) or is_draft(project, stage, version)
            if stage.format and event and not is_here and _awaits_publishing(event, project, context.instance):
                raise dg.RetryRequested(max_retries=MOST_TRIES, seconds_to_wait=SECONDS_BETWEEN_TRIES)
            table = asset_table(project, stage, version, (context.definition_metadata or {}).get("table"))
        except PipelineError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        return converted(table, context.dagster_type.typing_type)


def _awaits_publishing(event: dg.EventLogEntry, project: ProjectFolder, instance: dg.DagsterInstance) -> bool:
    """Whether a run on another machine is between this materialization and its commit."""
    launched, manifest = instance.get_run_by_id(event.run_id), project.store.manifest()
    is_ahead = manifest is None or manifest.time.timestamp() < event.timestamp
    return is_ahead and launched is not None and not launched.is_finished
