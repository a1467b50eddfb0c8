"""From scored pairs to matches, entities and golden records."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from em_pipeline.core.rules import Check
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import ARRAY, FRAME, Format, Result, stage, table_facts
from em_pipeline.engine.stages.inputs import labels, records
from em_pipeline.engine.stages.matching import pair_scores, serialized_records, tuned_threshold
from em_pipeline.entities import golden
from em_pipeline.entities.ids import Assignment, assign_ids
from em_pipeline.quality.checks import LABELS_OBEYED, check_conflicts
from em_pipeline.quality.guards import RESULT_GUARDS, guard_result
from em_pipeline.store.cache import Entry


class Relation(NamedTuple):
    matches: pd.DataFrame
    groups: np.ndarray
    conflicts: pd.DataFrame


def _save_relation(relation: Relation, folder: Path) -> None:
    relation.matches.to_parquet(folder / "matches.parquet")
    relation.conflicts.to_parquet(folder / "conflicts.parquet")
    ARRAY.save(relation.groups, folder)


def _load_relation(folder: Path, project: ProjectFolder) -> Relation:
    matches, conflicts = (pd.read_parquet(folder / f"{name}.parquet") for name in ("matches", "conflicts"))
    return Relation(matches, ARRAY.load(folder, project), conflicts)


def _save_assignment(assignment: Assignment, folder: Path) -> None:
    ARRAY.save(assignment.entity_ids, folder)
    FRAME.save(assignment.changes, folder)
    (folder / "next_id.txt").write_text(str(assignment.next_id))


def _load_assignment(folder: Path, project: ProjectFolder) -> Assignment:
    next_id = int((folder / "next_id.txt").read_text())
    return Assignment(ARRAY.load(folder, project), FRAME.load(folder, project), next_id)


@stage(
    group="results",
    kinds={"pandas"},
    format=Format(_save_relation, _load_relation),
    incremental=True,
    inputs=[serialized_records, pair_scores, tuned_threshold, labels],
    depends_on=lambda run: run.config.matching.model_dump(mode="json"),
    rules=[LABELS_OBEYED],
)
def match_relation(run: Run) -> Result[Relation]:
    """One row a matching pair. A labelled pair is here exactly when its label says so."""
    from em_pipeline.entities.linking import link

    threshold = run[tuned_threshold].value
    found = link(run[serialized_records], run[pair_scores].scores, threshold, run[labels], run.project.settings)
    facts = table_facts(found.matches) | {"conflicts": len(found.conflicts)}
    return Result(
        Relation(found.matches, found.groups, found.conflicts), facts, [check_conflicts(len(found.conflicts))]
    )


def _guard_entities(run: Run, entry: Entry) -> list[Check]:
    before = run.before.facts(entities) if run.before else None
    if before and not run.may_refit:  # a partition may well bring many records that match nothing
        before = before | {"match_rate": before["match_rate"] * min(1, before["rows"] / max(entry.facts["rows"], 1))}
    return guard_result(entry.facts, before, run.config.guards)


@stage(
    group="results",
    kinds={"pandas"},
    format=Format(_save_assignment, _load_assignment),
    incremental=True,
    inputs=[records, match_relation],
    rules=RESULT_GUARDS,
    guard=_guard_entities,
)
def entities(run: Run) -> Result[Assignment]:
    """One row a record, with the id of its entity. Ids carry over from the last published run, and are never reused."""
    current = run[records].records.keys.assign(group=run[match_relation].groups)
    if run.before:
        assignment = assign_ids(current, run.before.entity_ids(), run.before.manifest.next_entity_id)
    else:
        assignment = assign_ids(current, None, 1)
    sizes = np.unique(assignment.entity_ids, return_counts=True)[1]
    changes = assignment.changes["change"].value_counts()
    facts = table_facts(current[["source", "id"]].assign(entity_id=0)) | {
        "entities": len(sizes),
        "match_rate": round(float(sizes[sizes > 1].sum() / max(len(current), 1)), 6),
        "largest_entity": int(sizes.max(initial=0)),
        **{change: int(changes.get(change, 0)) for change in ("created", "merged", "split", "retired")},
    }
    return Result(assignment, facts)


@stage(
    group="results",
    kinds={"pandas"},
    format=FRAME,
    incremental=True,
    inputs=[records, serialized_records, entities],
    depends_on=lambda run: run.config.golden.model_dump(mode="json"),
)
def golden_records(run: Run) -> Result[pd.DataFrame]:
    """One row an entity, with the best value that its records have for each column."""
    fields = run[serialized_records].schema.counterparts
    table = golden.golden_records(run[records].records, run[entities].entity_ids, fields, run.config.golden)
    return Result(table, table_facts(table))
