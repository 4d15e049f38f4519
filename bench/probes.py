"""What probes, off and on, and --allocations cost in a loop that does next to nothing else. Noise
only adds, so each figure is the least of its runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from bench.lab import Failure, Lab
from bench.session import Session
from bench.table import Row, show_size, show_time

TITLES = {
    "plain": "probe",
    "one": "probe with one datum",
    "four": "probe with four data",
    "noisy": "probe with four, two random",
}
UNMEASURABLE_NS = 0.1  # Less than a cycle.


def total_of_main(lab: Lab, *options: str) -> float:
    rows = lab.view("report", *options)["functions"]
    return next(float(row["total_ns"]) for row in rows if row["name"] == "main")


def measure_probes(session: Session) -> Iterator[Row]:
    lab, count = session.lab, session.size(20_000_000)
    untraced: dict[str, list[float]] = defaultdict(list)
    traced: dict[str, list[float]] = defaultdict(list)
    in_thread, reported, sizes = {}, {}, {}
    for _ in range(session.rounds):
        for kind in ("none", "rdtsc", "plain"):
            untraced[kind].append(lab.run(lab.workload("probes", kind, count)).printed("each_ns"))
        for kind in TITLES:
            run = lab.record(lab.workload("probes", kind, count), "--probes", kind, "--txn", "main")
            if (hits := session.traced_function(kind)["calls"]) != count:
                raise Failure(f"{kind} has {hits:,} hits of {count:,}")
            traced[kind].append(run.printed("each_ns"))
            if traced[kind][-1] == min(traced[kind]):
                in_thread[kind] = total_of_main(lab, "--raw") / count
                reported[kind] = total_of_main(lab) / count
                sizes[kind] = lab.trace.stat().st_size / count

    loop, clock = min(untraced["none"]), min(untraced["rdtsc"])
    off = min(untraced["plain"]) - loop
    yield Row("the loop alone, per round", show_time, loop)
    yield Row("added per probe that is off", show_time, off, None, "none", off < UNMEASURABLE_NS)
    yield Row("the loop with one bare rdtsc", show_time, clock)
    most = 1.25 * clock
    target = f"<= 1.25x that: {show_time(most)}"
    for kind, title in TITLES.items():
        each, own, size = min(traced[kind]), in_thread[kind], sizes[kind]
        yield Row(f"the loop with a {title}", show_time, each, None, target, each <= most)
        yield Row("  trace per hit", show_size, size, None, "<= 3 B", size <= 3)
        yield Row("  less its waits for the recorder", show_time, own, None, target, own <= most)
        yield Row("  as reported, less overhead", show_time, reported[kind])


def measure_heap(session: Session) -> Iterator[Row]:
    lab, count = session.lab, session.size(4_000_000)
    command = lab.workload("heap", count)
    untraced = min(lab.run(command).printed("each_ns") for _ in range(session.rounds))
    traced = min(
        lab.record(command, "--allocations", "--txn", "main").printed("each_ns")
        for _ in range(session.rounds)
    )
    (main,) = lab.view("txn")["transactions"]
    if main["frees"] != count:
        raise Failure(f"main has {main['frees']:,} frees of {count:,}")
    yield Row("a malloc and its free", show_time, untraced)
    yield Row("  with --allocations", show_time, traced)
    yield Row("  as reported, less overhead", show_time, main["total_ns"] / count)
    yield Row("  trace per pair", show_size, lab.trace.stat().st_size / count)
