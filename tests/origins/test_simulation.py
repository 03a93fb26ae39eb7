from collections import Counter

import pytest

from tests.origins.simulation.seeds import simulate


@pytest.mark.slow
def test_the_invariants_hold_in_simulated_crawls():
    seen = sum(map(simulate, [*range(28), 69, 82, 241]), Counter())
    ends = {"served", "failed", "cached", "kept", "closed"}
    skips = {"blocked", "disallowed", "usage", "unreachable", "refusing"}
    actions = {"ClaimTurn", "GetWitness", "Throttled", "SharePause", "Holding", "GivenUp"}
    assert ends | skips | actions <= set(seen)
