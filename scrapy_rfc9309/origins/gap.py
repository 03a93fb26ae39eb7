"""Finding the rate that a site accepts, much as TCP's CUBIC finds that of a network.

The gap is the least time between the starts of an origin's requests. It is 0 until the site says
"too fast". Each such refusal widens it, and each served page narrows it again: quickly at first,
slowly near the gap that was refused, and quickly again beyond that, in case the limit has gone.

    gap │╲                      │╲
        │ ╲_                    │ ╲_
        │   ‾‾──────────────__  │   ‾‾───────   the gap that was refused
        │                     ‾‾│
        └───────────────────────┴──────────── pages served
     refusal                 refusal
"""

_WIDEN = 1.3
# A refusal after so few pages shows that the gap is still far too small.
_FEW_PAGES, _WIDEN_MUCH = 3, 2.5
# After so many served pages the gap is back at the one that was refused.
_PAGES_TO_RETURN, _FEWEST_PAGES_TO_RETURN = 25, 5
_PAGES_TO_MEASURE = 10
_SHORTEST, _LONGEST = 0.002, 60.0
_LONGEST_FIRST_GUESS = 1.0


class Gap:
    __slots__ = (
        "_longest",
        "_pages_since_refusal",
        "_pages_to_return",
        "_refused",
        "_usual_interval",
        "_widened_by",
        "_window_began",
        "_window_pages",
        "_window_refusals",
        "rate",
        "seconds",
    )

    def __init__(self) -> None:
        self.seconds = 0.0
        self.rate: float | None = None  # the pages a second that the site serves between refusals
        self._refused, self._widened_by = 0.0, 1.0
        self._pages_since_refusal = 0
        self._pages_to_return: float = _PAGES_TO_RETURN
        self._usual_interval = 0.0  # between served pages, which gives the first guess
        self._longest = _LONGEST
        # A window runs from one refusal to a later one.
        self._window_began: float | None = None
        self._window_pages = self._window_refusals = 0

    def note_served(self, interval: float | None) -> None:
        """`interval` is the time since the last served page, unless a pause lay between them."""
        if interval is not None:
            usual = self._usual_interval or interval
            self._usual_interval = usual + (interval - usual) / 5
        self._pages_since_refusal += 1
        self._window_pages += 1
        if self.seconds:
            way_left = 1 - self._pages_since_refusal / self._pages_to_return
            self.seconds = self._refused * self._widened_by ** (way_left**3)
            if self.seconds < _SHORTEST / 2:
                self.seconds = 0.0

    def widen(self, now: float, longest: float, *, is_costly: bool) -> None:
        """A refusal `is_costly` if it comes with a Retry-After, which has to be sat out."""
        self._measure(now)
        first_guess = max(min(self._usual_interval, _LONGEST_FIRST_GUESS), _SHORTEST)
        is_far_off = is_costly or self._pages_since_refusal < _FEW_PAGES
        self._widened_by = _WIDEN_MUCH if is_far_off else _WIDEN
        wider = (self.seconds or first_guess) * self._widened_by
        self.seconds = min(wider, self._longest, longest)
        self._refused = self.seconds / self._widened_by
        self._pages_since_refusal, self._pages_to_return = 0, _PAGES_TO_RETURN
        if is_far_off:
            # That was a guess: chance or another worker may have caused the refusals. The wider
            # the gap, the more a wrong guess costs with each page, so the sooner it is given up.
            pages = _PAGES_TO_RETURN / (1 + 2 * self._refused)
            self._pages_to_return = max(pages, _FEWEST_PAGES_TO_RETURN)

    def _measure(self, now: float) -> None:
        """Between two refusals a limiter serves at its rate, so going far slower cannot help.

        That bound keeps a site whose errors come at random from being slowed more and more.
        """
        self._window_refusals += 1
        if self._window_began is not None:
            if self._window_pages < _PAGES_TO_MEASURE or now <= self._window_began:
                return
            rate = self._window_pages / (now - self._window_began)
            # So many refusals mean that the site has lowered its limit below the bound.
            is_bound_void = self._window_refusals > 0.7 * self._window_pages
            self._longest = min(_LONGEST if is_bound_void else self._longest, 2 / rate)
            if self.seconds:  # or the two refusals had nothing to do with each other
                self.rate = (rate + (self.rate or rate)) / 2
        self._window_began = now
        self._window_pages = self._window_refusals = 0
