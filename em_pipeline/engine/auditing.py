"""Auditing a project's published results: drawing the pairs to ask about, and keeping what the answers measure."""

import logging
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from em_pipeline.auditing.neighbours import wider_neighbours
from em_pipeline.auditing.pools import Linked
from em_pipeline.auditing.sampling import Sampler
from em_pipeline.core.pairs import from_keys, keys_of
from em_pipeline.core.workplace import working_in
from em_pipeline.engine.accuracy import results_name
from em_pipeline.engine.applying import write_output
from em_pipeline.engine.committing import REPORT, has_new_results
from em_pipeline.engine.findings import findings_of
from em_pipeline.engine.goals import are_compared
from em_pipeline.engine.pipeline import WRITING
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.restoring import READ, readable_results
from em_pipeline.engine.room import workplace_of
from em_pipeline.engine.run import Outcome, Run
from em_pipeline.engine.stage import Stage
from em_pipeline.engine.stages.matching import candidate_pairs, serialized_records
from em_pipeline.records.table import Records
from em_pipeline.store.audits import Audit, SampledPair
from em_pipeline.writing.tables import PAIR_KEYS

RUN_ID = "audit"


class Auditor:
    """Of the results that are published when it is made."""

    def __init__(self, project: ProjectFolder) -> None:
        if REPORT not in project.published().manifest.stages:  # output/ is behind the last commit
            with project.store.lock():
                write_output(Run(project, RUN_ID))
        self._project = project
        self._published = project.published()
        self._results = readable_results(project)
        self.findings = findings_of(self._results)

    def with_questions(self, count: int, seed: int | None = None) -> Audit:
        """The audit of these results, with `count` unanswered pairs if there are that many left.

        While the results stay the same there is one audit, which grows.
        """
        name, strata = results_name(self._published.manifest.stages), self._sampler.strata
        with self._project.audits.changing() as audits:
            if not (audits and audits[-1].results == name and audits[-1].strata == strata):
                run, per_record = self._published.manifest.origin, self._accepted_per_record()
                audits.append(Audit(run=run, results=name, accepted_per_record=per_record, strata=strata))
            audit = audits[-1]
            audit.pairs += self._more_pairs(audit, count - len(audit.unanswered), np.random.default_rng(seed))
        return audit

    def positions(self, pairs: Sequence[SampledPair]) -> pd.DataFrame:
        named = pd.DataFrame([vars(pair) for pair in pairs], columns=list(PAIR_KEYS), dtype="str")
        return _positions(self.findings.records, named)

    def _accepted_per_record(self) -> float:
        scores, serialized = self.findings.scores, self.findings.serialized
        accepted = (scores["score"] >= self.findings.threshold.value) & are_compared(serialized, scores)
        return accepted.sum() / max(len(serialized), 1)

    def _more_pairs(self, audit: Audit, count: int, random: np.random.Generator) -> list[SampledPair]:
        keys = keys_of(self.positions(audit.pairs)).tolist()
        drawn = {key: pair.stratum for key, pair in zip(keys, audit.pairs, strict=True)}
        news = self._sampler.draw(count, drawn, random)
        named = self.findings.records.named(from_keys(np.array(list(news), np.int64)))
        return [SampledPair.model_validate(row) for row in named.assign(stratum=list(news.values())).to_dict("records")]

    @cached_property
    def _sampler(self) -> Sampler:
        """The matches and the entities are read from output/, as `evaluate` reads them."""
        logging.getLogger(__name__).info("Searching more widely for missed matches")
        findings, numbered = self.findings, self._results[serialized_records]
        records, settings = findings.records, findings.settings
        entities, matches = self._published.table("entities"), self._published.table("matches")
        groups = np.empty(len(records), np.int64)
        groups[records.positions(entities["source"], entities["id"])] = pd.factorize(entities["entity_id"])[0]

        across = len(records.sources) == 2 and not findings.serialized.layout.deduplicate
        # Inside these sources no pair counts, or the user has said that none is a match.
        clean = [
            across or name == settings.reference or settings.duplicates.get(name) is False for name in records.sources
        ]
        candidates = numbered.everything.pairs_here(self._results[candidate_pairs].pairs.every(numbered))
        with working_in(workplace_of(self._published.project)):
            neighbours = wider_neighbours(findings.serialized, ~np.diag(clean), candidates, findings.scores)
        matches = _positions(records, matches).assign(score=matches["score"].to_numpy())
        return Sampler(Linked(records.source_numbers, groups, matches, neighbours, across))


def _positions(records: Records, named: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {end: records.positions(named[f"{end}_source"], named[f"{end}_id"]) for end in ("left", "right")}
    )


def show_in_output(project: ProjectFolder) -> dict[Stage, Outcome]:
    """Writes output/ again, with the same results and the newest figures. It learns nothing from the answers.

    Does nothing if the results cannot be written as they are, since the settings or the cache have changed.
    """
    with project.store.lock():
        run = Run(project, RUN_ID)
        run.resume_all()
        assert run.before
        if not all(map(run.before.has, READ)) or has_new_results(run):
            logging.getLogger(__name__).info("The report and summary.json will show the audit after the next run.")
            return {}
        project.store.prepare()
        return {stage: run.refresh(stage) for stage in WRITING}
