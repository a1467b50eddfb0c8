"""Telling Dagster that an audit's figures were written to output/, which happens outside any run."""

from collections.abc import Mapping

import dagster as dg

from em_pipeline.assets.graph import asset_key
from em_pipeline.assets.metadata import as_metadata, links_to
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.run import Outcome
from em_pipeline.engine.stage import Stage
from em_pipeline.resources.instance import open_instance


def report_outcomes(project: ProjectFolder, outcomes: Mapping[Stage, Outcome]) -> None:
    with open_instance(project) as instance:
        for stage, outcome in outcomes.items():
            materialization = dg.AssetMaterialization(
                asset_key(stage, prefix=()),
                description="Updated by an audit.",
                metadata=as_metadata(outcome.facts) | links_to(stage, project.store.output),
                tags={"dagster/data_version": outcome.version} if outcome.version else None,
            )
            instance.report_runless_asset_event(materialization)
