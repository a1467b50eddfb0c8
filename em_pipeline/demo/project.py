"""A project on the sample data."""

from pathlib import Path

from em_pipeline.config.loading import FILE_NAME
from em_pipeline.config.writing import write_config
from em_pipeline.core.errors import PipelineError
from em_pipeline.demo.data import write_sample

DEFAULT_FOLDER = Path("demo")
SAMPLE = "sample"
TRUTH = f"{SAMPLE}/truth.csv"


def create_demo(folder: Path) -> None:
    """An earlier demo is left as it is, with any changes made to it."""
    if (folder / FILE_NAME).exists() and (folder / TRUTH).exists():
        return
    if folder.is_file() or (folder / FILE_NAME).exists() or (folder / SAMPLE).exists():
        raise PipelineError(f"{folder} holds files that the demo would overwrite. Name a new folder for it.")
    sources = write_sample(folder / SAMPLE).sources
    write_config(folder, sources, ids=[None] * len(sources), labels=[], matching={})
