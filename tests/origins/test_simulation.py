from collections import Counter

from tests.origins.simulation.fleet import simulate


def test_the_invariants_hold_in_simulated_crawls():
    seen = sum(map(simulate, [*range(27, 67), 203]), Counter())
    ends = {"sent", "cached", "kept", "blocked", "disallowed", "usage", "unreachable", "refusing"}
    assert ends | {"ClaimTurn", "GetHome", "SharePause", "Holding", "GivenUp"} <= set(seen)
