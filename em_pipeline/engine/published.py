"""One generation, for reading: the published tables, and the stages' results that they were made from."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.formats import Format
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
        self._intact: set[str] = set()
        self._values: dict[str, Any] = {"records": self.log}

    def has(self, stage: Stage) -> bool:
        """Whether the stage's result is still in the cache, and is of the stage's present version."""
        if (entry := self.manifest.stages.get(stage.name)) is None or entry.code != stage.version:
            return False
        if stage.name not in self._intact and self.cache.is_intact(entry):
            self._intact.add(stage.name)
        return stage.name in self._intact

    def __getitem__(self, stage: Stage[Value]) -> Value:
        if stage.name not in self._values and not (stage.format and self.has(stage)):
            raise PipelineError(f"{self.cache.folder} no longer holds {stage.name}. `em-pipeline run` rebuilds it.")
        assert stage.format
        return self.load(stage.name, stage.format)

    def load(self, name: str, format: Format) -> Any:
        """A stage's result that is known to be there."""
        if name not in self._values:
            self._values[name] = format.load(self.cache.path(self.manifest.stages[name]), self.project)
        return self._values[name]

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
