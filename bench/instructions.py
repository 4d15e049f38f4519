"""What record --instructions costs, beside Valgrind with no tool, which records nothing."""

from __future__ import annotations

from collections.abc import Iterator

from bench.lab import Command, Failure
from bench.session import Session
from bench.table import Row, show_factor, show_time

MOST_SLOWDOWN = {"gzip": 2.3, "lua": 6, "sqlite": 6}
MOST_BYTES = 0.02
PROGRAMS = (*MOST_SLOWDOWN, "gcc")


def show_bytes(size: float) -> str:
    return f"{size:.4f} B"


def command_of(name: str, session: Session) -> Command:
    if name == "gcc":
        return session.real_program(name)
    if name != "gzip":
        return session.lab.workload(name, session.size({"lua": 600, "sqlite": 300_000}[name]))
    (executable,) = session.lab.workload("llvm")
    with open(executable, "rb") as source:
        (session.lab.scratch / "input").write_bytes(source.read(session.size(20 << 20)))
    return ["gzip", "-c", "input"]


def measure_slowdown(name: str, session: Session) -> Iterator[Row]:
    lab, command = session.lab, command_of(name, session)
    alone, traced, peer = [], [], []
    for _ in range(session.rounds):
        alone.append(lab.run(command))
        traced.append(lab.record(command, "--instructions"))
        if traced[-1].stdout != alone[-1].stdout:
            raise Failure(f"{name} printed something else when traced")
        if session.with_peers:
            peer.append(lab.run(["valgrind", "-q", "--tool=none", *command]).wall_ns)
    base = min(run.wall_ns for run in alone)
    slowdown, most = min(run.wall_ns for run in traced) / base, MOST_SLOWDOWN.get(name)
    instructions = lab.count_instructions()
    size = lab.trace.stat().st_size / instructions
    yield Row(f"{name}: {instructions / 1e6:,.0f}M instructions, untraced", show_time, base)
    yield Row(
        "  slowdown; the peer is valgrind --tool=none",
        show_factor,
        slowdown,
        min(peer) / base if peer else None,
        f"<= {most}x" if most else "",
        slowdown <= most if most else None,
    )
    cpu = min(run.cpu_ns for run in traced) / min(run.cpu_ns for run in alone)
    yield Row("  CPU time, with the recorder's", show_factor, cpu)
    target, met = (f"<= {MOST_BYTES}", size <= MOST_BYTES) if most else ("", None)
    yield Row("  an instruction", show_bytes, size, None, target, met)


def measure_start(session: Session) -> Iterator[Row]:
    lab, rounds = session.lab, range(session.rounds)
    forks = "for i in $(seq 100); do (:); done"
    for title, command in ("true", ["true"]), ("bash with 100 forks", ["bash", "-c", forks]):
        traced = min(lab.record(command, "--instructions").wall_ns for _ in rounds)
        under_peer = ["valgrind", "-q", "--tool=none", *command]
        peer = min(lab.run(under_peer).wall_ns for _ in rounds) if session.with_peers else None
        yield Row(f"all of {title}; the peer is valgrind", show_time, traced, peer)


def measure_under(session: Session) -> Iterator[Row]:
    lab, rounds = session.lab, range(session.rounds)
    command = command_of("sqlite", session)
    alone = min(lab.run(command).wall_ns for _ in rounds)
    for function in "sqlite3_close", "sqlite3Malloc", "sqlite3_prepare_v2":
        options = "--instructions", "--under", function
        traced = min(lab.record(command, *options).wall_ns for _ in rounds)
        calls = session.traced_function(function)["calls"]
        yield Row(f"SQLite, {calls:,} calls of {function}", show_factor, traced / alone)
