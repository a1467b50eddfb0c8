"""From scored pairs to matches, entities with stable ids, and golden records."""
