"""Stores that the first release wrote: upgrading them, and reading them as they are."""
