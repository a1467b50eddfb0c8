"""Putting a result before a person: records side by side, and why two of them are or are not together."""
