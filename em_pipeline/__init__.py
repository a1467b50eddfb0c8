"""Entity matching on Dagster: matches, stable entities and golden records from tables that share no key."""
