"""From entities to golden records."""

import numpy as np

from em_pipeline.config.golden import GoldenSettings
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, table_facts
from em_pipeline.engine.stages.inputs import records
from em_pipeline.engine.stages.matching import everything, serialized_records
from em_pipeline.engine.stages.resolution import entities, results_stage
from em_pipeline.engine.state import FORMATS, proposal
from em_pipeline.entities.golden import COUNT_COLUMN
from em_pipeline.quality.results import ONE_ROW_AN_ENTITY, check_golden
from em_pipeline.resolving.golden_table import Golden


def _settings(run: Run) -> GoldenSettings:
    return run.config.golden.trusting(run.config.matching.reference)


@results_stage(
    format=FORMATS["golden_records"],
    inputs=[records, serialized_records, entities],
    depends_on=lambda run: _settings(run).model_dump(mode="json"),
    version="7",
    rules=[ONE_ROW_AN_ENTITY],
)
def golden_records(run: Run) -> Result[Golden]:
    """One row an entity, with the best value that its records have for each column."""
    settings = _settings(run)
    if run.before and run.builds_on(golden_records):
        proposed, facts = run.once(proposal), run.before.facts(golden_records)
        golden = proposed.golden(settings)
        touched = np.union1d(proposed.former_ids["entity_id"], proposed.assignment.entity_ids)
        then, now = proposed.before.golden.sizes(touched), golden.sizes(touched)
        rows, merged = facts["rows"] + len(now) - len(then), facts["records"] + now.sum() - then.sum()
    else:
        golden = Golden.of(everything(run), run[entities].of(everything(run).numbers), settings)
        together = [{"columns": ", ".join(names), "rule": rule} for names, rule in golden.plan.groups if len(names) > 1]
        facts = table_facts(next(golden.slices())) | {"together": together}
        rows, merged = len(golden.rows), golden.rows.column(COUNT_COLUMN).sum()
    check = check_golden(rows, merged, run.entry(entities).facts["entities"], run.entry(records).facts["rows"])
    return Result(golden, facts | {"rows": rows, "records": int(merged)}, [check])
