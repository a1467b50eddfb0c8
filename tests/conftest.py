import os

pytest_plugins = ["tests.postgres_server", "tests.projects"]

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
