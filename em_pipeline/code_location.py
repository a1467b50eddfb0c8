"""What Dagster's webserver and daemon load, for `em-pipeline ui` and for `dagster dev -w workspace.yaml`."""

import os
from pathlib import Path

import dagster as dg

from em_pipeline.config.loading import FILE_NAME
from em_pipeline.definitions import build_definitions
from em_pipeline.demo.project import DEFAULT_FOLDER, create_demo
from em_pipeline.engine.project import PROJECT_VARIABLE


@dg.definitions
def defs() -> dg.Definitions:
    """The project that EM_PIPELINE_PROJECT names, else the one in the current folder, else the demo."""
    folder = Path(os.environ.get(PROJECT_VARIABLE, "."))
    if PROJECT_VARIABLE not in os.environ and not (folder / FILE_NAME).exists():
        folder = DEFAULT_FOLDER
        create_demo(folder)
    return dg.Definitions.merge(build_definitions(folder), dg.Definitions(executor=dg.in_process_executor))
