"""Measure r2frame against its rivals, print a table for each suite, and save the results."""

import os

# After a call, OpenBLAS's threads would spin on, and take the cores from the next side's draw.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

import argparse
import gc
import sys
import traceback
from concurrent.futures import wait
from pathlib import Path
from textwrap import shorten
from time import perf_counter

from benchmarks import results, table
from benchmarks.contest import Options
from benchmarks.previous import Previous
from benchmarks.suites import SUITES
from benchmarks.timing import race


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    add(
        "--only", default="", metavar="TEXT", help="run the workloads with this text; saves nothing"
    )
    add("--list", action="store_true", help="name the workloads, and run none")
    add("--seed", type=int, default=0, metavar="N", help="seed of the generated data")
    add("--rows", type=int, default=10_000_000, metavar="N", help="base size (default: 10M)")
    add("--against", type=Path, metavar="DIR", help="also measure the version in DIR/src")
    add("--ours-only", action="store_true", help="skip rivals and their checks; saves nothing")
    add("--all-rivals", action="store_true", help="run even the slowest rivals in every cell")
    add("--results", type=Path, default=results.FOLDER, metavar="DIR", help="where to save")
    args = parser.parse_args()
    if unknown := [name for name in args.suites if name not in SUITES]:
        parser.error(f"unknown suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if args.rows < 10_000:
        parser.error("--rows must be at least 10000")
    if args.against and not (args.against / "src" / "r2frame").is_dir():
        parser.error(f"{args.against} holds no src/r2frame")
    return args


def run_suite(name, cells, options, previous):
    suite, position = SUITES[name], list(SUITES).index(name)
    run = results.Run(name, suite.about, suite.cost, position, results.setting(options), [])
    previous = None if suite.modelled else previous
    for index, (workload, build) in cells:
        gc.collect()
        building = [previous.build(name, index, options)] if previous else []
        try:
            found = race(workload, _built(build, building), options, previous)
        except Exception as error:  # One bad cell should not cost the rest of a long run.
            traceback.print_exc(limit=-3)
            message = shorten(f"{type(error).__name__}: {error}".replace("|", "/"), 120)
            found = [results.Result(workload, error=message)]
        run.results.extend(found)
        print(*(table.progress(run, result) for result in found), sep="\n", file=sys.stderr)
    return run


def _built(build, building):
    try:
        return build()
    finally:
        wait(building)


def main():
    args = parse_arguments()
    options = Options(args.rows, args.seed, args.ours_only, args.all_rivals)
    chosen = {}
    for name in args.suites or SUITES:
        for index, cell in enumerate(SUITES[name].cells(options)):
            if args.only.lower() in cell[0].lower():
                chosen.setdefault(name, []).append((index, cell))
    if not chosen:
        sys.exit("No workload matches --only.")
    if args.list:
        names = (f"{name}: {cell[0]}" for name, cells in chosen.items() for _, cell in cells)
        print(*dict.fromkeys(names), sep="\n")
        return

    print(results.setting(options))
    previous, runs = args.against and Previous(args.against / "src"), []
    for name, cells in chosen.items():
        start = perf_counter()
        runs.append(run_suite(name, cells, options, previous))
        print(f"{name} took {perf_counter() - start:.0f} s", file=sys.stderr)
        print(f"\n{table.workloads(runs[-1:])}\n", flush=True)
        if not (args.only or args.ours_only):  # A saved suite is one whole run, never the pick.
            runs[-1].save(args.results)
    if previous:
        previous.close()
    print(table.means(runs))
    if any(result.error for run in runs for result in run.results):
        sys.exit("Some cells failed.")


if __name__ == "__main__":
    main()
