"""The one resolver: stored indexes over record numbers, and what a change to the records does to them."""
