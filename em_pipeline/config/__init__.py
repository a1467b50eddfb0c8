"""pipeline.yaml: what it may say, reading it with clear errors, and writing a first one."""
