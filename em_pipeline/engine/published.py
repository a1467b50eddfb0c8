"""One generation, for reading: the published tables, and the stages' results that they were made from."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.stage import Stage, Value
from em_pipeline.store.manifest import Manifest

if TYPE_CHECKING:
    from em_pipeline.engine.project import ProjectFolder


class Published:
    def __init__(self, project: "ProjectFolder", manifest: Manifest) -> None:
        self.project = project
        self.manifest = manifest
        self.folder = project.store.results.path(manifest.output)
        self.log = project.log(manifest.log)
        self.cache = project.cache
        self._values: dict[str, Any] = {"records": self.log}

    def has(self, stage: Stage) -> bool:
        """Whether the stage's result is still in the cache, and is of the stage's present version."""
        entry = self.manifest.stages.get(stage.name)
        return entry is not None and entry.code == stage.version and self.cache.is_intact(entry)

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
            return pd.read_parquet(self.folder / f"{name}.parquet")
        except (OSError, ValueError):
            path = self.project.store.output / f"{name}.parquet"
            raise PipelineError(f"{path} is missing or damaged. `em-pipeline run` writes it again.") from None

    def entity_ids(self) -> pd.DataFrame:
        """source, id and entity_id: the store's own copy, which nothing can rebuild."""
        table = self.project.store.data.frame(self.manifest.entity_ids)
        return latest_ids(table).dropna().astype({"entity_id": "int64"})


def latest_ids(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop_duplicates(["source", "id"], keep="last")
