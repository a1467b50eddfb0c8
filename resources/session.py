"""The Dagster resource through which every asset reaches the project. It holds the lock for as long as it lives."""

from collections.abc import Iterator

import dagster as dg

from em_pipeline.config.graph import GRAPH_TAG
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.run import Run, open_run
from em_pipeline.quality.guards import ACCEPT_TAG
from em_pipeline.resources.instance import PROJECT_TAG, close_abandoned, prune_runs
from em_pipeline.store.last_run import read_last_run


def run_resource(project: ProjectFolder) -> dg.ResourceDefinition:
    @dg.resource(description="The project folder, under its lock.")
    def project_run(context: dg.InitResourceContext) -> Iterator[Run]:
        instance, launched = context.instance, context.run
        assert instance and launched
        if PROJECT_TAG not in launched.tags:
            instance.add_run_tags(launched.run_id, {PROJECT_TAG: project.name})
        with project.store.lock():
            last = read_last_run(project.store.folder)
            if last and not last.ended and last.id != launched.run_id:
                close_abandoned(instance, last.id)
            prune_runs(instance, project, launched.job_name)
            with open_run(project, launched.run_id, accept=launched.tags.get(ACCEPT_TAG) == "true") as run:
                run.needs_graph = launched.tags.get(GRAPH_TAG) == "true"
                yield run

    return project_run
