"""The checks on `matching.same_if`, `must_agree` and `reference`. Dagster keeps their messages, which hold no value."""

from collections import Counter

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, ends, pair_keys
from em_pipeline.core.rules import Check, Rule, listed
from em_pipeline.entities.clustering import components
from em_pipeline.entities.conflicts import disagreeing_pairs
from em_pipeline.entities.rules import Rules

RULES_OBEYED = Rule(
    name="rules_obeyed",
    description="Every entity obeys same_if, must_agree and the reference, unless something of higher rank says not.",
)
RULES_COMPATIBLE = Rule(
    name="rules_compatible", description="No rule is overruled, or parts exact copies.", blocking=False
)
NO_PLACEHOLDERS = Rule(name="no_placeholders", description="No same_if value is a placeholder.", blocking=False)


def check_rules(entity_ids: Positions, rules: Rules, labels: pd.DataFrame) -> Check:
    """Looks only at the finished entities. One in which "same" labels themselves break a rule is excused from it."""
    answered = components(len(entity_ids), *ends(labels[labels["same"]]))
    broken = Counter[str]()
    for agreement in rules.agreements:
        mixed, excused = (entity_ids[disagreeing_pairs(agreement, of)["left"]] for of in (entity_ids, answered))
        broken[agreement.reason] += len(np.setdiff1d(mixed, excused))
    broken.update(_parted_without_cause(entity_ids, rules, labels))
    faults = [f"{count:,} of `{rule}`" for rule, count in broken.items() if count]
    problem = f"The entities break rules, so they are not published: {listed(faults)}. This is a fault of em-pipeline."
    return RULES_OBEYED.outcome(problem if faults else None)


def _parted_without_cause(entity_ids: Positions, rules: Rules, labels: pd.DataFrame) -> pd.Series:
    """The rule of each `same_if` pair between two entities that neither a label nor another rule keeps apart."""
    groups, (left, right) = pd.factorize(entity_ids)[0], ends(rules.same)
    parted = rules.same[groups[left] != groups[right]]
    between, different = (pair_keys(*(groups[end] for end in ends(of))) for of in (parted, labels[~labels["same"]]))
    return parted["reason"][~np.isin(between, different) & (rules.forbidding(groups, *ends(parted)) == "")]


def check_overruled(count: int) -> Check:
    problem = f"Pairs on which a rule clashes with a label, another rule or exact copies: {count:,}. See conflicts.csv."
    return RULES_COMPATIBLE.outcome(problem if count else None)


def check_placeholders(counts: Counter[str]) -> Check:
    """`counts` are by rule."""
    found = [f"{count:,} of `{rule}`" for rule, count in sorted(counts.items())]
    return NO_PLACEHOLDERS.outcome(f"Placeholders, on which nothing is merged: {listed(found)}." if found else None)
