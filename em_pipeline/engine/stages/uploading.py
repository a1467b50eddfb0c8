"""The copy of output/ in an object store."""

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, stage
from em_pipeline.engine.stages.publishing import is_published, output_files
from em_pipeline.store.remote.output_copy import copy_output


@stage(group="published", kinds={"s3"}, format=None, inputs=[output_files])
def bucket_files(run: Run) -> Result[bool]:
    """The files of output/ in a bucket, replaced one by one. If that fails, the next run tries again."""
    assert run.config.outputs and run.config.outputs.path
    if not is_published(run):
        raise PipelineError("output_files is out of date. Materialize it too, or use `em-pipeline run`.")
    published, bucket = run.project.published(), run.project.bucket(run.config.outputs.path, "outputs.path")
    manifest = published.manifest
    has_news = copy_output(bucket, published.folder, manifest.output.files, manifest.generation)
    return Result(has_news, {"generation": manifest.generation, "address": bucket.address})
