"""A project's results in a few plain lines."""

import os
from pathlib import Path

import click

from em_pipeline.api.project import RunSummary
from em_pipeline.engine.accuracy import measured_accuracy
from em_pipeline.engine.published import Published
from em_pipeline.quality.evaluation import Evaluation
from em_pipeline.store.accuracy import HOW_TO_MEASURE, OUTDATED, MeasuredAccuracy


def show_run(summary: RunSummary) -> None:
    for warning in summary.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if not summary.changed:
        click.echo("Nothing has changed since the last run.")
    click.echo("\n".join(counts(summary.published)))
    click.echo(_threshold(summary.published))
    click.echo("\n".join(measurement(measured_accuracy(summary.published.project, summary.published.manifest.stages))))
    click.echo(f"The results are in {short(summary.published.project.store.output)}/")


def counts(published: Published) -> list[str]:
    stages = published.manifest.stages
    entities, matches = stages["entities"].facts, stages["match_relation"].facts["rows"]
    totals = f"Records: {entities['rows']:,}. Matches: {matches:,}. Entities: {entities['entities']:,}."
    return [totals, *_between_and_within(published)]


def accuracy(found: Evaluation) -> str:
    return f"precision {found.precision:.1%}, recall {found.recall:.1%}, F1 {found.f1:.1%}"


def measurement(audited: MeasuredAccuracy | None) -> list[str]:
    if audited is None:
        return [HOW_TO_MEASURE]
    precision, recall = (share or "not measured" for share in (audited.precision, audited.recall))
    undecided = f", and {audited.undecided:,} passed over" * bool(audited.undecided)
    has_figures = audited.precision or audited.recall
    lines = [
        f"Precision {precision}, recall {recall}, with 95% intervals."
        if has_figures
        else "There was no match to measure.",
        f"Audited on {audited.time.astimezone():%Y-%m-%d} for {audited.run}: {audited.answered:,} answers{undecided}.",
    ]
    return lines + [OUTDATED] * audited.outdated


def short(path: Path) -> str:
    return min(os.path.relpath(path), str(path), key=len)


def _between_and_within(published: Published) -> list[str]:
    """So that the copies inside a source are not taken for matches between sources."""
    facts = published.manifest.stages["report"].facts if "report" in published.manifest.stages else {}
    between, within = facts.get("matches between sources", 0), facts.get("matches within sources", 0)
    if not within or len(published.project.config.sources) == 1:
        return []
    return [f"Matches between sources: {between:,}. Inside one source: {within:,}."]


def _threshold(published: Published) -> str:
    facts = published.manifest.stages["tuned_threshold"].facts
    line = f"A pair matches from a score of {facts['value']:.2f}"
    if not facts["measured_on"] or facts["precision"] is None:
        return f"{line}."
    figures = Evaluation(facts["precision"], facts["recall"], facts["f1"])
    return f"{line}: {accuracy(figures)} on the {facts['measured_on']:,} labelled pairs."
