"""Checks on the data and on the result. Their messages give places and counts, never a record's values."""
