"""Format 1, which shares no table, key or value with the later ones."""
