"""The names of fields and columns in pipeline.yaml, checked before the models are fitted.

Rules and golden settings are used only after the scoring, which may take hours.
"""

from em_pipeline.engine.run import Run
from em_pipeline.engine.stages.inputs import records
from em_pipeline.entities.golden_columns import check_golden_names, golden_columns
from em_pipeline.entities.rulebook import check_rule_names
from em_pipeline.records.serialized import Layout


def check_names(run: Run, layout: Layout) -> None:
    columns = [column for of_source in layout.columns.values() for column in of_source]
    ids = [snapshot.id_column for snapshot in run[records].index.snapshots.values() if snapshot.id_column]
    check_rule_names(run.project.settings, layout.fields, columns + ids)
    check_golden_names(run.config.golden, golden_columns(layout.columns, layout.fields), layout.sources)
