"""Choosing the score from which a pair is a match."""
