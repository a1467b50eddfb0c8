"""One generation, for reading: the published tables, and the stages' results that they were made from."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.stage import Stage, Value
from em_pipeline.store.cache import Cache
from em_pipeline.store.generations import Manifest

if TYPE_CHECKING:
    from em_pipeline.engine.project import ProjectFolder


class Published:
    def __init__(self, project: "ProjectFolder", manifest: Manifest) -> None:
        self.project = project
        self.manifest = manifest
        self.folder = project.store.path(manifest.generation)
        self.log = project.store.log(manifest.log)
        self.cache = Cache(project.folder)
        self._values: dict[str, Any] = {"records": self.log}

    def has(self, stage: Stage) -> bool:
        """Whether the stage's result is still in the cache."""
        entry = self.manifest.stages.get(stage.name)
        return entry is not None and self.cache.is_intact(entry)

    def __getitem__(self, stage: Stage[Value]) -> Value:
        if stage.name not in self._values:
            if not (stage.format and self.has(stage)):
                raise PipelineError(f"{self.cache.folder} no longer holds {stage.name}. `em-pipeline run` rebuilds it.")
            self._values[stage.name] = stage.format.load(
                self.cache.path(self.manifest.stages[stage.name]), self.project
            )
        return self._values[stage.name]

    def facts(self, stage: Stage) -> dict[str, Any]:
        return self.manifest.stages[stage.name].facts

    def table(self, name: str) -> pd.DataFrame:
        """A table of output/, such as `matches` or `records/crm`."""
        try:
            return pd.read_parquet(self.folder / "output" / f"{name}.parquet")
        except (OSError, ValueError):
            path = self.project.store.output / f"{name}.parquet"
            raise PipelineError(f"{path} is missing or damaged. `em-pipeline run` writes it again.") from None

    def lasting(self, name: str) -> pd.DataFrame:
        """`entity_ids` (source, id, entity_id) or `changes`: the store's own copy, which nothing can rebuild."""
        try:
            return pd.read_parquet(self.folder / f"{name}.parquet")
        except (OSError, ValueError):
            raise PipelineError(
                f"{self.folder / name}.parquet is missing or damaged. Restore it from a backup."
            ) from None
