"""What the workers share: a clock and a store."""

import heapq
from itertools import count


class Clock:
    """A job is a generator. It yields seconds, or a function that is given the way to go on."""

    def __init__(self):
        self.now, self.due, self._order = 1.8e9, [], count()

    def at(self, time, worker, step):
        heapq.heappush(self.due, (max(time, self.now), next(self._order), worker, step))

    def run(self, worker, job):
        wait = next(job, None)
        if callable(wait):
            wait(lambda: self.run(worker, job))
        elif wait is not None:
            self.at(self.now + wait, worker, lambda: self.run(worker, job))


class Store:
    def __init__(self, clock):
        self._clock, self._leases = clock, {}
        self.records, self.pauses = {}, {}

    def lease(self, lease):
        owner, left = self.lease_holder(lease.name) or (lease.owner, 0.0)
        if owner not in (lease.owner, lease.replaces):
            return left
        self._leases[lease.name] = lease.owner, self._clock.now + lease.seconds
        return 0.0

    def lease_holder(self, name):
        owner, until = self._leases.get(name, ("", 0.0))
        return (owner, until - self._clock.now) if until > self._clock.now else None
