"""From scored pairs to matches and entities."""

from functools import partial

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import ends
from em_pipeline.core.rules import Check
from em_pipeline.engine.fit import delta
from em_pipeline.engine.promised_ids import assign_in
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, stage, table_facts
from em_pipeline.engine.stages.inputs import labels, records
from em_pipeline.engine.stages.matching import (
    all_labels,
    all_scores,
    everything,
    pair_scores,
    serialized_records,
    tuned_threshold,
)
from em_pipeline.engine.state import FORMATS, by_number, proposal
from em_pipeline.entities.conflicts import DIFFERENT
from em_pipeline.entities.ids import CHANGES
from em_pipeline.entities.linking import Linkage
from em_pipeline.entities.rulebook import Rulebook
from em_pipeline.quality.checks import LABELS_OBEYED, check_conflicts
from em_pipeline.quality.computed import ONE_ENTITY_A_RECORD, check_membership
from em_pipeline.quality.guards import RESULT_GUARDS, guard_result
from em_pipeline.quality.rule_checks import (
    NO_PLACEHOLDERS,
    RULES_COMPATIBLE,
    RULES_OBEYED,
    check_overruled,
    check_placeholders,
    check_rules,
)
from em_pipeline.records.table import key_hashes
from em_pipeline.resolving.excerpt import Excerpt
from em_pipeline.resolving.grouping import Entities, Relation
from em_pipeline.resolving.methods import method_of
from em_pipeline.resolving.rule_index import RuleIndex
from em_pipeline.store.cache import Entry

results_stage = partial(stage, group="results", kinds={"pandas"}, incremental=True, version="3")


@results_stage(
    format=FORMATS["match_relation"],
    inputs=[serialized_records, pair_scores, tuned_threshold, labels],
    depends_on=lambda run: run.config.matching.model_dump(mode="json"),
    version="5",
    rules=[LABELS_OBEYED, RULES_COMPATIBLE, NO_PLACEHOLDERS],
)
def match_relation(run: Run) -> Result[Relation]:
    """One row a matching pair. A labelled pair is here exactly when its label says so, and rules come next."""
    then: Excerpt | None = None
    if builds_on := run.builds_on(match_relation):
        proposed = run.once(proposal)
        relation, now, found, then = proposed.relation, proposed.touched, proposed.linkage, proposed.formerly
    else:
        now, link = everything(run), method_of(run.project.settings).link
        index, scores = RuleIndex.of(_rulebook(run), now), run.once(all_scores)
        found = link(now.serialized, scores, run[tuned_threshold].value, all_labels(run), rules=index.rules(now))
        relation = Relation.of(now, found, index)
        if run.before and run.before.has(serialized_records) and run.before.has(match_relation):
            then = run.before[serialized_records].everything
    facts = table_facts(found.matches) | _conflict_counts(found)
    if run.before and then is not None:
        replaced = run.before[match_relation].linkage(then)
        old, new = _between_unchanged(run, then, replaced), _between_unchanged(run, now, found)
        facts |= {"gained": len(np.setdiff1d(new, old)), "lost": len(np.setdiff1d(old, new))}
        if builds_on:
            facts["rows"] += run.before.facts(match_relation)["rows"] - len(replaced.matches)
            for name, count in _conflict_counts(replaced).items():
                facts[name] += run.before.facts(match_relation)[name] - count
    overruled, placeholders = facts["conflicts of rules"], relation.rules.placeholder_counts()
    checks = [check_conflicts(facts["conflicts"] - overruled), check_overruled(overruled)]
    return Result(relation, facts, [*checks, check_placeholders(placeholders)])


def _rulebook(run: Run) -> Rulebook:
    settings, now = run.project.settings, everything(run)
    if not (settings.same_if or settings.must_agree):
        return Rulebook()
    id_columns = {source: snapshot.id_column for source, snapshot in run[records].index.snapshots.items()}
    return Rulebook.of(settings, now.serialized.schema, now.records, id_columns)


def _conflict_counts(linkage: Linkage) -> dict[str, int]:
    reasons = linkage.conflicts["reason"]
    return {"conflicts": len(reasons), "conflicts of rules": int((reasons != DIFFERENT).sum())}


def _between_unchanged(run: Run, excerpt: Excerpt, linkage: Linkage) -> np.ndarray:
    """A name for each match between two records that this run left as they were."""
    change, names = run.once(delta), excerpt.numbered.given.newest(excerpt.numbers, "key_hash")["key_hash"]
    is_unchanged = ~np.isin(names, np.append(key_hashes(change.arrived.keys), key_hashes(change.gone)))
    left, right = ends(linkage.matches)
    return (names[left] + names[right])[is_unchanged[left] & is_unchanged[right]]


def _guard_entities(run: Run, entry: Entry) -> list[Check]:
    before = run.before.facts(entities) if run.before else None
    if before and not run.may_refit:  # a partition may well bring many records that match nothing
        before = before | {"match_rate": before["match_rate"] * min(1, before["rows"] / max(entry.facts["rows"], 1))}
    return guard_result(entry.facts, before, run.config.guards)


@results_stage(
    format=FORMATS["entities"],
    inputs=[records, match_relation],
    rules=[ONE_ENTITY_A_RECORD, RULES_OBEYED, *RESULT_GUARDS],
    guard=_guard_entities,
)
def entities(run: Run) -> Result[Entities]:
    """One row a record, with the id of its entity. Ids carry over from the last published run, and are never reused."""
    if run.builds_on(entities):
        found, now = run.once(proposal).entities, run.once(proposal).touched
    else:
        now = everything(run)
        current = now.keys.assign(group=run[match_relation].groups.newest(now.numbers)["group"])
        earlier = (run.before.entity_ids(), run.before.manifest.next_entity_id) if run.before else (None, 1)
        found = Entities.numbered(now, assign_in(run, current, *earlier))
    sizes, changes = found.census.sizes, found.changes["change"].value_counts()
    count = sum(size * how_many for size, how_many in sizes.items())
    facts = table_facts(found.reassigned) | {
        "rows": count,
        "entities": sum(sizes.values()),
        "match_rate": round((count - sizes.get(1, 0)) / max(count, 1), 6),
        "largest_entity": max(sizes, default=0),
        **{change: int(changes.get(change, 0)) for change in CHANGES},
    }
    membership = check_membership(count, run.entry(records).facts["rows"])
    return Result(found, facts, [membership, _check_rules(run, now, found)])


def _check_rules(run: Run, assigned: Excerpt, found: Entities) -> Check:
    relation, settings = run[match_relation], run.project.settings
    if not (relation.rules or settings.reference or settings.duplicates):
        return RULES_OBEYED.outcome()
    rules = relation.rules.rules(assigned).with_sources(assigned.serialized, settings)
    known = assigned.pairs_here(by_number(run[labels], assigned.numbered))
    return check_rules(found.of(assigned.numbers), rules, known)


def all_entity_ids(run: Run) -> pd.DataFrame:
    return everything(run).keys.assign(entity_id=run[entities].of(everything(run).numbers))
