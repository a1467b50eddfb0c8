"""What a run, a partition and a lookup do, and what is out of date. Nothing here imports Dagster."""
