"""What --loops and --blocks cost in loops that do next to nothing, and how long `list` takes. Noise
only adds, so each figure is the least of its runs."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from bench.lab import Command, Failure
from bench.session import Session
from bench.table import Row, show_size, show_time

# The workload's kind, the option, how many iterations, and what one of them stands for.
CASES = (
    ("empty", "--loops", 1_000_000_000, "an iteration of an empty loop"),
    ("multiplying", "--loops", 1_000_000_000, "an iteration with a multiplication"),
    ("calling", "--loops", 100_000_000, "an iteration with a call"),
    ("nested", "--loops", 20_000_000, "a run of an inner loop"),
    ("empty", "--blocks", 100_000_000, "a block"),
)


def measure_loops(session: Session) -> Iterator[Row]:
    lab, rounds = session.lab, range(session.rounds)
    for kind, option, full, title in CASES:
        count = session.size(full)
        command = lab.workload("loops", kind, count)
        untraced = min(lab.run(command).printed("each_ns") for _ in rounds)
        options = ("-f", kind, option, kind)
        traced = min(lab.record(command, *options).printed("each_ns") for _ in rounds)
        rows = lab.view("report")["functions"]
        if not any(row.get("iterations", row["calls"]) == count for row in rows):
            raise Failure(f"nothing in {kind} ran {count:,} times")
        yield Row(f"added to {title}", show_time, traced - untraced)
        yield Row(f"  trace of {count:,}", show_size, lab.trace.stat().st_size)


def measure_list(session: Session) -> Iterator[Row]:
    lab, node = session.lab, shutil.which("node")
    if not node:
        raise Failure("node is not installed")
    for options in (), ("--json",):
        command: Command = (lab.nanospan, "list", *options, node)
        wall = min(lab.run(command, keep_output=False).wall_ns for _ in range(session.rounds))
        yield Row(" ".join(("list", *options, "node")), show_time, wall, None, "< 1 s", wall < 1e9)
