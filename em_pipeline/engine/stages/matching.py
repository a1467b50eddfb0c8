"""From records to scored pairs. Each stage imports its library late, since a run with no work needs none of it."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import distinct, from_keys, pair_keys
from em_pipeline.engine.fit import earlier, model_key, schema_key
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import ARRAY, FRAME, Format, Result, stage, table_facts
from em_pipeline.engine.stages.graph_model import graph_model, proposed_pairs
from em_pipeline.engine.stages.inputs import labels, records
from em_pipeline.quality.checks import FINITE, RECALL, check_candidate_recall, check_embeddings
from em_pipeline.records.table import Earlier
from em_pipeline.scoring.prior import SHIPPED
from em_pipeline.store.files import content_digest
from em_pipeline.thresholds.tuning import Threshold, tune_threshold

if TYPE_CHECKING:
    from em_pipeline.encoding.encoder import Encoder
    from em_pipeline.records.serialized import Serialized
    from em_pipeline.scoring.scorer import Scorer


class Scored(NamedTuple):
    scorer: "Scorer"
    scores: pd.DataFrame


def _load_serialized(folder: Path, _: ProjectFolder) -> "Serialized":
    from em_pipeline.records.serialized import Serialized

    return Serialized.load(folder)


def _load_encoder(folder: Path, _: ProjectFolder) -> "Encoder":
    from em_pipeline.encoding.encoder import load_encoder

    return load_encoder(folder)


def _save_scored(scored: Scored, folder: Path) -> None:
    (folder / "scorer").mkdir()
    scored.scorer.save(folder / "scorer")
    FRAME.save(scored.scores, folder)


def _load_scored(folder: Path, project: ProjectFolder) -> Scored:
    from em_pipeline.scoring.scorer import Scorer

    return Scored(Scorer.load(folder / "scorer"), FRAME.load(folder, project))


SERIALIZED = Format(save=lambda serialized, folder: serialized.save(folder), load=_load_serialized)
ENCODER = Format(save=lambda encoder, folder: encoder.save(folder), load=_load_encoder)
SCORED = Format(save=_save_scored, load=_load_scored)
THRESHOLD = Format(
    save=lambda threshold, folder: (folder / "threshold.json").write_text(threshold.model_dump_json(), "utf-8"),
    load=lambda folder, _: Threshold.model_validate_json((folder / "threshold.json").read_bytes()),
)


@stage(group="matching", kinds={"pandas"}, format=SERIALIZED, incremental=True, inputs=[records], depends_on=schema_key)
def serialized_records(run: Run) -> Result["Serialized"]:
    """One row a record, in the form that is compared: its columns aligned between sources, its values normalized."""
    from em_pipeline.records.inference import infer_schema
    from em_pipeline.records.serialized import serialize

    current, settings = run[records].records, run.project.settings
    known = earlier(run, serialized_records)
    schema = known.result.schema if known else infer_schema(current, settings)
    facts = {
        "rows": len(current),
        "columns": [[field.name, field.kind] for field in schema.fields],
        "fields": [{"field": field.name, "kind": field.kind, "columns": field.columns} for field in schema.fields],
    }
    return Result(serialize(current, schema, settings, known), facts)


@stage(
    group="matching",
    kinds={"pytorch"},
    format=ENCODER,
    incremental=True,
    inputs=[serialized_records, labels],
    depends_on=model_key,
    stands=True,
    doing="Tuning the encoder",
)
def fine_tuned_model(run: Run) -> Result["Encoder"]:
    """The encoder, tuned on this project's records and labels so that records of one entity lie close together."""
    from em_pipeline.encoding.encoder import fit_encoder

    encoder = fit_encoder(run[serialized_records], run[labels], run.project.settings)
    return Result(encoder, dict(encoder.summary))


@stage(
    group="matching",
    kinds={"numpy"},
    format=ARRAY,
    incremental=True,
    inputs=[serialized_records, fine_tuned_model],
    rules=[FINITE],
)
def embeddings(run: Run) -> Result[np.ndarray]:
    """One row a record: its vector, of length one."""
    from em_pipeline.encoding.encoder import embed

    known = earlier(run, embeddings)
    vectors = embed(run[fine_tuned_model], run[serialized_records], known)
    encoded = int((known.positions < 0).sum()) if known else len(vectors)
    facts = {"rows": len(vectors), "dimensions": vectors.shape[1], "encoded": encoded}
    return Result(vectors, facts, [check_embeddings(vectors)])


def _proposed_by_graph(run: Run) -> pd.DataFrame | None:
    if (listed := proposed_pairs(run)) is None:
        return None
    current = run[records].records
    own, other = (current.positions(listed[f"{side}source"], listed[f"{side}id"]) for side in ("", "other_"))
    return from_keys(distinct(pair_keys(own, other)))


@stage(
    group="matching",
    kinds={"faiss"},
    format=FRAME,
    incremental=True,
    inputs=[serialized_records, embeddings, graph_model, labels],
    depends_on=model_key,
    rules=[RECALL],
    doing="Searching for candidate pairs",
)
def candidate_pairs(run: Run) -> Result[pd.DataFrame]:
    """One row a pair of records worth scoring: near neighbours, records that share rare terms, and labelled pairs."""
    from em_pipeline.candidates.search import candidate_recall, find_candidates

    known = earlier(run, candidate_pairs)
    # A refit does without the graph, which depends on the order of arrival, and so equals a fresh run.
    proposed = _proposed_by_graph(run) if known else None
    pairs = find_candidates(
        run[serialized_records], run[embeddings], run[labels], run.project.settings, known, proposed
    )
    recall = candidate_recall(pairs, run[labels])
    return Result(pairs, table_facts(pairs) | {"recall": recall}, [check_candidate_recall(recall)])


@stage(
    group="matching",
    kinds={"python"},
    format=SCORED,
    version=f"1-{content_digest(SHIPPED)}",
    incremental=True,
    inputs=[serialized_records, embeddings, candidate_pairs, labels],
    depends_on=model_key,
    doing="Scoring the pairs",
)
def pair_scores(run: Run) -> Result[Scored]:
    """One row a candidate pair, with the probability that it is a match (the cosine, for em-join), and the scorer."""
    from em_pipeline.scoring.rescoring import score_pairs
    from em_pipeline.scoring.scorer import fit_scorer

    given = (run[serialized_records], run[embeddings], run[candidate_pairs], run[labels])
    if known := earlier(run, pair_scores):
        scorer = known.result.scorer
        scores = score_pairs(scorer, *given, Earlier(known.result.scores, known.positions))
    else:
        scorer, scores = fit_scorer(*given, run.project.settings)
    counts, edges = np.histogram(scores["score"].clip(0, 1), bins=10, range=(0, 1))
    spread = [{"score from": round(float(edge), 1), "pairs": int(n)} for edge, n in zip(edges, counts, strict=False)]
    facts = table_facts(scores) | dict(scorer.summary) | {"fitted": known is None, "distribution": spread}
    return Result(Scored(scorer, scores), facts)


@stage(
    group="matching",
    kinds={"python"},
    format=THRESHOLD,
    incremental=True,
    inputs=[pair_scores, labels],
    depends_on=model_key,
    stands=True,
)
def tuned_threshold(run: Run) -> Result[Threshold]:
    """The score from which a pair is a match, with the precision and recall to expect at it."""
    threshold = tune_threshold(run[pair_scores].scores, run[labels], run.project.settings)
    curve = [{name: round(value, 3) for name, value in point} for point in threshold.curve[4::5]]
    return Result(threshold, threshold.model_dump(exclude={"curve"}) | {"curve": curve})
