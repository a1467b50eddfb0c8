"""The assets and their checks. Each loads, calls the library, saves and reports metadata."""
