"""What can be said of partitions without changing anything: their files' figures and faults, and how they fared."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from em_pipeline.core.rules import Check, Rule
from em_pipeline.engine.applying import RefusedError, rows_of
from em_pipeline.engine.run import Run
from em_pipeline.store.ledger_entries import is_named_as_a_batch
from em_pipeline.store.partitions import Partition, State

ROWS_VALID = Rule(
    name="rows_valid", description="The file can be read, has sound ids, and meets its source's columns and rules."
)
ACCEPTED = Rule(name="accepted", description="The partition is in the results, or has been given up.")
HOW_TO_MEND = "Mend the file where it lies and backfill the partition, or send it again, or delete it to give it up."


@dataclass(frozen=True)
class Inspection:
    state: State | None  # None if no file has arrived under the key
    facts: dict[str, Any]
    rows_valid: Check
    accepted: Check

    def problem(self, must_be_applied: bool) -> str | None:
        return self.accepted.problem if must_be_applied or self.state is None else None


def inspect(run: Run, keys: Collection[str]) -> dict[str, Inspection]:
    """In order of arrival, and then the keys that no file has."""
    wanted = set(keys)
    found = {old.key: _inspect(run, old, state) for old, state in run.project.partitions(wanted)}
    for key in sorted(wanted - found.keys()):
        if is_named_as_a_batch(key):  # retired since the run was asked for
            found[key] = Inspection("applied", {}, ROWS_VALID.outcome(), ACCEPTED.outcome())
            continue
        problem = f"No file has arrived as the partition {key}. Put one in inbox/<source>/, or delete the key."
        found[key] = Inspection(None, {}, ROWS_VALID.outcome(problem), ACCEPTED.outcome(problem))
    return found


def _inspect(run: Run, partition: Partition, state: State) -> Inspection:
    path = run.project.ledger.path(partition)
    facts: dict[str, Any] = {"path": str(path), "arrived": partition.arrived.isoformat("T", "seconds")}
    rows_valid = ROWS_VALID.outcome()
    if path.is_file():
        try:
            rows = rows_of(run, partition, accept=run.accept or state == "applied")
        except RefusedError as error:
            rows_valid = ROWS_VALID.outcome(f"{error} {HOW_TO_MEND}")
        else:
            facts |= {"rows": len(rows.table), "deletions": int(rows.deleted.sum())}
            if rows.warnings:
                rows_valid = Check(name=ROWS_VALID.name, blocking=False, problem=" ".join(rows.warnings))
    problems = {
        "refused": f"The partition {partition.key} was refused. {partition.refusal}",
        "waiting": f"The partition {partition.key} is waiting. {run.error or ''}".strip(),
    }
    return Inspection(state, facts, rows_valid, ACCEPTED.outcome(problems.get(state)))
