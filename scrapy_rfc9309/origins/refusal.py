"""What is known of an origin whose pages refuse the crawler."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Refusal:
    """`denied`: its pages all answer 401, 402 or 403. `over`: it serves again."""

    origin: str
    state: Literal["paused", "given_up", "denied", "over"]
    answer: str  # such as "HTTP 429" or "HTTP 402, crawler-price USD 0.01"
    since: float  # when the site began to refuse
    at: float  # the last change
    until: float = 0.0  # the end of the present pause
    pauses: int = 0  # how many came in a row
