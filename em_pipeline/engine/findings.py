"""A run's results, or the published ones, gathered for a person to look at."""

from functools import partial

import pandas as pd

from em_pipeline.encoding.encoder import embed
from em_pipeline.engine.published import Published
from em_pipeline.engine.run import Run
from em_pipeline.engine.stages.inputs import labels
from em_pipeline.engine.stages.matching import (
    candidate_pairs,
    fine_tuned_model,
    pair_scores,
    serialized_records,
    tuned_threshold,
)
from em_pipeline.engine.stages.resolution import entities, match_relation
from em_pipeline.engine.state import by_number
from em_pipeline.explaining.findings import Findings, Key
from em_pipeline.resolving.grouping import chains_of
from em_pipeline.resolving.methods import method_of


def findings_of(results: Run | Published, around: list[Key] | None = None) -> Findings:
    """About all the records, or about these and all that are linked to them."""
    records, scores, threshold = results[serialized_records], results[pair_scores], results[tuned_threshold]
    known, settings = by_number(results[labels], records), results.project.settings
    index = results[match_relation].rules
    if around is None:
        excerpt, scored = records.everything, scores.every(records)
    else:
        numbers = records.numbers_of(pd.DataFrame(around, dtype="str"))
        excerpt = records.excerpt(chains_of(numbers[numbers >= 0], records, scores, threshold.value, known, index))
        scored = scores.touching(excerpt.numbers, records)

    def was_found(one: int, other: int) -> bool:
        pairs = results[candidate_pairs].pairs.touching(excerpt.numbers[[one]], records)
        return bool(pairs.loc[(pairs[["left", "right"]] == excerpt.numbers[other]).any(axis="columns"), "found"].any())

    linkage, rules = results[match_relation].linkage(excerpt), index.rules(excerpt)
    return Findings(
        records=excerpt.records,
        serialized=excerpt.serialized,
        labels=excerpt.pairs_here(known),
        was_found=was_found,
        scorer=scores.scorer,
        scores=excerpt.pairs_here(scored),
        threshold=threshold,
        rules=rules,
        frequencies=records.frequencies,
        embed=lambda serialized: embed(results[fine_tuned_model], serialized),
        link=partial(method_of(settings).link, rules=rules),
        matches=linkage.matches,
        conflicts=linkage.conflicts,
        groups=linkage.groups,
        entity_ids=results[entities].of(excerpt.numbers),
        settings=settings,
    )
