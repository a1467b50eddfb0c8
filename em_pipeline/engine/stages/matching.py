"""From records to scored pairs. A stage takes its part of the run's proposal, or else works on all the records."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from em_pipeline.candidates.search import candidate_recall, find_candidates
from em_pipeline.core.memory import release_memory
from em_pipeline.encoding.encoder import Encoder
from em_pipeline.engine.fit import delta, model_key, schema_key
from em_pipeline.engine.goals import for_goals
from em_pipeline.engine.naming import check_names
from em_pipeline.engine.room import require_room_to_match
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, stage, table_facts
from em_pipeline.engine.stages.graph_model import graph_model
from em_pipeline.engine.stages.inputs import labels, records
from em_pipeline.engine.state import FORMATS, by_number, proposal
from em_pipeline.quality import computed
from em_pipeline.quality.checks import FINITE, RECALL, check_candidate_recall, check_embeddings
from em_pipeline.records.inference import infer_schema
from em_pipeline.records.serialized import Serialized
from em_pipeline.resolving.excerpt import Excerpt
from em_pipeline.resolving.methods import method_of
from em_pipeline.resolving.numbered import Arrivals, NumberedRecords
from em_pipeline.resolving.pair_table import PairTable, records_of
from em_pipeline.resolving.rescoring import Scores
from em_pipeline.resolving.searching import Candidates, Embeddings
from em_pipeline.resolving.vectors import ExcerptVectors, RecordVectors, encoded, first_of_each_source
from em_pipeline.scoring.prior import SHIPPED
from em_pipeline.store.files import content_digest
from em_pipeline.store.keyed_table import Rows
from em_pipeline.thresholds.goals import GOAL_MEASURED, Goal, check_goal
from em_pipeline.thresholds.tuning import Threshold

matching_stage = partial(stage, group="matching", incremental=True, version="5")


def everything(run: Run) -> Excerpt:
    return run[serialized_records].everything


def all_labels(run: Run) -> pd.DataFrame:
    return everything(run).pairs_here(by_number(run[labels], run[serialized_records]))


def all_scores(run: Run) -> pd.DataFrame:
    return everything(run).pairs_here(run[pair_scores].every(run[serialized_records]))


def _read_anew(run: Run) -> tuple[Rows, Serialized]:
    """All the records, as they were given and as they are compared."""
    current, settings = run[records].records, run.project.settings
    schema = infer_schema(current, settings)
    if run.may_refit:  # or it is a project that has fitted, whose cache is being made again
        require_room_to_match(run.project, current, schema)
    run[records].forget_records()
    release_memory()
    serialized = method_of(settings).serialize(current, schema)
    release_memory()
    return Arrivals.of(current, serialized).given, serialized


@matching_stage(
    kinds={"pandas"},
    format=FORMATS["serialized_records"],
    inputs=[records],
    depends_on=schema_key,
    rules=[computed.EVERY_RECORD_INDEXED],
)
def serialized_records(run: Run) -> Result[NumberedRecords]:
    """One row a record, in the form that is compared: its columns aligned between sources, its values normalized."""
    is_update = run.builds_on(serialized_records)
    numbered = run.once(proposal).records if is_update else NumberedRecords.of(*_read_anew(run))
    fields = numbered.layout.fields.fields
    facts = {
        "rows": numbered.live_count,
        "new or edited": len(run.once(delta).arrived) if run.before else numbered.live_count,
        "columns": [[field.name, field.kind] for field in fields],
        "fields": [{"field": field.name, "kind": field.kind, "columns": field.columns} for field in fields],
    }
    return Result(numbered, facts, [computed.check_indexed(numbered.live_count, run.entry(records).facts["rows"])])


@matching_stage(
    kinds={"huggingface"},
    format=FORMATS["fine_tuned_model"],
    inputs=[serialized_records, labels],
    depends_on=model_key,
    stands=True,
    rules=[computed.TELLS_RECORDS_APART],
    doing="Tuning the encoder",
)
def fine_tuned_model(run: Run) -> Result[Encoder]:
    """The encoder, tuned on this project's records and labels so that records of one entity lie close together."""
    check_names(run, run[serialized_records].layout)
    encoder = method_of(run.project.settings).fit_encoder(everything(run).serialized, all_labels(run))
    texts = computed.texts_to_try(everything(run).serialized.texts)
    vectors = encoder.model.encode(texts) if len(texts) else np.empty((0, 0))
    return Result(encoder, dict(encoder.summary), [computed.check_encoder(vectors)])


