"""How fast the traces of a made-up job of 1,024 ranks on 64 hosts are read and merged."""

from __future__ import annotations

import json
import resource
import shutil
import subprocess
from collections.abc import Iterator

from bench.lab import Failure, Lab
from bench.memory import peak_resident
from bench.session import Session
from bench.table import Row, show_rate, show_size, show_time

RANKS = 1024
RANKS_PER_HOST = 16
FUNCTIONS = 500  # That each rank runs.
CALLS_PER_ROUND = 200
ROUND_NS = 1_000_000
STRIDES = (1, -1, 32, -32)
USUAL_OPEN_FILES = 1024

VIEWS = (("tree",), ("info",), ("report", "--parallel"))


def lines_of(rank: int, ranks: int, rounds: int) -> Iterator[str]:
    """Each round it computes, and swaps a message with a neighbour on a grid."""
    host = rank // RANKS_PER_HOST
    yield f"rank {rank} {ranks} node{host} 10 {10**9 + 1000 * host}\nthread 100 0\nenter 0 main\n"
    for turn in range(rounds):
        end, stride = (turn + 1) * ROUND_NS, STRIDES[turn % len(STRIDES)]
        sent, source = end - 5000 - (rank * 7919 + turn * 104729) % 50_000, (rank - stride) % ranks
        yield (
            f"calls {sent} {CALLS_PER_ROUND} {FUNCTIONS}\n"
            f"enter {sent} MPI_Send {(rank + stride) % ranks} 0 4096 0 0\nleave {sent + 300}\n"
            f"enter {sent + 400} MPI_Recv {source} 0 0 0\n"
            f"probe {end} mpi:receive {source} 0 4096 0 0\nleave {end}\n"
        )
    yield "leave 0\n"


def write_job(lab: Lab, rounds: int, ranks: int = RANKS) -> str:
    tool, folder = lab.nanospan.parents[1] / "tools/write_job", lab.scratch / "job"
    if not tool.exists():
        raise Failure(f"{tool} is missing; run `make bench`")
    with subprocess.Popen([tool, folder], stdin=subprocess.PIPE, text=True) as writer:
        assert writer.stdin
        for rank in range(ranks):
            writer.stdin.writelines(lines_of(rank, ranks, rounds))
    if writer.returncode:
        raise Failure("the job could not be written")
    return str(folder)


def measure_job(session: Session, job: str) -> Iterator[Row]:
    lab = session.lab

    def least(*arguments: str, rounds: int = session.rounds) -> tuple[float, float]:
        """Of the wall time, and of the CPU time."""
        runs = [lab.run([lab.nanospan, *arguments], False) for _ in range(rounds)]
        return min(run.wall_ns for run in runs), min(run.cpu_ns for run in runs)

    info = json.loads(lab.run([lab.nanospan, "info", "--json", job]).stdout)
    if info["unmatched_sends"] or not info["complete"]:
        raise Failure("the job's messages are not all matched")
    wall, cpu = least("report", job)
    title = f"{RANKS:,} ranks, {info['events'] / 1e6:,.0f}M events: report"
    yield Row(title, show_time, wall, None, "< 2 s", wall < 2e9)
    yield Row("  its CPU time", show_time, cpu)
    for view in VIEWS:
        yield Row(f"  CPU time of {' '.join(view)}", show_time, least(*view, job, rounds=1)[1])
    peak = peak_resident(lab, [lab.nanospan, "report", "--parallel", job])
    yield Row(f"  --parallel's peak, {info['messages']:,} messages", show_size, peak)
    merge = "merge", job, "-o", str(lab.trace)
    wall, cpu = least(*merge)
    rate = info["events"] * 1e9 / wall
    yield Row("  events merged", show_rate, rate, None, ">= 20M/s", rate >= 20e6)
    yield Row("  merge's CPU time", show_time, cpu)
    yield Row("  merge's peak", show_size, peak_resident(lab, [lab.nanospan, *merge]))


def measure_cluster(session: Session) -> Iterator[Row]:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    job = write_job(session.lab, session.size(240))
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(USUAL_OPEN_FILES, limits[1]), limits[1]))
    try:
        yield from measure_job(session, job)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        shutil.rmtree(job)
