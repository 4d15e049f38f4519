"""What sampling costs, and how whole its stacks are, beside `perf record --call-graph dwarf`."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Iterator

from bench.lab import Command, Failure, Lab, Run
from bench.session import Session
from bench.table import Row, show_rate, show_share, show_size

PROGRAMS = ("sqlite", "lua", "zstd", "llvm", "python", "clang")
PERF = ("perf", "record", "-q", "-N", "--call-graph", "dwarf", "-o", "perf.data")

PYTHON = """
import json
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
for _ in range({}):
    fib(18), sorted(range(5000), key=lambda x: -x)
    json.loads(json.dumps([dict(a=i, b=[str(i)] * 5) for i in range(500)]))
"""
CXX = (
    "#include <regex>\nbool matches(const char *a) { return std::regex_match(a, std::regex(a)); }\n"
)

Stack = tuple[str, ...]


def compile_command(lab: Lab, count: int) -> Command:
    (lab.scratch / "regex.cc").write_text(CXX)
    return ["clang++", "-O2", "-c", *["regex.cc"] * count]


def command_of(session: Session, name: str) -> Command:
    """Each runs for about ten seconds."""
    if name == "python":
        return ["/usr/bin/python3", "-c", PYTHON.format(session.size(6000))]
    if name == "clang":
        return compile_command(session.lab, session.size(6))
    sizes = {"sqlite": 3_000_000, "lua": 10_000, "zstd": 12_000, "llvm": 2_000}
    return session.lab.workload(name, session.size(sizes[name]))


def perf_stacks(lab: Lab) -> list[list[str]]:
    """The lines of each sample's frames, innermost first."""
    script = lab.run(["perf", "script", "--no-inline", "-F", "tid,ip,sym,dso"]).stdout.decode()
    return [sample.splitlines()[1:] for sample in script.strip().split("\n\n")]


def is_root(frame: str) -> bool:
    """Or next to it, since a stripped program's entry has no name."""
    names = ("_start", "_dl_start_user", "__libc_start_main", "start_thread")
    return any(f" {name}" in frame for name in names)


def measure_stacks(name: str, session: Session) -> Iterator[Row]:
    lab, command = session.lab, command_of(session, name)
    lab.record(command, "--sample")
    report = lab.view("report")
    count = report["samples"]
    whole, size = 1 - report["truncated_stacks"] / count, lab.trace.stat().st_size / count
    peer_whole = peer_size = None
    if session.has_perf():
        lab.run([*PERF, "-F", "999", "-z", *command])
        stacks = perf_stacks(lab)
        rooted = sum(any(is_root(frame) for frame in stack[-2:]) for stack in stacks)
        peer_whole = rooted / len(stacks)
        peer_size = (lab.scratch / "perf.data").stat().st_size / len(stacks)
    title = f"{name}: whole, of {count:,} stacks (peer: perf)"
    yield Row(title, show_share, whole, peer_whole, ">= 99%", whole >= 0.99)
    yield Row(f"{name}: file size per sample", show_size, size, peer_size, "<= 40 B", size <= 40)


def measure_short_runs(session: Session) -> Iterator[Row]:
    """Each function is described once, so a sample costs most in a short run of a large program."""
    lab = session.lab
    for count in (1, 2, 3):
        lab.record(compile_command(lab, count), "--sample")
        report = lab.view("report")
        samples, functions = report["samples"], len(report["functions"])
        size = lab.trace.stat().st_size / samples
        title = f"clang, {samples:,} samples of {functions:,} functions: size of each"
        yield Row(title, show_size, size, None, "<= 40 B", size <= 40)


def measure_overhead(session: Session) -> Iterator[Row]:
    """The program times the interruptions itself, since they are smaller than any noise in its
    speed. The recorder's CPU time is the rest of the run's."""
    lab = session.lab
    command = lab.workload("interruptions", session.size(8))

    def costs(run: Run) -> tuple[float, float]:
        own = run.printed("cpu_ns")
        return run.printed("interrupted_ns") / own, run.cpu_ns / own - 1

    def least(runs: list[Run]) -> list[float]:
        return [min(each) for each in zip(*map(costs, runs))]

    rounds = range(min(session.rounds, 3))
    base = least([lab.run(command) for _ in rounds])
    ours = least([lab.record(command, "--sample=1000") for _ in rounds])
    perf = [*PERF, "-F", "1000", "-z", *command]
    peer = least([lab.run(perf) for _ in rounds]) if session.has_perf() else None
    slowdown, recorder = (ours[i] - base[i] for i in (0, 1))
    peers = [peer[i] - base[i] if peer else None for i in (0, 1)]
    title = "slowdown at 1 kHz (peer: perf)"
    yield Row(title, show_share, slowdown, peers[0], "< 3%", slowdown < 0.03)
    yield Row("  the recorder's share of another CPU", show_share, recorder, peers[1])


def own_stacks(lab: Lab, module: str) -> Counter[Stack]:
    paths: dict[int | None, Stack] = {None: ()}
    stacks: Counter[Stack] = Counter()
    for node in lab.view("tree")["nodes"]:
        is_own = node["module"] == module and "plt" not in node["name"]
        paths[node["id"]] = paths[node["parent"]] + (node["name"],) * is_own
        stacks[paths[node["id"]]] += node["self_samples"]
    return stacks


def measure_unwinding(session: Session) -> Iterator[Row]:
    """Both tools unwind the same copies of stacks."""
    lab = session.lab
    if not shutil.which("perf"):
        raise Failure("perf is not installed")
    program = lab.scratch / "sqlite"
    lab.run(["strip", "-g", "-o", program, *lab.workload("sqlite")])  # perf is slow at inlining.
    lab.run([*PERF, "-F", "10000", "-m", "4M", program, str(session.size(2_000_000))])
    importing = (lab.nanospan, "import", "perf.data", "-o", lab.trace)
    cpu_ns = min(lab.run(importing).cpu_ns for _ in range(session.rounds))
    ours = own_stacks(lab, program.name)
    count = sum(ours.values())
    peer = count / lab.run(["perf", "script", "--no-inline"], keep_output=False).cpu_ns * 1e9
    rate = count / cpu_ns * 1e9
    title = f"unwound and named, of {count:,} (peer: perf)"
    yield Row(title, show_rate, rate, peer, ">= 0.1M/s", rate >= 1e5)

    theirs = Counter(
        tuple(
            line.split()[1] for line in stack[::-1] if f"({program})" in line and "plt" not in line
        )
        for stack in perf_stacks(lab)
    )
    yield Row(
        "  stacks that are the same as perf's", show_share, sum((ours & theirs).values()) / count
    )
