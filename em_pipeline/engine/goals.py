"""What the threshold goes by when a precision or a recall is asked for."""

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import ends
from em_pipeline.engine.run import Run
from em_pipeline.records.serialized import Serialized
from em_pipeline.store.audits import Audit
from em_pipeline.thresholds.audited import Audited
from em_pipeline.thresholds.goals import Goal
from em_pipeline.thresholds.tuning import ForGoals


def guiding_audit(run: Run) -> Audit | None:
    """Call through `run.once`, since a person may go on answering during the run."""
    return run.project.audits.newest_measured() if Goal.of(run.config.matching) else None


def guidance_name(run: Run) -> str:
    """Changes with the audit's answers. Blank if the threshold goes by no audit."""
    audit = run.once(guiding_audit)
    return audit.accuracy.time.isoformat() if audit and audit.accuracy else ""


def for_goals(run: Run, serialized: Serialized, scores: pd.DataFrame) -> ForGoals:
    audit = run.once(guiding_audit)
    return ForGoals(are_compared(serialized, scores), Audited.of(audit, len(serialized)) if audit else None)


def are_compared(serialized: Serialized, scores: pd.DataFrame) -> np.ndarray:
    """False for the exact copies inside a source that is only linked to others."""
    left, right = ends(scores)
    return serialized.compared[serialized.source_numbers[left], serialized.source_numbers[right]]
