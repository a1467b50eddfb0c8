"""Entity matching on Dagster: matches, stable entities and golden records from tables that share no key."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from em_pipeline.core.errors import PipelineError

if TYPE_CHECKING:
    from em_pipeline.api.frames import match
    from em_pipeline.api.project import Project
    from em_pipeline.definitions import ProjectComponent, build_definitions

__all__ = ["PipelineError", "Project", "ProjectComponent", "build_definitions", "match"]

# Imported on first use, so that the command line starts at once.
_MODULES = {
    "Project": "api.project",
    "ProjectComponent": "definitions",
    "build_definitions": "definitions",
    "match": "api.frames",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
