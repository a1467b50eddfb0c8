import os

pytest_plugins = ["tests.postgres_server", "tests.minio_server", "tests.projects", "tests.increments.arriving"]

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
