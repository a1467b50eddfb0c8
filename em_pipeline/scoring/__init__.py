"""The probability that two records are the same thing, with or without labels."""
