"""output/report.html: one run, for a person."""
