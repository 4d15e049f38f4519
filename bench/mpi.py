"""What an MPI call costs, on one rank of Open MPI that shares its CPU with its recorder."""

from __future__ import annotations

import os
from collections.abc import Iterator

from bench.session import Session
from bench.table import Row, show_size, show_time

# A title, and how many calls a round makes.
KINDS = {
    "plain": ("MPI_Comm_rank", 1),
    "collective": ("MPI_Allreduce", 1),
    "pair": ("MPI_Send, MPI_Recv", 2),
    "requests": ("MPI_Irecv, MPI_Isend, MPI_Waitall", 3),
    "exchange": ("MPI_Sendrecv", 1),
}
MOST_NS = 50
ALONE = ["OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self"]
ALONE += ["OMPI_MCA_osc=sm", "OMPI_MCA_oob_tcp_if_include=lo", "HWLOC_COMPONENTS=-gl,-opencl"]


def measure_calls(session: Session) -> Iterator[Row]:
    lab, rounds = session.lab, session.size(2_000_000)
    start = ["env", *ALONE, "taskset", "-c", str(min(os.sched_getaffinity(0)))]

    def least(kind: str, count: int, traced: bool) -> tuple[float, float]:
        """Of the thread's time for each call, and of all CPU time."""
        runs = []
        for _ in range(session.rounds):
            command = lab.workload("mpi_calls", kind, count)
            if traced:
                command = lab.record_command(command, "--auto", "--no-callers")
            runs.append(lab.run([*start, *command]))
        return min(run.printed("each_ns") for run in runs), min(run.cpu_ns for run in runs)

    setup = least("plain", 1, True)[1] - least("plain", 1, False)[1]
    yield Row("CPU time added to a rank's start and end", show_time, setup)
    for kind, (title, calls) in KINDS.items():
        alone, traced = least(kind, rounds, False), least(kind, rounds, True)
        lab.check_trace()
        added, whole = traced[0] - alone[0], (traced[1] - alone[1] - setup) / rounds / calls
        yield Row(f"added per {title}", show_time, added, None, "<= 50 ns", added <= MOST_NS)
        yield Row("  with the recorder's CPU time", show_time, whole)
        yield Row("  trace per call", show_size, lab.trace.stat().st_size / rounds / calls)
