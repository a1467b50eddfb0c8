"""From entities to golden records."""

from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, table_facts
from em_pipeline.engine.stages.inputs import records
from em_pipeline.engine.stages.matching import everything, serialized_records
from em_pipeline.engine.stages.resolution import entities, results_stage
from em_pipeline.engine.state import FORMATS, proposal
from em_pipeline.entities import golden
from em_pipeline.resolving.golden_table import Golden


@results_stage(
    format=FORMATS["golden_records"],
    inputs=[records, serialized_records, entities],
    depends_on=lambda run: run.config.golden.model_dump(mode="json"),
)
def golden_records(run: Run) -> Result[Golden]:
    """One row an entity, with the best value that its records have for each column."""
    settings = run.config.golden
    if run.before and run.builds_on(golden_records):
        merged, facts = run.once(proposal).golden(settings), run.before.facts(golden_records)
    else:
        now, fields = everything(run), run[serialized_records].layout.fields.counterparts
        formats = golden.date_formats(now.records, fields, settings)
        table = golden.golden_records(now.records, run[entities].of(now.numbers), fields, settings, formats)
        merged, facts = Golden.of(table, formats), table_facts(table)
    return Result(merged, facts | {"rows": run.entry(entities).facts["entities"]})
