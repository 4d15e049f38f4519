"""Whether samples in generated code reach the right line, and how fast perf's recordings and large
jitdumps are read. The peer is perf, with `perf inject --jit`."""

from __future__ import annotations

import re
import shutil
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.lab import ROOT, Command, Failure, Lab
from bench.session import Session
from bench.table import Row, show_share, show_time
from bench.together import added_shares, pinned

SOURCES = ROOT / "tests/programs/jit"
FETCHED_PYTHON = ROOT / "build/readers/python3.13/bin"
HOT_FILES = {"orbit.js": "orbit.js", "fractions.js": "fraction.js", "chase.js": "chase.js"}
HOT_SHARE = 0.8
SECONDS = 2
LOADS = 1_000_000


def perf_record(lab: Lab, command: Command, *options: str) -> None:
    event = "-e", "cpu-clock", "-F", "1000", "-k", "mono"
    lab.run(["perf", "record", "-N", "-q", *event, *options, "-o", "perf.data", "--", *command])


def our_lines(lab: Lab) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in lab.view("report", "--by=line")["lines"]:
        counts[f"{Path(row['file'] or '').name}:{row['line']}"] += row["self_samples"]
    return counts


def perf_lines(lab: Lab) -> Counter[str]:
    """Empty if perf refuses the dump."""
    perf: Command = ["perf", "--buildid-dir", lab.scratch / "cache"]
    try:
        lab.run([*perf, "inject", "--jit", "-i", "perf.data", "-o", "injected.data"])
    except Failure:
        return Counter()
    text = lab.run(
        [*perf, "report", "-i", "injected.data", "--stdio", "-n", "-s", "srcline"]
    ).stdout
    counts: Counter[str] = Counter()
    for count, line in re.findall(r"^ +[\d.]+% +(\d+) +(\S*)", text.decode(errors="replace"), re.M):
        counts[line] += int(count)
    return counts


def share(counts: Counter[str], line: str) -> float:
    return counts[line] / max(counts.total(), 1)


def measure_hot_lines(session: Session) -> Iterator[Row]:
    lab = session.lab
    for program, file in HOT_FILES.items():
        lines = (SOURCES / file).read_text().splitlines()
        hot = next(f"{file}:{n}" for n, line in enumerate(lines, 1) if line.endswith("// HOT"))
        arguments: Command = [SOURCES / program, str(SECONDS)]
        lab.record(["node", *arguments], "--sample")
        ours, perfs = share(our_lines(lab), hot), None
        if session.has_perf():
            perf_record(lab, ["node", "--perf-prof", *arguments])
            perfs = share(perf_lines(lab), hot)
        title = f"{program}: samples on the hot line (perf)"
        yield Row(title, show_share, ours, perfs, f">= {HOT_SHARE:.0%}", ours >= HOT_SHARE)


def build_toy(lab: Lab) -> Command:
    lab.run(["gcc", "-O2", SOURCES / "toy_jit.c", "-o", "toy_jit"])
    return ["./toy_jit", "1500"]


def measure_reuse(session: Session) -> Iterator[Row]:
    lab = session.lab
    toy = build_toy(lab)

    def row(title: str, perfs: float | None) -> Row:
        ours = share(our_lines(lab), "toy.src:11")
        return Row(title, show_share, ours, perfs, "33.3%", abs(ours - 1 / 3) < 0.02)

    for clock in ("monotonic", "tsc"):
        lab.record([*toy, clock], "--sample")
        yield row(f"reused address, {clock}: recorded", None)
        if session.has_perf():
            perf_record(lab, [*toy, clock])
            lab.run([lab.nanospan, "import", "perf.data", "-o", lab.trace])
            yield row(
                f"reused address, {clock}: imported (perf)", share(perf_lines(lab), "toy.src:11")
            )


def append_loads(dump: Path, count: int) -> None:
    """Of code that overlaps, in one megabyte."""
    with open(dump, "ab") as file:
        for index in range(count):
            address, name = 0x1000_0000 + index * 7919 % (1 << 20), b"f%07d\0" % index
            size = 56 + len(name) + 64
            head = struct.pack("<IIQQQQQQ", 0, size, index, 0, address, address, 64, index)
            file.write(head + name + b"\x90" * 64)


def measure_reading(session: Session) -> Iterator[Row]:
    lab = session.lab
    if not session.has_perf():
        return
    importing: Command = [lab.nanospan, "import", "perf.data", "-o", lab.trace]

    def best_ns(command: Command) -> float:
        return min(lab.run(command, keep_output=False).cpu_ns for _ in range(session.rounds))

    for count in (session.size(LOADS) // 10, session.size(LOADS)):
        perf_record(lab, build_toy(lab))
        dump = max(lab.scratch.glob("jit-*.dump"), key=lambda path: path.stat().st_mtime)
        append_loads(dump, count)
        yield Row(f"import with {count:,} loads", show_time, best_ns(importing))
        dump.unlink()

    perf_record(lab, lab.workload("sqlite", session.size(400_000)), "-F10000", "--call-graph=dwarf")
    ours = best_ns(importing)
    samples = lab.view("info")["samples"]
    perfs = best_ns(["perf", "script", "--no-inline", "-i", "perf.data"])
    title = f"import {samples:,} dwarf samples (perf script)"
    yield Row(title, "{:,.0f}/s".format, samples / ours * 1e9, samples / perfs * 1e9)


def measure_python(session: Session) -> Iterator[Row]:
    """The peer is Python's own trampolines, with no sampling."""
    lab = session.lab
    python = shutil.which("python3.13", path=FETCHED_PYTHON) or shutil.which("python3.13")
    if not python:
        raise Failure("there is no python3.13; scripts/install-readers build/readers fetches one")
    with_trampolines = "sh", "-c", '"$0" -X perf "$@" & wait $! && rm /tmp/perf-$!.map'
    for part in ("loops", "library", "calls"):
        command: Command = [python, "-B", ROOT / "bench/workloads/calls.py", part]
        commands = (
            pinned(command),
            lab.record_command(pinned(command), "--sample"),
            pinned([*with_trampolines, *command]),
            pinned([*command, "--evaluator"]),
        )
        ours, peer, least = added_shares(session, commands, lambda run: run.printed("cpu_ns"))
        title = f"Python, {part}: slowdown (-X perf)"
        yield Row(title, show_share, ours, peer, "< 3%", ours < 0.03)
        yield Row("  with a frame evaluator that does nothing", show_share, least)
