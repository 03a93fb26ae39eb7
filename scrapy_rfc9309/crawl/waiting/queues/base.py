"""What every kind of queue does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from scrapy import Request


class Unserialisable(Exception):
    """This kind of queue cannot hold that request."""


@dataclass(frozen=True, slots=True)
class Entry:
    request: Request
    queues: "Queues"
    handle: object = None  # by which `queues` finds it again


class Queues(ABC):
    is_shared = False

    def __init__(self) -> None:
        self._lengths: dict[str, int] = {}
        self._total = 0

    @abstractmethod
    def push(self, key: str, request: Request) -> None: ...

    @abstractmethod
    def peek(self, key: str, nth: int = 0) -> Entry | None:
        """The first of a queue. Any other `nth` below its length gives another of its entries."""

    @abstractmethod
    def remove(self, key: str, first: Entry) -> bool:
        """Returns False if another process was quicker."""

    def drain(self, key: str) -> Iterator[Request]:
        while first := self.peek(key):
            if self.remove(key, first):
                yield first.request

    def new_keys(self) -> Iterable[str]:
        """The queues that an earlier run or another process has begun, since the last call."""
        return ()

    def flush(self) -> None:  # noqa: B027
        """Make the changes so far outlast a kill."""

    def close(self) -> None:  # noqa: B027
        pass

    def length(self, key: str) -> int:
        """As last seen, if the queue is shared."""
        return self._lengths.get(key, 0)

    @property
    def total(self) -> int:
        return self._total

    def _set_length(self, key: str, length: int) -> None:
        self._total += length - self._lengths.pop(key, 0)
        if length:
            self._lengths[key] = length
