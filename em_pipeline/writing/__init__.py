"""Results as files and as SQL tables."""
