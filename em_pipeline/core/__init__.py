"""What every layer uses: errors, checks, tables of pairs, sparse arithmetic and shards."""
