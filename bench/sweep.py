"""Times every command and every function of libnanospan on a small input, a large one and one ten
times that. Fails if a line does, or if a command, a format or a function has no line."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench.lab import Command, Failure, Lab, create_parser, open_lab, run_cases
from bench.limits import HEADERS, MOST_ADDRESS_SPACE
from bench.sweep_inputs import INPUTS, WORKLOADS, Site, Words
from bench.table import show_size, show_time

LIBRARY_USER = WORKLOADS.parent / "micro/library.c"
MOST_CPU_SECONDS = 60
# Growth beyond this is marked, where the time is long enough to be sure of it.
MOST_GROWTH, FEWEST_JUDGED_NS = 20, 0.2e9
LAYOUT = "{:<52}" + "{:>10}" * 3 + "{:>7}  " + "{:>10}" * 3 + "{:>7}  {}"


@dataclass(frozen=True)
class Cost:
    cpu_ns: float
    peak: float


def build_library_user(lab: Lab) -> Path:
    program, folder = lab.scratch / "library", lab.nanospan.parents[1] / "lib"
    linking = f"-L{folder}", f"-Wl,-rpath,{folder}", "-lnanospan"
    lab.run(["gcc", "-O2", f"-I{HEADERS}", f"-I{WORKLOADS}", LIBRARY_USER, "-o", program, *linking])
    return program


def find_untimed(lab: Lab, library_user: Path) -> list[str]:
    def find(pattern: str, command: Command) -> set[str]:
        return set(re.findall(pattern, lab.run(command).stdout.decode(), re.M))

    commands = find(r"^  ([a-z]+) +[A-Z]", [lab.nanospan, "--help"])
    formats = find(r"^  (\w+) +\.\w+ ", [lab.nanospan, "export", "--help"])
    library = lab.nanospan.parents[1] / "lib/libnanospan.so"
    functions = find(r" T (nsp_\w+)", ["nm", "-D", library])
    jobs = set(re.findall(r'{"([\w-]+)", \.', LIBRARY_USER.read_text()))
    if not (commands and formats and functions and jobs):
        raise Failure("cannot tell which commands, formats and functions there are")
    starts = {*commands, *(f"export --format {name}" for name in formats)}
    starts |= {f"library {job}" for job in jobs}
    lines = [line + " " for each in INPUTS.values() for line in each.lines]
    untimed = {start for start in starts if not any(line.startswith(start + " ") for line in lines)}
    return sorted(untimed | functions - find(r" U (nsp_\w+)", ["nm", "-D", library_user]))


def time_line(lab: Lab, library_user: Path, line: str, words: Words) -> Cost:
    """GNU time takes the peak, since a process that Python starts inherits Python's."""
    first, *rest = shlex.split(line.format(**words))
    command: Command = [library_user, *rest] if first == "library" else [lab.nanospan, first, *rest]
    caps = "prlimit", f"--as={MOST_ADDRESS_SPACE}", f"--cpu={MOST_CPU_SECONDS}"
    run = lab.run([*caps, "time", "-f", "%M", "-o", "peak", *command], keep_output=False)
    return Cost(run.cpu_ns, int((lab.scratch / "peak").read_text()) * 1024)


def show_costs(line: str, costs: list[Cost]) -> str:
    _, large, largest = costs
    slower, larger = largest.cpu_ns / large.cpu_ns, largest.peak / large.peak
    is_steep = max(slower, larger) > MOST_GROWTH and largest.cpu_ns > FEWEST_JUDGED_NS
    title = " ".join(re.sub(r" (-o \S+|-- |nanospan\.data|{run})|{run}", " ", line).split())
    times = *(show_time(cost.cpu_ns) for cost in costs), f"{slower:.1f}x"
    peaks = *(show_size(cost.peak) for cost in costs), f"{larger:.1f}x"
    return LAYOUT.format(title, *times, *peaks, "STEEP" if is_steep else "").rstrip()


def sweep(library_user: Path, lab: Lab, name: str) -> Iterator[str]:
    each = INPUTS[name]
    sizes = [f"{size:,}" for size in each.sizes]
    yield f"\n{name}: {each.what}\n" + LAYOUT.format("", *[*sizes, "growth"] * 2, "").rstrip()
    with contextlib.ExitStack() as cleanup:
        prepared = []
        for size in each.sizes:
            own = replace(lab, scratch=lab.scratch / str(size))
            own.scratch.mkdir()
            prepared.append((own, each.prepare(Site(own, size, cleanup))))
        for line in each.lines:
            costs = [time_line(own, library_user, line, words) for own, words in prepared]
            yield show_costs(line, costs)


def main() -> int:
    options = create_parser(__doc__, INPUTS).parse_args()
    with open_lab(options) as home:
        os.environ["PATH"] = f"{home.nanospan.parent}:{os.environ['PATH']}"  # For the clips.
        library_user = build_library_user(home)
        if untimed := find_untimed(home, library_user):
            print(f"bench/sweep_inputs.py does not time: {', '.join(untimed)}", file=sys.stderr)
            return 1
        print("CPU time and peak memory of one run, with its children's. Output goes to /dev/null.")
        return run_cases(options, partial(sweep, library_user))


if __name__ == "__main__":
    sys.exit(main())
