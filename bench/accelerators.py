"""What OpenMP's constructs and CUDA's launches cost. Each figure is from the least of its runs."""

from __future__ import annotations

import os
from collections.abc import Iterator

from bench.lab import Command, Failure
from bench.session import Session
from bench.table import Row, show_size, show_time


def compare(session: Session, title: str, command: Command, count: int) -> Iterator[Row]:
    lab, rounds = session.lab, range(session.rounds)
    alone = min(lab.run(command).printed("each_ns") for _ in rounds)
    traced = min(lab.record(command, "--auto").printed("each_ns") for _ in rounds)
    yield Row(title, show_time, alone)
    yield Row("  added by --auto", show_time, traced - alone)
    yield Row("  trace", show_size, lab.trace.stat().st_size / count)


def measure_openmp(session: Session) -> Iterator[Row]:
    """With up to four threads, which leave a CPU to the recorder."""
    threads = max(1, min(4, len(os.sched_getaffinity(0)) - 1))
    count = session.size(400_000)
    for runtime in "gomp", "omp":
        for kind in "region", "barrier", "critical", "task":
            command = session.lab.workload(f"{runtime}_calls", kind, count)
            title = f"lib{runtime}: a {kind} on each of {threads}"
            yield from compare(
                session, title, ["env", f"OMP_NUM_THREADS={threads}", *command], count
            )


def measure_launches(session: Session) -> Iterator[Row]:
    lab, count = session.lab, session.size(200_000)
    if not (lab.workloads / "launches").exists():
        return  # There is no nvcc.
    has_gpu = lab.run(lab.workload("launches", 1)).printed("has_gpu")
    title = "a kernel's launch" if has_gpu else "a launch that finds no GPU"
    yield from compare(session, title, lab.workload("launches", count), count)
    name = "nothing:kernel" if has_gpu else "nothing:launch"
    if (calls := session.traced_function(name)["calls"]) != count + 1:
        raise Failure(f"{name} has {calls:,} calls of {count + 1:,}")
