"""Measures how often `nanospan diff --fail-above 5%` fails on identical runs, and how often it
catches regressions of a known size. Every run is compared with every baseline of its program."""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.lab import REAL_PROGRAMS, ROOT, STATUS_REGRESSED, Lab, create_parser, open_lab

STAGES_SOURCE = ROOT / "tests/programs/stages.c"
SIZES = {"sqlite": 10000, "lua": 10, "zstd": 300, "llvm": 5}
PERCENTS = (10, 20, 50)
SLEEPS = ((20, 1), (2000, 40))  # Microseconds, in one call of so many.


@dataclass(frozen=True)
class Case:
    program: str
    arguments: tuple[object, ...] = ()
    change: str = "identical"
    function: str | None = None  # The one that changed, if there is just one.


def cases_of(program: str) -> list[Case]:
    """The baseline comes first."""
    if program != "stages":
        size = SIZES[program]
        percents = () if program == "llvm" else PERCENTS
        return [Case(program, (size,))] + [
            Case(program, (size + size * p // 100,), f"input +{p}%") for p in percents
        ]
    cases = [Case(program)]
    for stage in ("align", "search", "load"):
        cases += [Case(program, (stage, p, 0), f"{stage} work +{p}%", stage) for p in PERCENTS]
    for stage in ("align", "search"):
        cases += [Case(program, (stage, 0, p), f"{stage} calls +{p}%", stage) for p in PERCENTS]
    for sleep, every in SLEEPS:
        arguments = ("search", 0, 0, sleep, every)
        cases.append(Case(program, arguments, f"sleep {sleep}us in {every}", "search"))
    return cases


def record(lab: Lab, case: Case, trace: Path, options: list[str]) -> None:
    if trace.exists():
        return
    program = lab.scratch / "stages"
    if case.program != "stages":
        program = lab.workloads / case.program
    elif not program.exists():
        lab.run(["cc", "-O2", "-g", "-o", program, STAGES_SOURCE])
    arguments = map(str, case.arguments)
    lab.run([lab.nanospan, "record", *options, "-o", trace, "--", program, *arguments])


def compare(lab: Lab, case: Case, old: Path, new: Path) -> tuple[bool, bool, bool, bool]:
    """Whether it fails, is undecided, says that any time differs, and fails with -f."""
    command = [str(lab.nanospan), "diff", "--fail-above", "5%", str(old), str(new)]
    done = subprocess.run([*command, "--json"], capture_output=True)
    diff = json.loads(done.stdout)
    rows = diff["functions"]
    undecided = done.returncode == 0 and bool(diff["check"]["undecided"])
    flagged = any(row["change"] in ("slower", "faster") for row in rows)
    named = False
    if case.function:
        only = subprocess.run([*command, "-f", case.function], capture_output=True)
        named = only.returncode == STATUS_REGRESSED
    return done.returncode == STATUS_REGRESSED, undecided, flagged, named


def main() -> int:
    parser = create_parser(__doc__, ("stages", *REAL_PROGRAMS))
    parser.add_argument("--rounds", type=int, default=4, metavar="N", help="runs of each (4)")
    parser.add_argument("--traces", type=Path, help="keep the traces here, and use them again")
    parser.add_argument("--record-only", action="store_true", help="compare nothing")
    parser.add_argument("--no-sched", action="store_true", help="as record's option")
    options = parser.parse_args()
    recording = ["--profile"] + ["--no-sched"] * options.no_sched
    with open_lab(options) as lab:
        folder = (options.traces or lab.scratch).resolve()
        folder.mkdir(exist_ok=True)
        traces: dict[Case, list[Path]] = {c: [] for p in options.names for c in cases_of(p)}
        for turn in range(options.rounds * 3):  # Baselines run thrice as often, between the others.
            for case, runs in traces.items():
                if case.change == "identical" or turn % 3 == 0:
                    runs.append(folder / f"{case.program} {case.change} {len(runs)}")
                    record(lab, case, runs[-1], recording)
        if options.record_only:
            return 0
        print(
            f"{'program':8}{'change':20}{'pairs':>6}{'fail':>6}{'undecided':>11}"
            f"{'any time':>10}{'with -f':>9}"
        )
        for case, runs in traces.items():
            baselines = traces[cases_of(case.program)[0]]
            results = [compare(lab, case, a, b) for a in baselines for b in runs if a != b]
            failed, undecided, flagged, named = map(sum, zip(*results))
            print(
                f"{case.program:8}{case.change:20}{len(results):6}{failed:6}{undecided:11}"
                f"{flagged:10}{named if case.function else '':>9}",
                flush=True,
            )
    return 0


if __name__ == "__main__":
    sys.exit(main())
