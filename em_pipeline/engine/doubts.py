"""The tables of output/ that say what nearly matched."""

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, ends
from em_pipeline.engine.run import Run
from em_pipeline.engine.stages.matching import all_labels, all_scores, everything, tuned_threshold
from em_pipeline.engine.stages.resolution import entities, match_relation
from em_pipeline.entities.possible import possible_pairs

_DECIMALS = 6


def possible_matches(run: Run, groups: Positions) -> pd.DataFrame:
    now = everything(run)
    rules = run[match_relation].rules.rules(now).with_sources(now.serialized, run.project.settings)
    pairs = possible_pairs(run.once(all_scores), run[tuned_threshold].value, all_labels(run), groups, rules)
    one, other = np.sort([run[entities].of(now.numbers[end]) for end in ends(pairs)], axis=0)
    scores = pairs["score"].to_numpy(float).round(_DECIMALS)
    return pd.DataFrame({"entity_id": one, "other_entity_id": other, "score": scores, "reason": pairs["reason"]})
