"""The recorder's memory, and what idle threads cost."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.lab import Command, Failure, Lab
from bench.session import Session
from bench.table import Row, show_factor, show_size, show_time

MOST_BYTES = 256e6
# What we take "flat" and "almost nothing" to mean.
MOST_GROWTH = 1.2
MOST_BYTES_PER_IDLE_THREAD = 64e3
MOST_CPU_NS_PER_IDLE_THREAD_SECOND = 20e3

IDLE_THREADS = 1000


def read_size(pid: int, file: str, key: str) -> int:
    """0 once the process has ended."""
    for line in Path(f"/proc/{pid}/{file}").read_text().splitlines():
        if line.startswith(key + ":"):
            return int(line.split()[1]) * 1024
    return 0


def read_cpu_ns(pid: int) -> int:
    return time.clock_gettime_ns(~pid << 3 | 2)  # What clock_getcpuclockid(pid) returns.


def peak_resident(lab: Lab, command: Command) -> float:
    """Polled, because the peak that wait4 gives is the traced program's where that is larger."""
    quiet, peak = subprocess.DEVNULL, 0
    with subprocess.Popen(command, cwd=lab.scratch, stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            peak = max(peak, read_size(process.pid, "status", "VmHWM"))
            time.sleep(0.002)
    if process.returncode:
        raise Failure(f"{command[0]} ended with status {process.returncode}")
    return peak


def measure_memory(session: Session) -> Iterator[Row]:
    lab = session.lab

    def peak_row(title: str, command: Command, with_peer: bool) -> Row:
        ours = peak_resident(lab, lab.record_command(command))
        lab.check_trace()
        title = f"recorder's peak, {title}, {lab.view('info')['calls'] / 1e6:.0f}M calls"
        peaks = []
        if with_peer:
            peaks = session.ask_peer(lambda peer: peak_resident(lab, peer.record_command(command)))
        return Row(title, show_size, ours, min(peaks, default=None), "< 256 MB", ours < MOST_BYTES)

    orders = session.size(20_000)
    yield (short := peak_row("sqlite", lab.workload("sqlite", orders), with_peer=True))
    yield (long := peak_row("sqlite", lab.workload("sqlite", 10 * orders), with_peer=False))
    growth = long.figure / short.figure
    target = f"flat: <= {MOST_GROWTH}x"
    yield Row("  its growth", show_factor, growth, None, target, growth <= MOST_GROWTH)
    yield peak_row("llvm", session.real_program("llvm"), with_peer=True)


@dataclass(frozen=True)
class Usage:
    """Of the recorder and the program together, with shared pages counted once."""

    size: float
    cpu_ns_per_second: float


def watch_idle(lab: Lab, command: Command, seconds: float) -> Usage:
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, cwd=lab.scratch, stdin=pipe, stdout=pipe, stderr=quiet) as run:
        assert run.stdin and run.stdout
        line = run.stdout.readline()
        if not line:
            raise Failure(f"{command[0]} ended before all threads had started")
        pids = {run.pid, int(line)}
        time.sleep(seconds / 2)  # The recorder is still taking in the threads' first events.
        before = sum(map(read_cpu_ns, pids))
        time.sleep(seconds)
        cpu_ns = sum(map(read_cpu_ns, pids)) - before
        size = sum(read_size(pid, "smaps_rollup", "Pss") for pid in pids)
        run.communicate()
    if run.returncode:
        raise Failure(f"{command[0]} ended with status {run.returncode}")
    return Usage(size, cpu_ns / seconds)


def measure_idle(session: Session) -> Iterator[Row]:
    lab, seconds = session.lab, 0.3 if session.quick else 1.0
    commands = [lab.workload("idle_threads", threads) for threads in (0, IDLE_THREADS)]

    def per_thread(none: Usage, many: Usage) -> Usage:
        return Usage(
            (many.size - none.size) / IDLE_THREADS,
            (many.cpu_ns_per_second - none.cpu_ns_per_second) / IDLE_THREADS,
        )

    native = per_thread(*(watch_idle(lab, command, 0.05) for command in commands))
    ours = per_thread(*(watch_idle(lab, lab.record_command(each), seconds) for each in commands))
    lab.check_trace()
    if len(lab.view("info")["threads"]) != IDLE_THREADS + 1:
        raise Failure("nanospan did not trace every thread")
    peers = session.ask_peer(
        lambda peer: per_thread(
            *(watch_idle(lab, peer.record_command(each), seconds) for each in commands)
        )
    )

    size, limit = ours.size - native.size, MOST_BYTES_PER_IDLE_THREAD
    peer = peers[0].size - native.size if peers else None
    target = f"< {show_size(limit)}"
    yield Row("added memory per idle thread", show_size, size, peer, target, size < limit)
    cpu, limit = ours.cpu_ns_per_second, MOST_CPU_NS_PER_IDLE_THREAD_SECOND
    peer = max(peers[0].cpu_ns_per_second, 0) if peers else None
    target = f"< {show_time(limit)}"
    yield Row("added CPU per idle thread and second", show_time, cpu, peer, target, cpu < limit)
