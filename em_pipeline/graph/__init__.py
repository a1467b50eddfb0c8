"""The streaming matcher: a graph of records and their words, embedded by random walks as the records arrive."""
