"""The report, which output_files publishes with the tables."""

from typing import TYPE_CHECKING

import numpy as np

from em_pipeline.engine.fit import unchanged_records
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Format, Result, stage
from em_pipeline.engine.stages.inputs import labels, records
from em_pipeline.engine.stages.matching import pair_scores, serialized_records, tuned_threshold
from em_pipeline.engine.stages.resolution import entities, match_relation

if TYPE_CHECKING:
    from em_pipeline.reporting.changes import Changes

FILE_NAME = "report.html"
PAGE = Format(
    save=lambda page, folder: (folder / FILE_NAME).write_bytes(page),
    load=lambda folder, _: (folder / FILE_NAME).read_bytes(),
)
INPUTS = [records, labels, serialized_records, pair_scores, tuned_threshold, match_relation, entities]
TOTALS = {
    "records": (entities, "rows"),
    "labelled pairs": (labels, "rows"),
    "matching pairs": (match_relation, "rows"),
    "entities": (entities, "entities"),
}


@stage(group="results", kinds={"html"}, format=PAGE, inputs=INPUTS, output_file=FILE_NAME)
def report(run: Run) -> Result[bytes]:
    """The run, for a person: one page with what was matched, how surely, and what changed."""
    from em_pipeline.explaining.findings import Findings
    from em_pipeline.reporting.report import render_report

    warnings = [check.problem for source in INPUTS for check in run.entry(source).checks if check.problem]
    page = render_report(Findings.of(run), _changes(run), warnings).encode()
    return Result(page, {"bytes": len(page)})


def _changes(run: Run) -> "Changes | None":
    from em_pipeline.reporting.changes import Changes

    if (before := run.before) is None:
        return None
    published, news = before.manifest.stages, run[entities].changes
    totals = {name: (before.facts(of)[fact], run.entry(of).facts[fact]) for name, (of, fact) in TOTALS.items()}
    same_records = run.entry(records).version == published[records.name].version
    return Changes.of(
        totals,
        news.iloc[:0] if run.entry(entities) == published[entities.name] else news,
        np.arange(len(run[records].records)) if same_records else run.once(unchanged_records),
        before[match_relation].matches if before.has(match_relation) else None,
        run[match_relation].matches,
    )
