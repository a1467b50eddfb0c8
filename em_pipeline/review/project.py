"""What review needs of a project."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import pandas as pd

from em_pipeline.explaining.findings import Findings
from em_pipeline.store.answers import Answers
from em_pipeline.store.generations import Store


class Reviewed(Protocol):
    name: str
    folder: Path
    store: Store
    answers: Answers

    @property
    def generation(self) -> int:
        """Grows whenever the results change."""

    def findings(self) -> Findings: ...

    def known_ids(self) -> Mapping[str, pd.Index]:
        """Each source's ids, those of deleted records included, in the user's order of sources."""
