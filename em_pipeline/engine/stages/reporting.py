"""The report, which output_files publishes with the tables. It reads the values of only the records that it shows."""

import numpy as np
import pyarrow.compute as pc

from em_pipeline.core.memory import release_files
from em_pipeline.engine.accuracy import accuracy_facts, measured_accuracy
from em_pipeline.engine.findings import findings_of
from em_pipeline.engine.formats import stored
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, Stage, stage
from em_pipeline.engine.stages.golden import golden_records
from em_pipeline.engine.stages.inputs import labels, records
from em_pipeline.engine.stages.matching import pair_scores, serialized_records, tuned_threshold
from em_pipeline.engine.stages.resolution import entities, match_relation
from em_pipeline.engine.state import by_number
from em_pipeline.explaining.findings import Key
from em_pipeline.quality.computed import PAGE_RULES, check_page
from em_pipeline.reporting.details import Details
from em_pipeline.reporting.outline import GONE, Outline
from em_pipeline.reporting.report import Report
from em_pipeline.resolving.excerpt import Excerpt
from em_pipeline.store.accuracy import MeasuredAccuracy

FILE_NAME = "report.html"
MATCHING: list[Stage] = [records, labels, serialized_records, pair_scores, tuned_threshold]


def _accuracy(run: Run) -> MeasuredAccuracy | None:
    return measured_accuracy(run.project, run.entries)


@stage(
    group="results",
    kinds={"html"},
    format=stored(Report),
    version="7",
    inputs=[*MATCHING, match_relation, entities, golden_records],
    depends_on=lambda run: (accuracy := _accuracy(run)) and accuracy.model_dump(mode="json"),
    rules=PAGE_RULES,
    output_file=FILE_NAME,
)
def report(run: Run) -> Result[Report]:
    """The results, for a person: one page with what was matched, what changed, and how accurate it was found to be."""
    outline = _outline(run)
    counts, details = outline.counts(), _details(run, Details(outline))
    made = Report(counts=counts, threshold=outline.threshold, accuracy=_accuracy(run), details=details)
    facts = {
        "matches between sources": counts.matches_between_sources,
        "matches within sources": counts.matches_within_sources,
    }
    return Result(made, facts | accuracy_facts(made.accuracy), check_page(details.encode()))


def _outline(run: Run) -> Outline:
    numbered, relation = run[serialized_records], run[match_relation]
    numbers = np.arange(len(numbered))
    live = numbers[numbered.are_live(numbers)]
    entity_ids = np.full(len(numbers), GONE)
    entity_ids[live] = run[entities].of(live)
    scores = run[pair_scores].every(numbered)
    return Outline(
        sources=numbered.layout.sources,
        searched_within_sources=numbered.layout.deduplicate,
        source_numbers=numbered.sources(numbers),
        entity_ids=entity_ids,
        matches=relation.led_by(relation.matches, live),
        scores=scores.loc[scores["found"], ["left", "right", "score"]],
        labels=by_number(run[labels], numbered),
        threshold=run[tuned_threshold].value,
    )


def _details(run: Run, details: Details) -> str:
    numbered = run[serialized_records]
    keys = [Key(*key) for key in Excerpt(numbered, details.shown, among=None).keys.itertuples(index=False)]
    findings = findings_of(run, around=keys or None)
    positions = dict(zip(details.shown.tolist(), map(findings.position, keys), strict=True))

    def has_value(part: int) -> np.ndarray:
        release_files()
        return pc.binary_length(numbered.compared.column(f"value{part}")).to_numpy() > 0

    together = [group["columns"] for group in run.entry(golden_records).facts["together"]]
    return details.html(findings, positions, has_value, together)
