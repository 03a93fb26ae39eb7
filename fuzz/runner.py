"""Start atheris on one target, with its seeds and its dictionary."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import atheris


def run(name: str, target: Callable[[bytes], None], seeds: list[bytes]) -> None:
    corpus = Path(tempfile.gettempdir()) / f"scrapy-rfc9309-fuzz-{name}"
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    defaults = ["-max_len=600", "-timeout=5", f"-dict={Path(__file__).with_name(f'{name}.dict')}"]
    # A file named on the command line is an input to replay, and takes the corpus's place.
    inputs = [] if any(not argument.startswith("-") for argument in sys.argv[1:]) else [str(corpus)]
    atheris.Setup([sys.argv[0], *defaults, *sys.argv[1:], *inputs], target)
    atheris.Fuzz()
