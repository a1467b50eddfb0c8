"""Records that arrive between runs: files in the inbox and Kafka messages, each batch of them a partition."""
