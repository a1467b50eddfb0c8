"""The results that lookup, explain and review read, when an upgrade or a lost cache has left them unreadable."""

import logging
from contextlib import closing

from em_pipeline.engine.pipeline import AFTER_RECORDS
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.published import Published
from em_pipeline.engine.run import Run
from em_pipeline.engine.stages.inputs import labels

READ = [stage for stage in AFTER_RECORDS if stage.incremental or stage is labels]


def readable_results(project: ProjectFolder) -> Published:
    """What is missing is computed from the record log, into the cache. Nothing is published."""
    published = project.published()
    if all(map(published.has, READ)):
        return published
    with project.store.lock(), closing(Run(project, "restoring", accept=True)) as run:
        logging.getLogger(__name__).info("The cache is incomplete or from another version. A run would mend it.")
        run.resume_all()
        for stage in READ:
            run.refresh(stage)
    assert run.before
    return Published(project, run.before.manifest.model_copy(update={"stages": run.entries}))
