"""Run suites of benchmarks, and print a Markdown table for each."""

import argparse
import importlib
import math
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import FAILED, ONLY, Result, wanted

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "benchmarks.md"
SUITES = sorted(path.stem for path in FOLDER.glob("*.py") if b"\ndef run(quick" in path.read_bytes())
HEADER = "| Case | Peer | Vermis | Ratio | Target | Limit | Note |\n| --- | --- | --- | --- | --- | --- | --- |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; by default, all but soak")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see that everything runs")
    parser.add_argument("--only", default="", metavar="TEXT", help="the cases whose names contain this, in any case")
    parser.add_argument("--write", action="store_true", help="replace the tables that docs/benchmarks.md has")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")
    if options.write and (options.quick or options.only):
        parser.error("--write records whole suites at full size, so leave out --quick and --only")

    os.environ[ONLY] = options.only
    # Peers get every core, as they do for a user.
    for library in "OMP", "OPENBLAS", "MKL":
        os.environ.pop(f"{library}_NUM_THREADS", None)
    suites = options.suites or [suite for suite in SUITES if suite != "soak"]
    if len(suites) == 1:
        return _report(suites[0], options.quick, options.write)
    flags = [f"--only={options.only}", *["--quick"] * options.quick, *["--write"] * options.write]
    command = [sys.executable, "-m", "benchmarks", *flags]
    failed = [suite for suite in suites if subprocess.call([*command, suite], cwd=FOLDER.parent)]
    if failed:
        print(f"These suites failed: {', '.join(failed)}.", file=sys.stderr)
    return int(bool(failed))


def _report(suite: str, quick: bool, write: bool) -> int:
    """Print each line as it is measured. A suite with a failed case is not written."""
    start, lines, failures = time.perf_counter(), [HEADER], 0
    print(f"\n## {suite}\n\n{HEADER}", flush=True)
    for result in importlib.import_module(f"benchmarks.{suite}").run(quick):
        if wanted(result.case):
            failures += result.note.startswith(FAILED)
            print(line := _line(result), flush=True)
            lines += [] if result.detail else [line]
    print(f"\n{suite} took {time.perf_counter() - start:.0f} s; {failures} of its cases failed.", file=sys.stderr)
    if write and not failures:
        PAGE.write_text(_with_table(PAGE.read_text("utf-8"), suite, "\n".join(lines)), "utf-8")
    return int(bool(failures))


def _with_table(page: str, suite: str, table: str) -> str:
    """The page with `table` between the suite's markers, if it has any."""
    opening, closing = f"<!-- {suite} -->", f"<!-- /{suite} -->"
    block = f"{opening}\n\n{table}\n\n{closing}"
    return re.sub(f"{opening}.*?{closing}", lambda _: block, page, flags=re.DOTALL)


def _line(result: Result) -> str:
    # Rounded down, so that a near miss never reads as the target.
    ratio = "" if result.ratio is None else f"{result.ratio * 100 // 1 / 100:,.2f}x".replace("nanx", "")
    cells = (
        result.case,
        "" if result.peer is None else f"{result.peer_name}: {_number(result.peer)}",
        f"{_number(result.vermis)} {result.unit}",
        ratio,
        result.target,
        "" if result.limit is None else _number(result.limit),
        result.note,
    )
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def _number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


if __name__ == "__main__":
    sys.exit(main())
