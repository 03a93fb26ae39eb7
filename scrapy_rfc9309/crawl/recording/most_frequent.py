"""The most frequent of something, for a summary at the end of the crawl, in bounded memory."""

from collections import Counter

SUMMARY_ROWS = 10
_TALLIED = 1000


class MostFrequent:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self.total = 0

    def add(self, label: str) -> None:
        if len(self._counts) >= 2 * _TALLIED:
            self._counts = Counter(dict(self._counts.most_common(_TALLIED)))
        self._counts[label] += 1
        self.total += 1

    def rows(self) -> str:
        return "".join(f"\n{n:>8}  {label}" for label, n in self._counts.most_common(SUMMARY_ROWS))
