"""The report as one HTML text, which fetches nothing and runs nothing.

What depends only on the results is worked out once, as a `Report`. The run, the date and what has changed are put on
top of it when it is published.
"""

from datetime import datetime
from pathlib import Path

import jinja2
from pydantic import BaseModel

from em_pipeline.reporting import charts
from em_pipeline.reporting.summary import Counts, Summary
from em_pipeline.store.accuracy import HOW_TO_MEASURE, MeasuredAccuracy


def _moment(time: datetime) -> str:
    return f"{time.day} {time:%B %Y, %H:%M} UTC"


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"WIDTH": charts.WIDTH, "HEIGHT": charts.HEIGHT, "HOW_TO_MEASURE": HOW_TO_MEASURE}
TEMPLATES.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format, "signed": "{:+,}".format, "moment": _moment}


class Report(BaseModel):
    counts: Counts
    threshold: float
    accuracy: MeasuredAccuracy | None
    details: str  # HTML


def render_report(summary: Summary, details: str, has_changes: bool) -> str:
    return TEMPLATES.get_template("report.html").render(summary=summary, details=details, has_changes=has_changes)
