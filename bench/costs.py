"""What tracing costs in time and disk. Noise only adds, so each figure is the least of its runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from bench.lab import Command, Failure, Run
from bench.session import Session
from bench.table import Row, show_size, show_time
from bench.uftrace import EVERY_FUNCTION, Uftrace


@dataclass
class Comparison:
    native: list[Run] = field(default_factory=list)
    ours: list[Run] = field(default_factory=list)
    peer: list[Run] = field(default_factory=list)
    peer_bytes_per_call: float | None = None

    def added(self, time_of: Callable[[Run], float]) -> tuple[float, float | None]:
        """What nanospan and uftrace add to the untraced run's time."""

        def least(runs: list[Run]) -> float:
            return min(map(time_of, runs))

        base = least(self.native)
        return least(self.ours) - base, least(self.peer) - base if self.peer else None


def compare(
    session: Session, command: Command, *options: str, peer_options: Command = EVERY_FUNCTION
) -> Comparison:
    """Interleaves the three ways to run, so that a slow spell of the machine hits them all."""
    result = Comparison()

    def record_with(peer: Uftrace) -> Run:
        run = peer.record(command, peer_options)
        if run.stdout != result.native[-1].stdout:
            raise Failure("the output changed")
        result.peer_bytes_per_call = peer.size() / peer.calls()
        return run

    for done in range(session.rounds):
        result.native.append(session.lab.run(command))
        result.ours.append(session.lab.record(command, *options))
        if result.ours[-1].stdout != result.native[-1].stdout:
            raise Failure("the output changed under nanospan")
        if len(result.peer) == done:  # One failure is enough.
            result.peer += session.ask_peer(record_with)
    return result


def measure_call(session: Session) -> Iterator[Row]:
    lab, count = session.lab, session.size(10_000_000)

    def added_per_call(name: str, timed: bool) -> tuple[float, float | None]:
        options = ["--time-all"] if timed else []
        comparison = compare(session, lab.workload("calls", name, count), *options)
        row = session.traced_function(name)
        if (row["calls"], row["timed"]) != (count, timed):
            raise Failure(f"{name} has {row['calls']:,} calls of {count:,}; timed: {row['timed']}")
        return comparison.added(lambda run: run.printed("each_ns"))

    def time_clock() -> float:
        command = lab.workload("calls", "rdtsc", count // 4)
        return min(lab.run(command).printed("each_ns") for _ in range(session.rounds))

    before = time_clock()
    ours, peer = added_per_call("timed", timed=True)
    floor = min(before, time_clock())
    yield Row("two bare rdtsc", show_time, floor)
    target = f"<= 1.3x that: {show_time(1.3 * floor)}"
    yield Row("added per timed call", show_time, ours, peer, target, ours <= 1.3 * floor)
    yield Row("added per counted leaf", show_time, *added_per_call("leaf", timed=False))


def measure_values(session: Session) -> Iterator[Row]:
    count = session.size(3_000_000)

    def added_per_call(kind: str, options: str, peer_options: str) -> tuple[float, float | None]:
        command = session.lab.workload("values", kind, count)
        comparison = compare(session, command, *options.split(), peer_options=peer_options.split())
        return comparison.added(lambda run: run.printed("each_ns"))

    for name in ("numbers", "string"):
        options = f"-f {name} --args {name}", f"--no-libcall -P {name} -A {name} -R {name}"
        yield Row(f"added per call with {name}", show_time, *added_per_call(name, *options))
    library = added_per_call("library", "--libcalls -f rand_r", "--force")
    yield Row("added per library call", show_time, *library)


def measure_program(name: str, session: Session) -> Iterator[Row]:
    comparison = compare(session, session.real_program(name))
    info = session.lab.view("info")
    untraced = min(run.wall_ns for run in comparison.native)
    yield Row(f"{name}: untraced, {info['calls'] / 1e6:.1f}M calls", show_time, untraced)

    for title, key, divisor in (("wall", "wall_ns", 5), ("CPU", "cpu_ns", 3)):
        ours, peer = comparison.added(attrgetter(key))
        met = None if peer is None else ours <= peer / divisor
        target = f"<= 1/{divisor} of uftrace's"
        yield Row(f"{name}: added {title} time", show_time, ours, peer, target, met)

    # A nominal step of 10 ns is measured as a little more or less.
    limit = 3 if info["clock"]["step_ns"] > 9.5 else 4
    size, peer_size = info["file_size"] / info["calls"], comparison.peer_bytes_per_call
    title = f"{name}: file size per call"
    yield Row(title, show_size, size, peer_size, f"<= {limit} B", size <= limit)


def measure_startup(session: Session) -> Iterator[Row]:
    for name, functions, limit_ns in (("sqlite", 2_000, 30e6), ("llvm", 80_000, 1e9)):
        ours, peer = compare(session, session.lab.workload(name, 0)).added(attrgetter("wall_ns"))
        traced = session.lab.view("info")["modules"][0]["functions_traced"]
        limit_ns *= min(1, traced / functions)  # A smaller build must not make it easier.
        title = f"start-up, {traced:,} functions ({name})"
        yield Row(title, show_time, ours, peer, f"< {show_time(limit_ns)}", ours < limit_ns)


def measure_report(session: Session) -> Iterator[Row]:
    lab = session.lab
    lab.record(lab.workload("sqlite", session.size(130_000)))
    calls: int = lab.view("info")["calls"]
    ours = min(lab.run([lab.nanospan, "report", lab.trace]).wall_ns for _ in range(session.rounds))

    def scaled_report(peer: Uftrace) -> float:
        """It reads every record, and would need 3 GB of disk for as many."""
        peer.record(lab.workload("sqlite", session.size(13_000)))
        return peer.report().wall_ns * calls / peer.calls()

    peer = min(session.ask_peer(scaled_report), default=None)
    title = f"report, {calls / 1e6:.0f}M calls (uftrace: scaled up)"
    yield Row(title, show_time, ours, peer, "< 50 ms", ours < 50e6)
