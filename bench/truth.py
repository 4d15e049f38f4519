"""Reported times against untraced ones. Errors go either way, so each figure is a median."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bench.lab import Command
from bench.session import Session
from bench.table import Row, show_error, show_time
from bench.uftrace import Uftrace

TOLERANCE = 0.05
PAIRS_PER_ROUND = 3


@dataclass(frozen=True)
class Times:
    """One function's total. `bound_ns` is the error that nanospan states for `ours_ns`."""

    untraced_ns: float
    ours_ns: float
    bound_ns: float
    peer_ns: float | None = None

    def error_row(self, title: str, target: str, tolerance: float) -> Row:
        error = self.ours_ns / self.untraced_ns - 1
        peer = None if self.peer_ns is None else self.peer_ns / self.untraced_ns - 1
        return Row(title, show_error, error, peer, target, abs(error) <= tolerance)


def time_function(
    session: Session, command: Command, function: str, idle: Command | None = None
) -> Times:
    """The workload prints its time in the function, or else `idle` is its run without that."""

    def untraced_ns() -> float:
        run = session.lab.run(command)
        return run.wall_ns - session.lab.run(idle).wall_ns if idle else run.printed("elapsed_ns")

    def total_by(peer: Uftrace) -> float:
        peer.record(command)
        return peer.total_ns(function)

    def run_pair() -> Times:
        untraced = untraced_ns()
        session.lab.record(command)
        row = session.traced_function(function)
        return Times(untraced, row["total_ns"], row["error_ns"])

    # The machine's speed drifts by more than the tolerance, so only neighbouring runs compare.
    pairs = [run_pair() for _ in range(PAIRS_PER_ROUND * session.rounds)]
    pairs.sort(key=lambda pair: pair.ours_ns / pair.untraced_ns)
    peer = min(session.ask_peer(total_by), default=None)  # Once, since its report is slow.
    return replace(pairs[len(pairs) // 2], peer_ns=peer)


def measure_spin(session: Session) -> Iterator[Row]:
    lab, calls = session.lab, session.size(100_000)
    steps = int(lab.run(lab.workload("spin", 1)).printed("steps"))
    times = time_function(session, lab.workload("spin", calls, steps), "spin")
    title = f"error on a spin of {show_time(times.untraced_ns / calls)}"
    yield times.error_row(title, "within 5%", TOLERANCE)


def bound_row(times: Times) -> Row:
    bound = times.bound_ns / times.untraced_ns
    holds = abs(times.ours_ns - times.untraced_ns) <= times.bound_ns
    return Row("  the stated bound", "+-{:.1%}".format, bound, None, "holds", holds)


def measure_coarse(session: Session) -> Iterator[Row]:
    calls = session.size(200_000)
    kinds = {
        "float": "floating point",
        "sort": "sort",
        "chase": "chained misses",
        "gather": "overlapping misses",
    }
    for kind, title in kinds.items():
        times = time_function(session, session.lab.workload("coarse", kind, calls), "run_workload")
        title = f"error on {title}, {show_time(times.untraced_ns / calls)} a call"
        yield times.error_row(title, "within 5%", TOLERANCE)
        yield bound_row(times)


def measure_bound(session: Session) -> Iterator[Row]:
    for name in ("sqlite", "lua", "llvm"):
        # The other two have a fixed clock, so that their calls repeat.
        idle = None if name == "sqlite" else session.lab.workload(name, 0)
        times = time_function(session, session.real_program(name), "run_workload", idle)
        title = f"error on {name}, {show_time(times.untraced_ns)} untraced"
        yield times.error_row(title, "within the bound", times.bound_ns / times.untraced_ns)
        yield bound_row(times)
