"""Runs other people's OpenCL test suites under `chorus run`, and compares with the native driver.

Whatever passes natively must pass, or skip for a feature that Chorus reports absent. The baseline
names those skips, so a new one counts as a fault.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from suites import Job, Results, all_jobs

BASELINE = Path(__file__).with_name("baseline.tsv")
SPLIT_THREE_WAYS = ["--devices", "cpu", "--clone", "3", "--split", "always"]
HEADING = "test\tnative\tchorus\n"

Baseline = dict[str, tuple[str, str]]


def read_baseline() -> Baseline:
    rows = (line.split("\t") for line in BASELINE.read_text(encoding="utf-8").splitlines()[1:])
    return {test: (native, chorus) for test, native, chorus in rows}


def write_baseline(baseline: Baseline) -> None:
    rows = (f"{test}\t{native}\t{chorus}\n" for test, (native, chorus) in sorted(baseline.items()))
    BASELINE.write_text(HEADING + "".join(rows), encoding="utf-8")


def as_expected(test: str, result: str, baseline: Baseline) -> bool:
    return result == "pass" or (result == "skip" and baseline.get(test, ("", ""))[1] == "skip")


def run_both(job: Job, under_chorus: list[str], baseline: Baseline, record: bool) -> Baseline:
    """The native run is needed only to record, or to tell Chorus's fault from the driver's own."""
    ours = job.run(under_chorus)
    fine = all(as_expected(test, result, baseline) for test, result in ours.items())
    native: Results = ours if fine and not record else job.run([])
    return {test: (native.get(test, "fail"), ours.get(test, "fail")) for test in native.keys() | ours.keys()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chorus", type=Path, help="the chorus command")
    parser.add_argument("prefixes", nargs="*", help="only the jobs whose names begin so")
    parser.add_argument("--quick", action="store_true", help="only the part that CI runs")
    parser.add_argument("--defaults", action="store_true", help="with Chorus's default options, not a forced split")
    parser.add_argument("--record", action="store_true", help="put the results in the baseline")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many to run at once")
    options = parser.parse_intermixed_args()

    jobs = [job for job in all_jobs(options.quick) if job.name.startswith(tuple(options.prefixes or [""]))]
    baseline = read_baseline()
    splitting = [] if options.defaults else SPLIT_THREE_WAYS
    under_chorus = [str(options.chorus.resolve()), "run", "--quiet", *splitting, "--"]
    found: Baseline = {}
    faults = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for results in pool.map(lambda job: run_both(job, under_chorus, baseline, options.record), jobs):
            found |= results
            for test, (native, ours) in sorted(results.items()):
                if native == "pass" and not as_expected(test, ours, baseline):
                    faults += 1
                    print(f"{test}: passes natively, but under Chorus the result is '{ours}'", flush=True)
    if options.record:
        write_baseline(read_baseline() | found)
    passed = sum(ours == "pass" for _, ours in found.values())
    print(f"{len(found)} tests: {passed} pass under Chorus, and {faults} do worse than they should")
    return 0 if passed > 0 and faults == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
