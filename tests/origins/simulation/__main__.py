from argparse import ArgumentParser
from contextlib import suppress

from .invariants import Broken
from .seeds import fleet_of, simulate

parser = ArgumentParser(description="Simulate crawls, and print the seeds that break an invariant.")
parser.add_argument("seeds", help="how many, such as 5000, or which, such as 17-17")
parser.add_argument("--history", action="store_true", help="print all that led to a failure")
options = parser.parse_args()
first, _, last = options.seeds.partition("-")
seeds, failures = range(int(first), int(last) + 1) if last else range(int(first)), 0
for seed in seeds:
    try:
        simulate(seed)
    except Broken as error:
        failures += 1
        if options.history:
            fleet = fleet_of(seed)
            with suppress(Broken):
                fleet.run()
            print(fleet.rules, fleet.crawl, *fleet.sites.values(), sep="\n")
            for at, *what in fleet.judge.history:
                print(f"{at - fleet.began:9.3f}", *what)
        print(error, flush=True)
print(f"{failures} of {len(seeds)} seeds failed")
raise SystemExit(bool(failures))
