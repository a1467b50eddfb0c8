"""From an audit's answers to its figures. They describe the results that were sampled, and are never carried over to
later ones, which have been taught these very pairs."""

from collections.abc import Mapping
from datetime import UTC, datetime

from em_pipeline.auditing.estimation import precision, recall
from em_pipeline.core.errors import PipelineError
from em_pipeline.store.accuracy import MeasuredAccuracy
from em_pipeline.store.answers import Label
from em_pipeline.store.audits import Audit, Audits, Pair

FEWEST_ANSWERS = 20  # so that an audit that has only begun does not replace a finished one


def record_labels(audits: Audits, audit: Audit, labels: Mapping[Pair, Label | None]) -> Audit:
    """Returns the audit as it now is, measured anew. Labels of other pairs than its own count for nothing."""
    with audits.changing() as kept:
        current = next((other for other in kept if other.drawn == audit.drawn), None)
        if current is None:
            raise PipelineError(f"{audits.path} no longer holds this audit. Start `em-pipeline audit` again.")
        changed = [pair for pair in current.pairs if labels.get(pair.records, pair.label) != pair.label]
        for pair in changed:
            pair.label = labels[pair.records]
        if changed:
            current.accuracy = measured(current)
    return current


def measured(audit: Audit) -> MeasuredAccuracy | None:
    """None while there are too few answers."""
    matches, misses = audit.tallies(matched=True), audit.tallies(matched=False)
    answered = sum(tally.answered for tally in matches + misses)
    if not answered or (answered < FEWEST_ANSWERS and len(audit.reached) < len(audit.pairs)):
        return None
    return MeasuredAccuracy(
        precision=precision(matches),
        recall=recall(matches, misses),
        time=datetime.now(UTC),
        run=audit.run,
        answered=answered,
        undecided=len(audit.reached) - answered,
    )
