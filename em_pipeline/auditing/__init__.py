"""Measuring precision and recall on a random sample of pairs."""
