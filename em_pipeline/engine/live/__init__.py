"""The results as the service knows them: the published ones, with the writes that are still on their way there."""
