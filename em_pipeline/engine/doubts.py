"""The tables of output/ that say what nearly matched."""

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, ends, keys_of, places
from em_pipeline.engine.run import Run
from em_pipeline.engine.stages.matching import all_labels, all_scores, candidate_pairs, everything, tuned_threshold
from em_pipeline.engine.stages.resolution import entities, match_relation
from em_pipeline.entities.best import best_in_reference
from em_pipeline.entities.linking import Linkage
from em_pipeline.entities.possible import possible_pairs

_DECIMALS = 6


def possible_matches(run: Run, groups: Positions) -> pd.DataFrame:
    now = everything(run)
    rules = run[match_relation].rules.rules(now).with_sources(now.serialized, run.project.settings)
    pairs = possible_pairs(run.once(all_scores), run[tuned_threshold].value, all_labels(run), groups, rules)
    one, other = np.sort([run[entities].of(now.numbers[end]) for end in ends(pairs)], axis=0)
    scores = pairs["score"].to_numpy(float).round(_DECIMALS)
    return pd.DataFrame({"entity_id": one, "other_entity_id": other, "score": scores, "reason": pairs["reason"]})


def best_matches(run: Run, linkage: Linkage) -> pd.DataFrame:
    """A candidate that was too unlike to be scored in full counts as 0."""
    now, scores = everything(run), run.once(all_scores)
    candidates = now.pairs_here(run[candidate_pairs].pairs.every(now.numbered))
    candidates = candidates[candidates["found"]]
    values = np.append(scores["score"].to_numpy(), 0)[places(keys_of(scores), keys_of(candidates))]
    ranked = candidates[["left", "right"]].assign(score=values, similarity=candidates.get("trigrams", 0))
    is_reference = (now.keys["source"] == run.project.settings.reference).to_numpy()
    best = best_in_reference(is_reference, now.serialized.originals, ranked, linkage, all_labels(run))
    return (
        now.keys.iloc[best["record"]]
        .assign(
            rank=best["rank"].to_numpy(),
            reference_id=now.keys["id"].array[best["reference"].to_numpy()],
            score=best["score"].to_numpy(float).round(_DECIMALS),
            matched=best["matched"].to_numpy(),
        )
        .reset_index(drop=True)
    )
