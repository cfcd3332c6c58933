"""Time r2frame against its rivals and print a Markdown table for each suite."""

import argparse
import json
import re
import sys
import traceback
from dataclasses import asdict
from pathlib import Path

from benchmarks import table
from benchmarks.suites import SUITES
from benchmarks.timing import Options


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    add("--only", type=re.compile, default="", metavar="REGEX", help="run matching workloads")
    add("--seed", type=int, default=0, metavar="N", help="seed of the generated data")
    add("--rows", type=int, default=10_000_000, metavar="N", help="base size (default: 10M)")
    add("--save", type=Path, metavar="FILE.json", help="save results for benchmarks.chart")
    add("--all-rivals", action="store_true", help="print every rival's time")
    add("--ours-only", action="store_true", help="skip the rivals, and so the answer checks")
    args = parser.parse_args()
    if unknown := [name for name in args.suites if name not in SUITES]:
        parser.error(f"unknown suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if args.rows < 1_000:
        parser.error("--rows must be at least 1000")
    return args


def main():
    args = parse_arguments()
    options = Options(args.rows, args.seed, args.ours_only)
    setting = table.setting(options)
    print(setting)
    saved, failed = [], []
    for suite in args.suites or SUITES:
        workloads = [item for item in SUITES[suite](options) if args.only.search(item[0])]
        if not workloads:
            continue
        print(table.header(suite), flush=True)
        results = []
        for workload, run in workloads:
            try:
                for result in run(options):
                    print(table.row(workload, result, args.all_rivals), flush=True)
                    results.append(result)
                    saved.append({"suite": suite, "workload": workload, **asdict(result)})
            except Exception:  # One bad cell should not cost the rest of a long run.
                traceback.print_exc()
                failed.append(f"{suite}: {workload}")
        print(table.footer(results), flush=True)
        if args.save:
            args.save.write_text(json.dumps({"setting": setting, "results": saved}, indent=1))
    if failed:
        sys.exit("\n".join(["Failed:", *failed]))
    if not saved:
        sys.exit("No workload matches --only.")


if __name__ == "__main__":
    main()
