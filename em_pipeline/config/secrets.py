"""Secrets stay in environment variables: a URL in pipeline.yaml names them as ${NAME}, and is expanded only for use."""

import os
import re
from urllib.parse import quote

from em_pipeline.core.errors import PipelineError

SQLITE = "sqlite:///"


def expand(url: str, key: str) -> str:
    """`key` is where pipeline.yaml gives the URL."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise PipelineError(f"pipeline.yaml: `{key}` needs the environment variable {found[1]}, which is not set.")
        is_password = url[: found.start()].endswith(":") and url[found.end() :].startswith("@")
        return quote(os.environ[found[1]], safe="") if is_password else os.environ[found[1]]

    return re.sub(r"\$\{(\w+)\}", value, url)
