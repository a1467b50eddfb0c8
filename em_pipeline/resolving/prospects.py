"""The entities, as they stand, that each of a proposal's new records would join or might belong to.

Each is given by a record of its own: a table of `number` and `score`, and of `arrival`, the new record's number.
"""

import numpy as np
import pandas as pd

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import Positions, ends, touching
from em_pipeline.entities.clustering import components
from em_pipeline.entities.possible import lowest_possible, possible_pairs
from em_pipeline.entities.rules import Rules
from em_pipeline.resolving.proposal import Proposal
from em_pipeline.resolving.rescoring import LEAST_RIVAL

_NO_NUMBERS = np.empty(0, np.int64)
_NOBODY = pd.DataFrame({"number": _NO_NUMBERS, "arrival": _NO_NUMBERS, "score": np.empty(0, np.float32)})


def matched_records(proposal: Proposal, settings: MatchingSettings) -> pd.DataFrame:
    """The record may draw a member out of an entity that a rule bars it from. That entity is not among these."""
    if not _has_a_partner(proposal, proposal.before.threshold.value):
        return _NOBODY
    matches = _own(proposal, proposal.linkage.matches)
    if (rules := _rules(proposal, settings)).agreements:
        matches = matches[rules.forbidding(_standing_groups(proposal), *ends(matches)) == ""]
    return _partners(proposal, matches)


def possible_records(proposal: Proposal, settings: MatchingSettings) -> pd.DataFrame:
    """With a `reason`, as in possible_matches. The entities of `matched_records` are among these too."""
    threshold = proposal.before.threshold.value
    if not _has_a_partner(proposal, lowest_possible(threshold)):
        return _NOBODY.assign(reason=pd.Series(dtype="str"))
    own_scores = proposal.scores.columns_touching(proposal.change.fresh, proposal.records)
    scores, labels = map(proposal.touched.pairs_here, (own_scores, proposal.labels))
    pairs = possible_pairs(scores, threshold, labels, _standing_groups(proposal), _rules(proposal, settings))
    return _partners(proposal, _own(proposal, pairs))


def scored_records(proposal: Proposal, _: MatchingSettings) -> pd.DataFrame:
    """Every record that it was compared with in full."""
    scores = proposal.scores.touching(proposal.change.fresh, proposal.records)
    left, right = (end.astype(np.int64) for end in ends(scores))
    found = pd.DataFrame({"number": left, "arrival": right, "score": scores["score"].to_numpy()})
    return found[left < len(proposal.before.records)]


def are_entangled(proposal: Proposal) -> np.ndarray:
    """For each new record, whether another may have changed its answer: by matching it, or as a rival for a record
    that it was compared with, or for one that a likely pair, a rule or an entity leads to."""
    if len(fresh := proposal.change.fresh) == 1:
        return np.zeros(1, bool)
    touched, groups = proposal.touched, _standing_groups(proposal)
    scores = touched.pairs_here(proposal.scores.columns_touching(touched.numbers, proposal.records))
    matter = scores[(scores["score"].to_numpy() >= LEAST_RIVAL) | touching(scores, _is_new(proposal))]
    links = [ends(matter), ends(proposal.touched_rules.same), (np.arange(len(touched)), touched.serialized.originals)]
    left, right = (groups[np.concatenate(side)] for side in zip(*links, strict=True))
    reaches = components(len(touched), left, right)[groups[touched.positions(fresh)]]
    return np.bincount(reaches)[reaches] > 1


def _has_a_partner(proposal: Proposal, least: float) -> bool:
    return len(proposal.rules.stirred) > 1 or bool((proposal.new_scores["score"].to_numpy() >= least).any())


def _rules(proposal: Proposal, settings: MatchingSettings) -> Rules:
    return proposal.touched_rules.with_sources(proposal.touched.serialized, settings)


def _is_new(proposal: Proposal) -> np.ndarray:
    return proposal.touched.numbers >= len(proposal.before.records)


def _standing_groups(proposal: Proposal) -> Positions:
    """The entities before the change, and each new record by itself."""
    is_new, entity_ids = _is_new(proposal), -1 - np.arange(len(proposal.touched))
    entity_ids[~is_new] = proposal.before.entities.of(proposal.touched.numbers[~is_new])
    return pd.factorize(entity_ids)[0]


def _own(proposal: Proposal, pairs: pd.DataFrame) -> pd.DataFrame:
    is_new, (left, right) = _is_new(proposal), ends(pairs)
    return pairs[is_new[left] != is_new[right]]


def _partners(proposal: Proposal, own: pd.DataFrame) -> pd.DataFrame:
    one, other = (proposal.touched.numbers[end] for end in ends(own))
    numbers = {"number": np.minimum(one, other), "arrival": np.maximum(one, other)}
    return pd.DataFrame(numbers | {name: own[name].array for name in own.columns.drop(["left", "right"])})
