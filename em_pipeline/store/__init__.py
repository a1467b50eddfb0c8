"""What a project keeps: the record log, answers and entity ids, which must last, and a cache, which need not."""
