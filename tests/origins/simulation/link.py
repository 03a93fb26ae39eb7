"""A worker's use of the store, with the delays and the order of `crawl/store/link.py`."""

from dataclasses import replace
from functools import partial

from scrapy_rfc9309.origins.messages import PauseShared
from scrapy_rfc9309.origins.record import record_after
from scrapy_rfc9309.stores import turns

LEASE_SECONDS = 10.0
WRITE_LAG, READ_LAG = 0.45, 0.5  # until a batch is written; until others read its pauses


class Link:
    def __init__(self, worker):
        self._worker, self._fleet, self._store = worker, worker.fleet, worker.fleet.store
        self._kept, self._leases, self._pauses, self._fetches = {}, {}, {}, []
        self._is_writing = False

    def turn(self, origin, gap):
        return turns.turn_lease(origin.name, self._worker.name, gap, LEASE_SECONDS)

    def claim(self, origin, gap):
        lease = self.turn(origin, gap)
        self._leases.pop(lease.name, None)
        is_granted, seconds = turns.claim(self._store, lease)
        if is_granted:
            self.keep(lease)
        return is_granted, seconds, self._store.pauses.get(origin.name)

    def release_turn(self, origin, gap, after):
        lease = turns.resting(self.turn(origin, gap), after)
        self.release(lease)
        if after < 1 and origin.name not in self._pauses:
            self._store.lease(self._leases.pop(lease.name)[0])

    def keep(self, lease):
        def renew():
            yield 2.0
            while self._kept.get(lease.name) is lease:
                self._change(lease)
                yield 2.0

        self._kept[lease.name] = lease
        self._worker.start(renew())

    def release(self, lease):
        self._kept.pop(lease.name, None)
        self._change(lease)

    def _change(self, lease):
        self._leases[lease.name] = lease, self._worker.now + lease.seconds
        self._write_soon()

    def add_pause(self, pause):
        self._pauses[pause.origin] = pause
        self._write_soon()

    def add_fetch(self, key, fetch):
        self._fetches.append((key, fetch))

    def _write_soon(self):
        if not self._is_writing:
            self._is_writing = True
            self._worker.after(self._fleet.rng.random() ** 3 * WRITE_LAG, self.write)

    def write(self):
        store = self._store
        for key, fetch in self._fetches:
            store.records[key] = record_after(key[0], store.records.get(key), fetch)
        for name, pause in self._pauses.items():
            if name not in store.pauses or store.pauses[name].at <= pause.at:
                store.pauses[name] = pause
            for other in self._fleet.workers:
                read = partial(other.link.read_pause, name)
                other.after(self._fleet.rng.random() * READ_LAG, read)
        for lease, end in self._leases.values():
            store.lease(replace(lease, seconds=max(end - self._worker.now, 0.0)))
        self._leases, self._pauses, self._fetches, self._is_writing = {}, {}, [], False

    def read_pause(self, name):
        if pause := self._store.pauses.get(name):
            self._worker.receive(self._worker.origins[name], PauseShared(pause))
