"""A project's results in a few plain lines."""

import os
from pathlib import Path

import click

from em_pipeline.api.project import RunSummary
from em_pipeline.engine.published import Published
from em_pipeline.quality.evaluation import Evaluation


def show_run(summary: RunSummary) -> None:
    for warning in summary.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if not summary.changed:
        click.echo("Nothing has changed since the last run.")
    click.echo(counts(summary.published))
    click.echo(_threshold(summary.published))
    click.echo(f"The results are in {short(summary.published.project.store.output)}/")


def counts(published: Published) -> str:
    stages = published.manifest.stages
    entities, matches = stages["entities"].facts, stages["match_relation"].facts["rows"]
    return f"Records: {entities['rows']:,}. Matches: {matches:,}. Entities: {entities['entities']:,}."


def accuracy(found: Evaluation) -> str:
    return f"precision {found.precision:.1%}, recall {found.recall:.1%}, F1 {found.f1:.1%}"


def short(path: Path) -> str:
    return min(os.path.relpath(path), str(path), key=len)


def _threshold(published: Published) -> str:
    facts = published.manifest.stages["tuned_threshold"].facts
    line = f"A pair matches from a score of {facts['value']:.2f}"
    if not facts["measured_on"] or facts["precision"] is None:
        return f"{line}."
    figures = Evaluation(facts["precision"], facts["recall"], facts["f1"])
    return f"{line}: {accuracy(figures)} on the {facts['measured_on']:,} labelled pairs."
