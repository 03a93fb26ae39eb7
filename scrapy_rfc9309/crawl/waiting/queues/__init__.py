"""The waiting requests themselves, in a queue for each key: by priority, then by arrival."""
