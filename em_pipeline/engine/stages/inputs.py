"""What the matcher is given: the current records, and what people have said about pairs of them."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.rules import Check
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import FRAME, Format, Result, stage, table_facts
from em_pipeline.engine.stages.sources import raw_tables, snapshot_of
from em_pipeline.quality.checks import CONSISTENT, IDS_KNOWN, PAIR, check_labels
from em_pipeline.quality.guards import SOURCES_KEPT, guard_sources
from em_pipeline.reading.pairs import read_pairs
from em_pipeline.records.log import RecordLog
from em_pipeline.store.cache import Entry
from em_pipeline.store.files import content_digest, digest
from em_pipeline.store.log import LogIndex

LOG = Format(
    save=lambda log, folder: (folder / "log.json").write_text(log.index.model_dump_json(), "utf-8"),
    load=lambda folder, project: project.log(LogIndex.model_validate_json((folder / "log.json").read_bytes())),
)


def _guard_records(run: Run, _: Entry) -> list[Check]:
    return [guard_sources(list(run.config.sources), list(run.before.manifest.log.snapshots) if run.before else [])]


@stage(group="sources", kinds={"parquet"}, format=LOG, inputs=raw_tables, rules=[SOURCES_KEPT], guard=_guard_records)
def records(run: Run) -> Result[RecordLog]:
    """One row a current record of any source: its newest version in the record log, unless that is a deletion."""
    log = (run.before.log if run.before else run.project.log(LogIndex())).with_sources(list(run.config.sources))
    for source, raw in zip(run.config.sources, raw_tables(run.project), strict=True):
        if (snapshot := snapshot_of(run.entry(raw))) != log.index.snapshots.get(source):
            log = log.with_snapshot(source, run[raw], snapshot)
    run.project.store.prune(keep=log.index.files)
    return Result(log, log_facts(log))


def log_facts(log: RecordLog) -> dict[str, Any]:
    sizes = {f"rows of {source}": len(table) for source, table in log.records.tables.items()}
    return {"rows": len(log.records), **sizes, "deleted": sum(map(len, log.seen_ids.values())) - len(log.records)}


def _what_was_said(run: Run) -> list[object]:
    files = [content_digest(run.project.path(file)) for file in run.config.labels]
    return [list(run.config.sources), files, run.once(_answers).to_numpy().tolist()]


@stage(
    group="sources",
    kinds={"file", "greatexpectations"},
    format=FRAME,
    inputs=[records],
    depends_on=_what_was_said,
    rules=[IDS_KNOWN, CONSISTENT],
)
def labels(run: Run) -> Result[pd.DataFrame]:
    """One row a labelled pair of current records, from the labels files and from review, whose newest answer wins."""
    log, said = run[records], run.once(_answers)
    checks = [IDS_KNOWN.outcome(), CONSISTENT.outcome()]
    if run.config.labels:
        filed = pd.concat([_read_labels(file, run) for file in run.config.labels], keys=run.config.labels)
        filed = filed[~pd.MultiIndex.from_frame(filed[PAIR]).isin(pd.MultiIndex.from_frame(said[PAIR]))]
        checks = check_labels(filed, log.seen_ids)
        said = pd.concat([said, filed.drop_duplicates(PAIR).assign(chosen=False)])
    said = said.sort_values(PAIR, ignore_index=True)
    left, right = (log.records.positions(said[f"{side}_source"], said[f"{side}_id"]) for side in ("left", "right"))
    pairs = said[["same", "chosen"]].astype(bool).assign(left=np.minimum(left, right), right=np.maximum(left, right))
    # A label on a deleted record lies dormant until the record comes back.
    live = pairs.loc[(pairs["left"] >= 0) & (left != right), ["left", "right", "same", "chosen"]]
    dormant = len(pairs) - len(live)
    facts = table_facts(live) | {
        "matches": int(live["same"].sum()),
        "from review": int(live["chosen"].sum()),
        "dormant": dormant,
        "digest": digest(said.to_numpy().tolist()),
    }
    if dormant > (run.before.facts(labels)["dormant"] if run.before else 0):
        logging.getLogger(__name__).warning("Warning: labels that lie dormant, as a record is gone: %d.", dormant)
    return Result(live.sort_values(["left", "right"], ignore_index=True), facts, checks)


def _read_labels(file: str, run: Run) -> pd.DataFrame:
    if not (path := run.project.path(file)).is_file():
        raise PipelineError(f"pipeline.yaml: `labels`: there is no file {path}.")
    return _one_way_round(read_pairs(path, list(run.config.sources), run[records].seen_ids).set_index("line"))


def _answers(run: Run) -> pd.DataFrame:
    """The newest answer on each pair. Read once, since a person may go on answering during the run."""
    decided = [answer.model_dump() for answer in run.project.answers.read() if answer.label != "unsure"]
    answers = pd.DataFrame(decided, columns=[*PAIR, "label"], dtype="str")
    newest = _one_way_round(answers.assign(same=answers["label"] == "same")).drop_duplicates(PAIR, keep="last")
    return newest.assign(chosen=True).sort_values(PAIR)


def _one_way_round(pairs: pd.DataFrame) -> pd.DataFrame:
    """Puts the smaller key on the left, so that a pair has one spelling."""
    left_source, left_id, right_source, right_id = (pairs[column] for column in PAIR)
    keep = (left_source < right_source) | ((left_source == right_source) & (left_id <= right_id))
    turned = {column: pairs[column].where(keep, pairs[PAIR[place - 2]]) for place, column in enumerate(PAIR)}
    return pd.DataFrame({**turned, "same": pairs["same"]})
