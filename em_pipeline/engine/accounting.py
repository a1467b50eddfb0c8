"""What the report says has changed: all that one command did, and nothing that an earlier one did."""

from collections import Counter
from datetime import UTC, datetime

from em_pipeline.engine.command import command_of
from em_pipeline.engine.committing import has_unwritten_results
from em_pipeline.engine.run import Run
from em_pipeline.store.manifest import Account, Manifest


def repeats_old_news(run: Run) -> bool:
    """Whether this run has read the sources, and the published report tells of an earlier command's changes."""
    last = run.before.manifest.account if run.before else None
    return bool(last and last.changes and run.may_refit and last.command != command_of(run.id))


def next_account(run: Run, manifest: Manifest) -> Account:
    now, command = datetime.now(UTC), command_of(run.id)
    if run.before is None:
        return Account(command=command, time=now, changes=None)
    last, news = run.before.manifest.account, Counter(manifest.unreported)
    since = last.time if last else None
    if last and not (has_unwritten_results(run) or repeats_old_news(run)):
        return last
    if last and last.command == command:
        if last.changes is None:
            return last
        news.update(last.changes)
        since = last.since
    return Account(command=command, time=now, since=since, changes={name: n for name, n in news.items() if n})
