"""Takes nanospan up to its limits and past them, under caps on memory and time. Fails if a command
breaks a cap, or if a count is wrong and the trace does not say so."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench.lab import Command, Failure, Lab, create_parser, run_cases
from bench.memory import read_size
from bench.table import show_size, show_time

HEADERS = Path(__file__).resolve().parents[1] / "include"
MOST_ADDRESS_SPACE = 4 << 30
MOST_SECONDS = 900
SOAK_SECONDS = 600
SOAK_DISK = 10 << 30
VIEWS: dict[str, list[str]] = {"report": [], "tree": [], "html": ["-o", "page.html"]}
LAYOUT = "{:<30}" + "{:>10}" * 8 + "  {}"


@dataclass(frozen=True)
class Usage:
    cpu_ns: float  # With the descendants that it waited for.
    peak: float  # Its own alone.
    midway_peak: float
    stderr: str


def run_capped(lab: Lab, command: Command) -> Usage:
    """The peak is polled, because that of wait4 is the traced program's where that is larger."""
    capped = ["prlimit", f"--as={MOST_ADDRESS_SPACE}", *command]
    deadline, peaks = time.monotonic() + MOST_SECONDS, [0]
    with open(lab.scratch / "stderr", "w+", errors="replace") as stderr:
        process = subprocess.Popen(
            capped, cwd=lab.scratch, stdout=subprocess.DEVNULL, stderr=stderr
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if time.monotonic() > deadline:
                process.kill()
            peaks.append(read_size(process.pid, "status", "VmHWM"))
            time.sleep(0.005)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        stderr.seek(0)
        said = stderr.read()
    if process.returncode:
        raise Failure(f"{command[1]} ended with status {process.returncode}\n{said[-1000:]}")
    cpu_ns = (ended[2].ru_utime + ended[2].ru_stime) * 1e9
    return Usage(cpu_ns, max(peaks), peaks[len(peaks) // 2], said)


@dataclass(frozen=True)
class Job:
    command: Command
    units: int | None  # Calls and hits of the names that start with `unit`, unless it prints that.
    options: tuple[str, ...] = ()
    excuse: str = ""  # Past a limit: what the report must say.


def scale(kind: str, lab: Lab, count: int) -> Job:
    return Job(lab.workload("scale", kind, count), count)


def translated(kind: str, lab: Lab, count: int) -> Job:
    return replace(scale(kind, lab, count), options=("--instructions",))


def compile_source(lab: Lab, name: str, source: str, *flags: str) -> Command:
    (lab.scratch / "source").write_text(source)
    lab.run(["gcc", f"-I{HEADERS}", "-xc", *flags, "source", "-o", name])
    return [lab.scratch / name]


def modules(lab: Lab, count: int) -> Job:
    (library,) = compile_source(lab, "libunit.so", "void unit(void) {}", "-shared", "-fPIC")
    for number in range(count):
        shutil.copy(library, lab.scratch / f"libunit{number}.so")
    return Job(lab.workload("scale", "modules", count), count, ("--lib", "libunit*"))


def called_once(lab: Lab, names: list[str]) -> Job:
    """In assembly, since a compiler would take minutes."""
    lines = [".text"]
    for name in names:
        lines += [f".type {name}, @function", f"{name}: mov $1, %eax; ret", f".size {name}, 6"]
    lines += [".globl main; .type main, @function; main:", *(f"call {name}" for name in names)]
    lines += ["xor %eax, %eax; ret; .size main, . - main", '.section .note.GNU-stack, ""', ""]
    return Job(compile_source(lab, "calls", "\n".join(lines), "-xassembler"), len(names))


def functions(lab: Lab, count: int) -> Job:
    return called_once(lab, [f"unit{number}" for number in range(count)])


def name_length(lab: Lab, count: int) -> Job:
    return called_once(lab, ["unit".ljust(count, "x")])


def probes(lab: Lab, count: int) -> Job:
    hits = "".join(f"NSP_PROBE(unit{number});\n" for number in range(count))
    source = f"#include <nanospan/probe.h>\nint main(void) {{\n{hits}}}\n"
    return Job(compile_source(lab, "probes", source), count, ("--probes", "*"))


def soak(lab: Lab, seconds: int) -> Job:
    if shutil.disk_usage(lab.scratch).free < SOAK_DISK:
        raise Failure(f"it needs {show_size(SOAK_DISK)} free in {lab.scratch}")
    return Job(lab.workload("scale", "seconds", seconds), None)


# The sizes within the limit; and if there is a limit, one past it, with what must then be said.
Case = tuple[Callable[[Lab, int], Job], list[int], tuple[int, str] | None]
CASES: dict[str, Case] = {
    "threads-at-once": (partial(scale, "threads-at-once"), [1000, 10_000], (17_000, "Lost")),
    "threads-in-turn": (partial(scale, "threads-in-turn"), [1000, 10_000], None),
    "processes-at-once": (partial(scale, "processes-at-once"), [1000, 10_000], None),
    "forks": (partial(scale, "forks"), [1000, 10_000], (51_000, "first 100,000")),
    "execs": (partial(scale, "execs"), [1000, 10_000], None),
    "depth": (partial(scale, "depth"), [100_000, 1_000_000], (5_000_000, "open at once")),
    "parked": (partial(scale, "parked"), [100_000, 1_000_000], (1_200_000, "switched out")),
    "inherited": (partial(scale, "inherited"), [1000, 100_000], None),
    "modules": (modules, [100, 1000], (4200, "over 4096 traced libraries")),
    "functions": (functions, [100_000, 1_000_000], None),
    "name-length": (name_length, [100_000, 1_000_000], None),
    "probes": (probes, [1000, 10_000], None),
    "translated-threads": (partial(translated, "threads-at-once"), [890], (1000, "896 threads")),
    "translated-handlers": (partial(translated, "handlers"), [950], (1000, "960 signal")),
    "translated-pages": (partial(translated, "code-pages"), [3000, 30_000], (60_000, "192 MB")),
    "soak": (soak, [SOAK_SECONDS], None),
}


def check_counts(lab: Lab, job: Job, recording: Usage) -> str:
    report = lab.view("report")
    notices = " ".join(notice["message"] for notice in report["notices"])
    rows = report["functions"] + report.get("probes", [])
    seen = sum(row.get("calls", row.get("hits")) for row in rows if row["name"].startswith("unit"))
    units = job.units or int(float(recording.stderr.split("units ")[1].split()[0]))
    if job.excuse not in notices or (seen != units and not job.excuse):
        raise Failure(f"the trace has {seen:,} of {units:,} units, and says: {notices}")
    return f"{seen:,} of {units:,} units in {report['calls']:,} calls"


def measure(lab: Lab, title: str, job: Job) -> str:
    recording = run_capped(lab, lab.record_command(job.command, *job.options))
    remark = check_counts(lab, job, recording)
    if job.units is None:
        remark += f"; {show_size(recording.midway_peak)} half-way"
    untraced = show_time(run_capped(lab, job.command).cpu_ns) if job.units else "-"
    views = [run_capped(lab, [lab.nanospan, name, *more]) for name, more in VIEWS.items()]
    figures = [show_time(recording.cpu_ns), show_size(recording.peak)]
    figures += [show_size(lab.trace.stat().st_size), *(show_time(view.cpu_ns) for view in views)]
    return LAYOUT.format(title, untraced, *figures, show_size(views[-1].peak), remark)


def measure_case(lab: Lab, name: str) -> Iterator[str]:
    make, sizes, beyond = CASES[name]
    for size, excuse in [(size, "") for size in sizes] + ([beyond] if beyond else []):
        job = make(lab, size)
        yield measure(lab, f"{name} {size:,}", replace(job, excuse=excuse))


def main() -> int:
    options = create_parser(__doc__, CASES).parse_args()
    print("Times are CPU time. That of record includes the program; its peak does not.")
    headings = "untraced", "record", "its peak", "file", *VIEWS, "its peak"
    print(LAYOUT.format("", *headings, "").rstrip())
    return run_cases(options, measure_case)


if __name__ == "__main__":
    sys.exit(main())
