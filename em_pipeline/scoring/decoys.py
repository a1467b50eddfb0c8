"""Letting the data say how a partner stands out from chance.

A record's second-best candidate shows what its best would look like if it had no partner: it is a decoy. A logistic
regression tells best candidates from decoys by their similarity and their leads, and the share of best candidates that
look like decoys gives the share of records without a partner. Both are evidence for the prior, not verdicts.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel

from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import Columns
from em_pipeline.scoring.competition import Standings
from em_pipeline.scoring.regression import fit_logistic

DEPTH = 4  # of the standings: the decoy, and its own two rivals
_RECORDS_FITTED = 5000
_SCALE = 10  # similarities run from 0 to 1, and a tenth is a large step
_RIDGE = 2.0
_SUREST = 6  # log-odds
_IMAGINED_RECORDS = 5  # without a partner; they temper the estimate for a tiny table


def _described(own: np.ndarray, rival: np.ndarray, next_rival: np.ndarray) -> np.ndarray:
    return np.stack([np.ones_like(own), _SCALE * (own - 0.5), _SCALE * (own - rival), _SCALE * (own - next_rival)], -1)


class Decoys(BaseModel):
    """The lists have an entry for each direction: a record's source, and the source that it looks in."""

    coefficients: list[list[float]]
    partnered: list[float]  # the estimated share of records that have a partner
    usual_decoy: list[float]  # the decoys' mean similarity

    @classmethod
    def fit(cls, standings: Standings, records: np.ndarray | None = None) -> Self:
        """To all the records, or those of a mask."""
        groups = np.flatnonzero(standings.best[:, 0] > 0)
        if records is not None:
            groups = groups[records[groups // standings.sources.count]]
        directions = standings.sources.directions(groups)
        fitted = cls(coefficients=[], partnered=[], usual_decoy=[])
        for direction in range(standings.sources.count**2):
            own = groups[directions == direction]
            best = standings.best[own[:: len(own) // _RECORDS_FITTED + 1]].T
            real, decoy = _described(*best[:3]), _described(*best[1:4])
            coefficients = fit_logistic(np.vstack([real, decoy]), np.repeat([1, 0], len(real)), _RIDGE)
            # Half of the records without a partner fall below the median decoy, and hardly any of the others.
            median = np.median(decoy @ coefficients) if len(decoy) else 0
            unpartnered = min(2 * np.sum(real @ coefficients <= median), len(real))
            fitted.coefficients.append(coefficients.tolist())
            fitted.partnered.append((len(real) - unpartnered) / (len(real) + _IMAGINED_RECORDS))
            fitted.usual_decoy.append(float(best[1].sum() / max(len(real), 1)))
        return fitted

    def sides(self, standings: Standings, left: Positions, right: Positions, similarity: np.ndarray) -> Columns:
        directions = standings.sources.directions(standings.sources.groups(left, right))
        rivals = standings.rivals(left, right, similarity)
        described = _described(np.broadcast_to(similarity, directions.shape), *rivals)
        log_odds = np.einsum("spk,spk->sp", described, np.array(self.coefficients, np.float32)[directions])
        return {
            "above_decoys": np.clip(log_odds, -_SUREST, _SUREST),
            "partnered": np.array(self.partnered, np.float32)[directions],
            "above_usual_decoy": similarity - np.array(self.usual_decoy, np.float32)[directions],
            "rival": rivals[0],
            "lead": np.tanh(_SCALE * (similarity - rivals[0])),
            "second_lead": np.tanh(_SCALE / 2 * (similarity - rivals[1])),
        }
