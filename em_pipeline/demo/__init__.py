"""Generated sample data for a first run."""
