"""The origins' state machine on a false clock. `python -m tests.origins.simulation --help`."""
