"""How long `explain` takes on ten million calls, and in how much memory."""

from __future__ import annotations

import json
from collections.abc import Iterator

from bench.memory import peak_resident
from bench.session import Session
from bench.table import Row, show_size, show_time

TARGET_CALLS = 10_000_000
SQLITE_ROWS = 13_000  # They take about that many calls.


def measure_explain(session: Session) -> Iterator[Row]:
    lab = session.lab
    lab.record(lab.workload("sqlite", session.size(SQLITE_ROWS)), "--time-all")
    report = lab.view("report")
    busiest = max(report["functions"], key=lambda function: int(function["calls"]))["name"]
    # Nearly every call is beneath the first, and the second has the most instances.
    for title, name in (("a request", "sqlite3_step"), ("the busiest function", busiest)):
        command = [lab.nanospan, "explain", "--json", name, lab.trace]
        runs = [lab.run(command) for _ in range(min(session.rounds, 3))]
        ns = min(run.cpu_ns for run in runs) * TARGET_CALLS / json.loads(runs[0].stdout)["calls"]
        yield Row(f"explain {title}, per 10M calls", show_time, ns, None, "< 1 s", ns < 1e9)
        peak = peak_resident(lab, command)
        yield Row("  its peak", show_size, peak, None, "< 200 MB", peak < 200e6)
