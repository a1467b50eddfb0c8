"""Finding the few pairs that are worth scoring."""
