"""One stage an asset: what it needs, how it is computed and how it is kept."""
