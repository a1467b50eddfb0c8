"""What programs call: a project, and `match` for frames."""
