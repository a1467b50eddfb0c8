"""`em-pipeline serve`: the HTTP service. What it answers is worked out in `engine/live/`."""
