"""How fast the views and exports that read every event are, and what keeping less costs."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator
from operator import attrgetter

from bench.costs import compare
from bench.lab import Command, Failure
from bench.memory import peak_resident
from bench.session import Session
from bench.table import Row, show_rate, show_size, show_time
from bench.uftrace import Uftrace

Words = tuple[str, ...]

SCREEN_LINES = 60
SCAN = ("report", "--from", "1ns")  # A filter that leaves every call, so that all must be summed.

# Our arguments, uftrace's, and how many times its calls a second we aim for.
READERS: dict[str, tuple[Words, Words, int]] = {
    "filtered report": (SCAN, ("report",), 8),
    "replay": (("replay",), ("replay",), 4),
    **{
        f"export {name}": (("export", "--format", name), ("dump", "--chrome"), 4)
        for name in ("perfetto", "chrome", "csv")
    },
}


def measure_readers(name: str, session: Session) -> Iterator[Row]:
    lab, command = session.lab, session.real_program(name)

    def rate(calls: int, reader: Command, rounds: int) -> float:
        return calls * 1e9 / min(lab.run(reader, keep_output=False).wall_ns for _ in range(rounds))

    def peer_rates(peer: Uftrace) -> dict[Words, float]:
        peer.record(command)
        views = {view for _, view, _ in READERS.values()}
        return {view: rate(peer.calls(), peer.view_command(*view), 1) for view in views}

    peers: dict[Words, float] = next(iter(session.ask_peer(peer_rates)), {})
    lab.record(command, "--time-all")  # As uftrace does: counted leaves would be quicker to read.
    calls = lab.view("info")["calls"]
    for title, (view, peer_view, factor) in READERS.items():
        ours = rate(calls, [lab.nanospan, *view, lab.trace], min(session.rounds, 3))
        peer = peers.get(peer_view)
        met = None if peer is None else ours >= factor * peer
        yield Row(f"{name}: {title}", show_rate, ours, peer, f">= {factor}x uftrace's", met)
    peak = peak_resident(lab, [lab.nanospan, *SCAN, lab.trace])
    yield Row(f"{name}: filtered report's peak", show_size, peak, None, "< 200 MB", peak < 200e6)


def first_screen_ns(command: Command) -> float:
    start = time.perf_counter_ns()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        if not all(process.stdout.readline() for _ in range(SCREEN_LINES)):
            raise Failure("replay printed less than a screen")
        return time.perf_counter_ns() - start


def measure_seek(session: Session) -> Iterator[Row]:
    lab = session.lab
    lab.record(lab.workload("sqlite", session.size(1_200_000)))
    info = lab.view("info")
    (thread,) = info["threads"]
    start, length = thread["start_ns"], thread["end_ns"] - thread["start_ns"]
    offsets = (start + length * percent // 100 for percent in (*range(0, 100, 7), 99))
    slowest = max(
        first_screen_ns([lab.nanospan, "replay", "--from", f"{ns}ns", lab.trace]) for ns in offsets
    )
    title = f"replay's first screen, worst, {info['calls'] / 1e6:,.0f}M calls"
    yield Row(title, show_time, slowest, None, "< 100 ms", slowest < 100e6)
    yield Row(
        "  a filtered report of it", show_time, lab.run([lab.nanospan, *SCAN, lab.trace]).wall_ns
    )
    peak = peak_resident(lab, [lab.nanospan, *SCAN, lab.trace])
    yield Row("  that report's peak", show_size, peak, None, "< 200 MB", peak < 200e6)


def measure_keeping(session: Session) -> Iterator[Row]:
    lab, command = session.lab, session.real_program("sqlite")
    alone = Session(lab, session.rounds, session.quick, with_peers=False)
    costs = {}
    for options in (
        "",
        "--profile",
        "--min-time 10us",
        "--under sqlite3_prepare_v2",
        "--last 20ms",
    ):
        comparison = compare(alone, command, *options.split())
        wall, cpu = (comparison.added(attrgetter(key))[0] for key in ("wall_ns", "cpu_ns"))
        costs[options] = cpu
        title, size = f"sqlite {options.split(' ')[0]}".strip(), lab.trace.stat().st_size
        judged = options == "--profile"
        yield Row(f"{title}: added wall time", show_time, wall)
        target, met = ("<= sqlite's", cpu <= costs[""]) if judged else ("", None)
        yield Row(f"{title}: added CPU time", show_time, cpu, None, target, met)
        target, met = ("< 1 MB", size < 1e6) if judged else ("", None)
        yield Row(f"{title}: file", show_size, size, None, target, met)
    lab.record(lab.workload("coarse", "sort"), "--profile")
    size = lab.trace.stat().st_size
    yield Row("a small program --profile: file", show_size, size, None, "< 50 kB", size < 50e3)
