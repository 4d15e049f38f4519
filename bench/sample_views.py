"""How fast the views of samples are, and how often their diff is wrong."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from bench.lab import Command, Lab
from bench.session import Session
from bench.table import Row, show_time

VIEWS = (("report", "--by", "line"), ("tree",), ("export", "--format", "pprof"))
RUNS = 12
MORE_WORK = 2


def measure_views(session: Session) -> Iterator[Row]:
    lab = session.lab
    lab.record(lab.workload("llvm", session.size(400)), "--sample=10000")
    samples = lab.view("info")["samples"]
    for view in VIEWS:
        command: Command = [lab.nanospan, *view, lab.trace]
        cpu_ns = min(lab.run(command, keep_output=False).cpu_ns for _ in range(session.rounds))
        yield Row(f"{samples:,} samples, {' '.join(view)}", show_time, cpu_ns)


def finds_change(lab: Lab, old: Path, new: Path) -> bool:
    diff = json.loads(lab.run([lab.nanospan, "diff", "--json", old, new]).stdout)
    changes = [diff["on_cpu"], *diff["functions"]]
    return any(row["change"] not in ("same", "unmatched") for row in changes)


def measure_diff(session: Session) -> Iterator[Row]:
    lab = session.lab

    def record(name: str, orders: int) -> Path:
        lab.record(lab.workload("sqlite", session.size(orders)), "--sample")
        return lab.trace.rename(lab.scratch / name)

    same = [record(f"same-{run}", 100_000) for run in range(RUNS)]
    more = [record(f"more-{run}", MORE_WORK * 100_000) for run in range(RUNS // 4)]
    for title, pairs in (
        ("alike", [(old, new) for old in same for new in same if old < new]),
        (f"with {MORE_WORK}x the work", [(old, new) for old in same for new in more]),
    ):
        found = sum(finds_change(lab, old, new) for old, new in pairs) / len(pairs)
        yield Row(f"{len(pairs)} pairs {title}: a change", "{:.0%}".format, found)
