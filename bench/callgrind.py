"""Counts the calls of an executable's functions with valgrind's callgrind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bench.executable import Executable
from bench.lab import Command, Lab, Run

OPTIONS = (
    "--tool=callgrind",
    "--dump-instr=yes",  # Addresses tell apart the functions that share a name.
    "--dump-line=no",
    "--collect-jumps=yes",
    "--compress-pos=no",
    "--compress-strings=no",
    "--demangle=no",
    "--separate-recs=1",
    "--skip-direct-rec=no",
    "--skip-plt=no",  # Skipping would credit a stub's address with the call.
)


@dataclass(frozen=True)
class Arc:
    """Transfers of control from one instruction to another."""

    source_object: str
    source: int
    target_object: str
    target: int
    count: int


@dataclass
class Counts:
    """Callgrind takes any jump to a symbol for a call. That is right for a tail call, and the
    other cases are set aside here under what they really are."""

    calls: Counter[int] = field(default_factory=Counter)
    set_aside: Counter[str] = field(default_factory=Counter)


def parse_arcs(lines: Iterable[str]) -> Iterator[tuple[str, Arc]]:
    """Yields each with its kind: `calls`, `jump`, `jcnd`, or `runs` for an instruction's own count.

    `calls=COUNT TARGET` is followed by `SOURCE COST`; a `cob=` holds for the next arc only."""
    current, called, rest = "", "", iter(lines)
    for line in rest:
        key, _, value = line.rstrip("\n").partition("=")
        if key == "ob":
            current = value
        elif key == "cob":
            called = value
        elif key in ("calls", "jump", "jcnd"):
            count, target = value.split()
            source, taken = int(next(rest).split()[0], 0), int(count.partition("/")[0])
            yield key, Arc(current, source, called or current, int(target, 0), taken)
            called = ""
        elif line.startswith("0x"):
            address, runs = line.split()
            yield "runs", Arc(current, int(address, 0), current, int(address, 0), int(runs))


def count_instructions(lines: Iterable[str], path: str) -> Counter[int]:
    """By address, in one object. Each turn of a repeated string instruction counts."""
    counts: Counter[int] = Counter()
    for kind, arc in parse_arcs(lines):
        if kind == "runs" and arc.source_object == path:
            counts[arc.source] += arc.count
    return counts


def why_not_a_call(arc: Arc, executable: Executable) -> str | None:
    from_inside = arc.source_object == arc.target_object
    if from_inside and executable.is_call(arc.source):
        return None
    if arc.target not in executable.names:
        return "jumps into the middle of a function"
    if executable.is_cold_part(arc.target):
        return "jumps to a function's .cold part"
    if from_inside and executable.belongs_to(arc.source, arc.target):
        return "jumps from a function back to its own start"
    return None


def output_of(lab: Lab) -> Path:
    return lab.scratch / "callgrind.out"


def count_calls(lab: Lab, command: Command, executable: Executable) -> tuple[Run, Counts]:
    output = output_of(lab)
    run = lab.run(["valgrind", *OPTIONS, f"--callgrind-out-file={output}", *command])
    path, counts = str(Path(command[0]).resolve()), Counts()
    with output.open(errors="replace") as lines:
        for kind, arc in parse_arcs(lines):
            if kind != "calls" or arc.target_object != path:
                continue
            if reason := why_not_a_call(arc, executable):
                counts.set_aside[reason] += arc.count
            else:
                counts.calls[arc.target] += arc.count
    return run, counts
