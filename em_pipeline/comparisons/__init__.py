"""What two records have in common, word by word and part by part."""
