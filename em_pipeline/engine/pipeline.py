"""Every stage of a project, each after its inputs."""

from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.stage import Stage
from em_pipeline.engine.stages import inputs, matching, publishing, reporting, resolution
from em_pipeline.engine.stages.graph_model import graph_model
from em_pipeline.engine.stages.sources import raw_tables

# Everything that follows from the records, each after its inputs.
AFTER_RECORDS: list[Stage] = [
    inputs.labels,
    matching.serialized_records,
    matching.fine_tuned_model,
    matching.embeddings,
    graph_model,
    matching.candidate_pairs,
    matching.pair_scores,
    matching.tuned_threshold,
    resolution.match_relation,
    resolution.entities,
    resolution.golden_records,
    reporting.report,
    publishing.output_files,
]


def stages(project: ProjectFolder) -> list[Stage]:
    database = [publishing.sql_tables] if project.config.outputs else []
    return [*raw_tables(project), inputs.records, *AFTER_RECORDS, *database]
