"""Every stage of a project, each after its inputs."""

from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.stage import Stage
from em_pipeline.engine.stages import golden, inputs, matching, publishing, reporting, resolution
from em_pipeline.engine.stages.graph_model import graph_model
from em_pipeline.engine.stages.sources import raw_tables

# What a partition computes before its commit.
RESOLVING: list[Stage] = [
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
    golden.golden_records,
]
WRITING: list[Stage] = [reporting.report, publishing.output_files]
AFTER_RECORDS = [*RESOLVING, *WRITING]


def stages(project: ProjectFolder) -> list[Stage]:
    database = [publishing.sql_tables] if project.config.outputs else []
    return [*raw_tables(project), inputs.records, *AFTER_RECORDS, *database]
