"""How fast `dump` writes, and how quickly it starts in a large trace. Each figure is the best of
its runs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from bench.importing import has_lldb, run_lldb, step_sqlite, write_bundle
from bench.lab import Command, Failure
from bench.memory import peak_resident
from bench.session import Session
from bench.table import Row, show_rate, show_size, show_time

ORDERS = 450_000  # Over 10 billion instructions.
DUMPED = 20_000_000
DUMPED_BY_LLDB = 200_000


def lldb_rate(session: Session, bundle: Path) -> float:
    """Less the time in which it starts, decodes the trace and dumps one instruction."""
    lab, text = session.lab, session.lab.scratch / "lldb.txt"
    count = session.size(DUMPED_BY_LLDB)
    one, many = (
        run_lldb(lab, bundle, f"thread trace dump instructions -f -k -c {each} -F {text}").wall_ns
        for each in (1, count)
    )
    if len(re.findall(rb"^ +\d+: 0x", text.read_bytes(), re.MULTILINE)) != count:
        raise Failure("lldb-22 did not dump every instruction")
    return count * 1e9 / (many - one)


def compare_with_lldb(session: Session) -> Row:
    """Both dump the same Intel PT bundle as text, into a file."""
    lab = session.lab
    flow = step_sqlite(lab)
    bundle = write_bundle(lab, flow, 1)
    lab.run([lab.nanospan, "import", bundle, "-o", lab.trace])
    dump: Command = [lab.nanospan, "dump", lab.trace, "--forwards", "--all", "--kind", "-o", "text"]
    wall = min(lab.run(dump, False).wall_ns for _ in range(session.rounds))
    rate = (len(flow.steps) - 1) * 1e9 / wall
    peer = lldb_rate(session, bundle) if session.with_peers and has_lldb() else None
    return Row(
        "dump of a bundle, into a file (peer: lldb-22)",
        show_rate,
        rate,
        peer,
        ">= 3M/s",
        rate >= 3e6,
    )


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
    yield compare_with_lldb(session)
