"""The one reader: files, SQL tables and frames become tables of text."""
