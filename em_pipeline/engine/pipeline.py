"""Every stage of a project, each after its inputs."""

from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.stage import Stage
from em_pipeline.engine.stages import golden, inputs, matching, publishing, reporting, resolution
from em_pipeline.engine.stages.graph_model import graph_model
from em_pipeline.engine.stages.sources import raw_tables
from em_pipeline.engine.stages.uploading import bucket_files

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
    return [*raw_tables(project), inputs.records, *AFTER_RECORDS, *copies(project)]


def copies(project: ProjectFolder) -> list[Stage]:
    """The stages that send output/ elsewhere."""
    outputs = project.config.outputs
    targets = {publishing.sql_tables: outputs.url, bucket_files: outputs.path} if outputs else {}
    return [stage for stage, target in targets.items() if target]
