"""Asking a person about the pairs that teach the most."""
