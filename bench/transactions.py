"""How fast `txn` reads, in how much memory, and how well `diff` tells a change from noise."""

from __future__ import annotations

import itertools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.lab import ROOT, STATUS_REGRESSED, Command, Failure, Lab, create_parser, open_lab
from bench.memory import MOST_GROWTH, peak_resident
from bench.session import Session
from bench.table import Row, print_heading, print_row, show_rate, show_size

PROBES = ("--probes", "*")
SQLITE_TRANSACTIONS = ("--txn", "sqlite3_step", "--txn", "sqlite3BtreeInsert")
LEAST_RATE = 5e6

RISK_CHECK_NS = 2000  # What the segment that is slowed takes in exchange.c.
UNCHANGED_RUNS, CHANGED_RUNS = 10, 3


def compile_program(lab: Lab, source: str) -> Path:
    program = lab.scratch / Path(source).stem
    lab.run(["cc", "-O2", "-pthread", "-I", ROOT / "include", ROOT / source, "-o", program])
    return program


def measure_reading(session: Session) -> Iterator[Row]:
    lab = session.lab
    program = compile_program(lab, "bench/micro/transactions.c")
    few, many = session.size(10_000_000), session.size(100_000_000)

    def rate(title: str, *view: str, judged: bool = False) -> Row:
        runs = (lab.run([lab.nanospan, *view, lab.trace], keep_output=False) for _ in range(3))
        ours = few * 1e9 / min(run.cpu_ns for run in runs)
        target, met = (">= 5M/s", ours >= LEAST_RATE) if judged else ("", None)
        return Row(title, show_rate, ours, None, target, met)

    def record(count: int, *arguments: str) -> float:
        """Returns the peak memory of reading it."""
        lab.record([program, str(count), *arguments], *PROBES)
        return peak_resident(lab, [lab.nanospan, "txn", lab.trace])

    record(few, "handed")
    yield rate("txn, each suspended once", "txn", judged=True)
    lab.record([program, str(few)], *PROBES, "--counters", "software")
    yield rate("txn, with software counters", "txn", judged=True)
    small = record(few)
    if lab.view("txn")["transactions"][0]["count"] != few:
        raise Failure("txn miscounted")
    yield rate("txn, three segments each", "txn", judged=True)
    yield rate("  grouped by a datum", "txn", "--by", "parsed")
    yield rate("  exported as CSV", "export", "--transactions")
    yield Row(f"txn's peak, {few / 1e6:g}M transactions", show_size, small)
    large = record(many)
    flat = f"flat: <= {MOST_GROWTH}x", large <= MOST_GROWTH * small
    yield Row(f"txn's peak, {many / 1e6:g}M transactions", show_size, large, None, *flat)


def record_runs(lab: Lab, name: str, runs: int, command: Command, *options: str) -> list[Path]:
    paths = [lab.scratch / f"{name}-{run}.data" for run in range(runs)]
    for path in paths:
        lab.record(command, *options)
        lab.trace.rename(path)
    return paths


def judge(lab: Lab, title: str, unchanged: list[Path], runs: list[Path]) -> Iterator[Row]:
    """Checks each of `runs` against each single unchanged run, and each five in a row."""
    check = [str(lab.nanospan), "diff", "--fail-above", "5%"]
    for count in (1, 5):
        groups = [(2 * unchanged)[first : first + count] for first in range(len(unchanged))]
        statuses = [
            subprocess.run([*check, *olds, new], stdout=subprocess.DEVNULL).returncode
            for olds, new in itertools.product(groups, runs)
            if new not in olds
        ]
        if set(statuses) - {0, STATUS_REGRESSED}:
            raise Failure("diff could not judge some traces")
        share = statuses.count(STATUS_REGRESSED) / len(statuses)
        yield Row(f"{title}, {count} old: failed, of {len(statuses)}", "{:.0%}".format, share)


def measure_diff(session: Session) -> Iterator[Row]:
    lab = session.lab
    program = compile_program(lab, "tests/programs/exchange.c")
    unchanged = record_runs(lab, "same", UNCHANGED_RUNS, [program, "5000"], *PROBES)
    yield from judge(lab, "exchange", unchanged, unchanged)
    for percent in (10, 20, 50):
        command: Command = [program, "5000", str(RISK_CHECK_NS * percent // 100)]
        changed = record_runs(lab, str(percent), CHANGED_RUNS, command, *PROBES)
        yield from judge(lab, f"a segment +{percent}%", unchanged, changed)
    command = lab.workload("sqlite", 5000)
    unchanged = record_runs(lab, "sqlite", UNCHANGED_RUNS, command, *SQLITE_TRANSACTIONS)
    yield from judge(lab, "sqlite", unchanged, unchanged)


def main() -> int:
    measurements = {"reading": measure_reading, "diff": measure_diff}
    options = create_parser(__doc__, measurements).parse_args()
    print_heading()
    with open_lab(options) as lab:
        for name in options.names:
            for row in measurements[name](Session(lab, rounds=3, quick=False, with_peers=False)):
                print_row(row)
    return 0


if __name__ == "__main__":
    sys.exit(main())
