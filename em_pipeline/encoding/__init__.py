"""Turning records into vectors."""
