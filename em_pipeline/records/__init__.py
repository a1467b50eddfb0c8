"""The records to match: as given, what their columns hold, and in the form that is compared."""