@matching_stage(
    kinds={"numpy"}, format=FORMATS["embeddings"], inputs=[serialized_records, fine_tuned_model], rules=[FINITE]
)
def embeddings(run: Run) -> Result[Embeddings]:
    """One row a record: its vector, of length one. Most of a large source's are left until they are needed."""
    numbered = run[serialized_records]
    if run.builds_on(embeddings):
        table = run.once(proposal).embeddings
        vectors = table[run.once(proposal).change.fresh]
    else:
        numbers = first_of_each_source(everything(run), method_of(run.project.settings).search.most_vectors)
        vectors = encoded(run[fine_tuned_model], numbered, numbers)
        table = Embeddings.of(numbers, vectors)
    facts = {"rows": numbered.live_count, "dimensions": vectors.shape[1], "encoded": len(vectors)}
    return Result(table, facts, [check_embeddings(vectors)])


def all_vectors(run: Run) -> ExcerptVectors:
    vectors = RecordVectors(run[embeddings], run[fine_tuned_model], run[serialized_records])
    return ExcerptVectors(vectors, everything(run).numbers)


@matching_stage(
    kinds={"faiss"},
    format=FORMATS["candidate_pairs"],
    inputs=[serialized_records, fine_tuned_model, embeddings, graph_model, labels],
    depends_on=model_key,
    rules=[RECALL],
    doing="Searching for candidate pairs",
)
def candidate_pairs(run: Run) -> Result[Candidates]:
    """One row a pair of records worth scoring: near neighbours, records that share rare terms, and labelled pairs."""
    if run.before and run.builds_on(candidate_pairs):
        proposed = run.once(proposal)
        candidates, known = proposed.candidates, proposed.labels
        lost = proposed.before.candidates.pairs.touching(proposed.change.gone, proposed.before.records)
        facts = table_facts(proposed.new_candidates)
        facts["rows"] += run.before.facts(candidate_pairs)["rows"] - len(lost)
        recall = candidate_recall(candidates.pairs.touching(records_of(known), proposed.records), known)
    else:  # without the graph, which depends on the order of arrival: a refit equals a fresh run
        search, known = method_of(run.project.settings).search, all_labels(run)
        pairs = find_candidates(everything(run).serialized, all_vectors(run), known, search)
        release_memory()
        candidates, facts = Candidates.of(everything(run), pairs, search), table_facts(pairs)
        recall = candidate_recall(pairs, known)
    return Result(candidates, facts | {"recall": recall}, [check_candidate_recall(recall)])


@matching_stage(
    kinds={"python"},
    format=FORMATS["pair_scores"],
    version=f"4-{content_digest(SHIPPED)}",
    inputs=[serialized_records, fine_tuned_model, embeddings, candidate_pairs, labels],
    depends_on=model_key,
    rules=[computed.SCORES_FINITE],
    doing="Scoring the pairs",
)
def pair_scores(run: Run) -> Result[Scores]:
    """One row a candidate pair, with the probability that it is a match (the cosine, for em-join), and the scorer."""
    if is_fitted := not run.builds_on(pair_scores):
        candidates = everything(run).pairs_here(run[candidate_pairs].pairs.every(run[serialized_records]))
        run.forget(candidate_pairs)
        release_memory()
        fit = method_of(run.project.settings).fit_scorer
        scorer, scored = fit(everything(run).serialized, all_vectors(run), candidates, all_labels(run))
        everything(run).serialized.forget_terms()
        scores = Scores(scorer, PairTable.of(everything(run).pairs_by_number(scored)))
    else:
        scores, scored = run.once(proposal).scores, run.once(proposal).new_scores
        # A pair of old records has no number for its score when the screen has dropped it.
        scored = scored[scored["score"].notna() | (scored["right"] >= len(run.once(proposal).before.records))]
    facts = {"scored": len(scored), "fitted": is_fitted, "distribution": _distribution(scored)}
    facts |= dict(scores.scorer.summary) | {"columns": table_facts(scored)["columns"]}
    return Result(scores, facts, [computed.check_scores(scored["score"])])


def _distribution(scored: pd.DataFrame) -> list[dict[str, Any]]:
    counts, edges = np.histogram(scored["score"].clip(0, 1), bins=10, range=(0, 1))
    return [{"score from": round(float(edge), 1), "pairs": int(n)} for edge, n in zip(edges, counts, strict=False)]


@matching_stage(
    kinds={"python"},
    format=FORMATS["tuned_threshold"],
    inputs=[pair_scores, labels],
    depends_on=model_key,
    stands=True,
    version="5",
    rules=[computed.SEPARATES, GOAL_MEASURED],
)
def tuned_threshold(run: Run) -> Result[Threshold]:
    """The score from which a pair is a match, and what it was chosen by."""
    settings, scores = run.project.settings, run.once(all_scores)
    guidance = for_goals(run, everything(run).serialized, scores)
    threshold = method_of(settings).tune_threshold(scores, all_labels(run), for_goals=guidance)
    curve = [{name: round(value, 3) for name, value in point} for point in threshold.curve[4::5]]
    facts = threshold.model_dump(exclude={"curve"}) | {"curve": curve}
    goal_check = check_goal(Goal.of(settings), threshold.basis, threshold.is_in_reach)
    return Result(threshold, facts, [computed.check_threshold(threshold), goal_check])
