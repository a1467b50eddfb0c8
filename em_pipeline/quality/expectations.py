"""The adapter to Great Expectations, which takes over a second to import and so is loaded only to be used."""

import logging
import threading
from functools import cache
from typing import Any

import pandas as pd
from pydantic.v1 import ValidationError

from em_pipeline.core.errors import PipelineError, suggestion

_one_at_a_time = threading.Lock()  # its context holds the frame being validated


def validate(frame: pd.DataFrame, kind: str, arguments: dict[str, Any]) -> Any:
    """Great Expectations' result. It holds values from the frame, so it must not be logged."""
    with _one_at_a_time:
        batch = _batches().get_batch({"dataframe": frame})
        return batch.validate(_expectation(kind, arguments), result_format="SUMMARY")


def _expectation(kind: str, arguments: dict[str, Any]) -> Any:
    from great_expectations.expectations import registry

    known = registry.list_registered_expectation_implementations()
    if kind not in known:
        raise PipelineError(f"Great Expectations has no expectation `{kind}`.{suggestion(kind, known)}")
    expectation = registry.get_expectation_impl(kind)
    try:
        return expectation(**arguments)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        hint = suggestion(key, expectation.__fields__) if key not in expectation.__fields__ else ""
        raise PipelineError(f"`{key}`: {problem['msg'].rstrip('.')}.{hint}") from None


@cache
def _batches() -> Any:
    import great_expectations as gx
    from great_expectations.data_context.types import base

    logging.getLogger("great_expectations").setLevel(logging.CRITICAL)  # its messages may quote values
    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("em_pipeline")
    return source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("rows")
