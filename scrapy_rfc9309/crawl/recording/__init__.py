"""Telling what happened: log, stats, signals and exports."""
