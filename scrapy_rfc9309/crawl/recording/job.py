"""What one part of a job leaves in JOBDIR for the next, which answers for its losses too."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

from scrapy_rfc9309.crawl.recording.asked import Page
from scrapy_rfc9309.crawl.recording.losses import Missing
from scrapy_rfc9309.runs import WorkerRun
from scrapy_rfc9309.stores import codec

logger = logging.getLogger("scrapy_rfc9309")


@dataclass(frozen=True, slots=True)
class Part:
    run: WorkerRun
    missing: dict[Page, Missing]


class JobFile:
    """It is kept beside the queue, so deleting JOBDIR starts a job with no losses."""

    def __init__(self, job_dir: str | Path) -> None:
        self._path = Path(job_dir, "rfc9309-losses.json")

    def read(self) -> Part | None:
        """Raises ValueError if there is a file that cannot be read."""
        try:
            stored = json.loads(self._path.read_bytes())
            missing = {Page(*page): Missing(*how) for page, how in stored["missing"]}
            return Part(codec.RUN.load(stored["run"]), missing)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise ValueError(f"{self._path} cannot be read ({error})") from None

    def write(self, part: Part) -> None:
        stored = {"run": codec.RUN.dump(part.run), "missing": list(part.missing.items())}
        draft = self._path.with_suffix(".new")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(json.dumps(stored), encoding="ascii")
            draft.replace(self._path)
        except OSError as error:
            logger.warning("A resume will not know what this run lost: %s", error)
