"""The warnings that name the placeholders among `same_if` values. They hold record values, so no log gets them."""

from em_pipeline.engine.published import Published
from em_pipeline.engine.run import Run
from em_pipeline.engine.stages.matching import serialized_records
from em_pipeline.engine.stages.resolution import match_relation

_MOST_NAMED = 10


def placeholder_warnings(results: Run | Published) -> list[str]:
    if not results.project.settings.same_if:
        return []
    named = results[match_relation].rules.named_placeholders(results[serialized_records], _MOST_NAMED)
    return [
        f"`{rule}` merges nothing on {written!r}, which {holders:,} records share. It is taken for a placeholder."
        for rule, holders, written in named
    ]
