"""How fast `dump` writes, and how quickly it starts in a large trace. Each figure is the best of
its runs."""

from __future__ import annotations

from collections.abc import Iterator

from bench.lab import Command
from bench.memory import peak_resident
from bench.session import Session
from bench.table import Row, show_rate, show_size, show_time

ORDERS = 450_000  # Over 10 billion instructions.
DUMPED = 20_000_000


def measure_dump(session: Session) -> Iterator[Row]:
    lab = session.lab
    lab.record(lab.workload("sqlite", session.size(ORDERS)), "--instructions")
    (thread,) = (thread for thread in lab.view("info")["threads"] if thread["instructions"] > 1e9)
    dump: Command = [lab.nanospan, "dump", lab.trace, "--thread", str(thread["tid"])]

    def best_wall_ns(*options: str) -> float:
        return min(lab.run([*dump, *options], False).wall_ns for _ in range(session.rounds))

    middle = ("--id", str(thread["items"] // 2))
    for title, options in ("the last 20", ()), ("20 in the middle", middle):
        wall = best_wall_ns(*options)
        title = f"dump, {title} of {thread['instructions'] / 1e9:.1f}G instructions"
        yield Row(title, show_time, wall, None, "< 0.1 s", wall < 1e8)
        peak = peak_resident(lab, [*dump, *options])
        yield Row("  its peak", show_size, peak, None, "< 200 MB", peak < 200e6)
    for title, form in ("text", "--kind"), ("JSON", "--json"):
        count = session.size(DUMPED)
        rate = count * 1e9 / best_wall_ns(form, "--forwards", "--count", str(count))
        yield Row(f"dump, instructions as {title}", show_rate, rate, None, ">= 3M/s", rate >= 3e6)
