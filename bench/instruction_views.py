"""How fast the views of an instruction trace are, and how much memory they take."""

from __future__ import annotations

from collections.abc import Iterator

from bench.lab import Command
from bench.memory import MOST_GROWTH, peak_resident
from bench.session import Session
from bench.table import Row, show_rate, show_size

LEAST_RATE = 200e6
EMPTY_CALLS = "calls"
VIEWS = (("report",), ("tree",), ("report", "--by", "line"))


def measure_views(name: str, session: Session) -> Iterator[Row]:
    lab = session.lab
    if name == EMPTY_CALLS:
        program = lab.workload("calls", "empty", session.size(50_000_000))
    else:
        program = session.real_program(name)
    lab.record(program, "--instructions")
    instructions = lab.count_instructions()
    for view in VIEWS:
        command: Command = [lab.nanospan, *view, lab.trace]
        runs = [lab.run(command, keep_output=False) for _ in range(min(session.rounds, 3))]
        rate = instructions * 1e9 / min(run.wall_ns for run in runs)
        target, met = (">= 200M/s", rate >= LEAST_RATE) if view == ("report",) else ("", None)
        yield Row(f"{name}: instructions, {' '.join(view)}", show_rate, rate, None, target, met)


def measure_memory(session: Session) -> Iterator[Row]:
    lab, peaks = session.lab, []
    for orders in session.size(20_000), session.size(200_000):
        lab.record(lab.workload("sqlite", orders), "--instructions")
        instructions = lab.count_instructions()
        peaks.append(peak_resident(lab, [lab.nanospan, "report", lab.trace]))
        flat = peaks[-1] <= MOST_GROWTH * peaks[0]
        target, met = ("flat", flat) if len(peaks) > 1 else ("", None)
        title = f"report's peak, {instructions / 1e6:,.0f}M instructions"
        yield Row(title, show_size, peaks[-1], None, target, met)
