"""The user's own rules for single sites, from the settings and from the store."""
