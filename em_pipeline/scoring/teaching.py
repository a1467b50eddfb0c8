"""What labels and answers teach the scorer.

A few answers calibrate the prior. Labels files, which are samples, train boosted trees. So do many answers, and then
the two share the score. Labels of only one kind say nothing of where the boundary lies, unless review asked for them.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel

from em_pipeline.records.serialized import Serialized
from em_pipeline.scoring.calibration import Calibration
from em_pipeline.scoring.correction import Correction, fit_correction
from em_pipeline.scoring.rounds import Round

_FEWEST_OF_EACH_KIND = 5  # for trees
_FEWEST_ANSWERS = 100  # for trees; at twice as many they have half of the score


def _has_both_kinds(same: np.ndarray) -> bool:
    return min(np.sum(same == 1), np.sum(same == 0)) >= _FEWEST_OF_EACH_KIND


class Teaching(BaseModel):
    calibration: Calibration | None = None
    correction: Correction | None = None
    share_of_trees: float = 0

    @classmethod
    def fit(
        cls, serialized: Serialized, latest: Round, features: list[str], log_odds: np.ndarray, answered: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """With every pair's new log-odds. `answered` is a mask of the labelled pairs that review asked about."""
        known, taught = latest.evidence.known, cls()
        if _has_both_kinds(known[~answered]):
            taught.share_of_trees = 1
        elif _has_both_kinds(known):
            taught.share_of_trees = max(0, 1 - _FEWEST_ANSWERS / max(answered.sum(), 1))
        calibrated = corrected = log_odds
        if taught.share_of_trees < 1 and answered.any():
            taught.calibration = Calibration.fit(serialized, latest, features, log_odds, answered)
            calibrated = taught.calibration.apply(serialized, latest, log_odds)
        if taught.share_of_trees:
            taught.correction, corrected = fit_correction(serialized, latest, log_odds)
        return taught, taught._blended(calibrated, corrected)

    def apply(self, serialized: Serialized, latest: Round, log_odds: np.ndarray) -> np.ndarray:
        models = self.calibration, self.correction
        return self._blended(*(model.apply(serialized, latest, log_odds) if model else log_odds for model in models))

    def _blended(self, calibrated: np.ndarray, corrected: np.ndarray) -> np.ndarray:
        return (1 - self.share_of_trees) * calibrated + self.share_of_trees * corrected
