"""The report, which output_files publishes with the tables."""

from collections import Counter

from em_pipeline.engine.committing import TOTALS, UNCOMPARED, unreported
from em_pipeline.engine.findings import findings_of
from em_pipeline.engine.formats import Format
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, stage
from em_pipeline.engine.stages.inputs import labels, records
from em_pipeline.engine.stages.matching import pair_scores, serialized_records, tuned_threshold
from em_pipeline.engine.stages.resolution import entities, match_relation
from em_pipeline.entities.ids import CHANGES
from em_pipeline.quality.computed import PAGE_RULES, check_page
from em_pipeline.reporting.changes import Changes
from em_pipeline.reporting.report import render_report

FILE_NAME = "report.html"
PAGE = Format(
    save=lambda page, folder: (folder / FILE_NAME).write_bytes(page),
    load=lambda folder, _: (folder / FILE_NAME).read_bytes(),
)
INPUTS = [records, labels, serialized_records, pair_scores, tuned_threshold, match_relation, entities]


@stage(
    group="results", kinds={"html"}, format=PAGE, version="3", inputs=INPUTS, rules=PAGE_RULES, output_file=FILE_NAME
)
def report(run: Run) -> Result[bytes]:
    """The run, for a person: one page with what was matched, how surely, and what changed."""
    warnings = [check.problem for source in INPUTS for check in run.entry(source).checks if check.problem]
    page = render_report(findings_of(run), _changes(run) if run.before else None, warnings).encode()
    return Result(page, {"bytes": len(page)}, check_page(page))


def _changes(run: Run) -> Changes:
    news = Counter(unreported(run))
    now = {name: run.entry(of).facts[fact] for name, (of, fact) in TOTALS.items()}
    totals = {name: (total - news[name], total) for name, total in now.items()}
    gained, lost = (None, None) if news[UNCOMPARED] else (news["gained"], news["lost"])
    return Changes(totals, {kind: news[kind] for kind in CHANGES}, news["new or edited"], gained, lost)
