"""The inputs of `make sweep`, and the command lines that it times on each.

A line is nanospan's arguments, or `library JOB` for a job of micro/library.c. Each `{name}` in it
is filled in by the input's `prepare`. An input's first line makes the trace that the rest read."""

from __future__ import annotations

import contextlib
import functools
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bench import clusters, limits
from bench.importing import step, write_bundle
from bench.lab import Command, Lab
from bench.mpi import ALONE
from tests.e2e.pt_packets import Flow

WORKLOADS = Path(__file__).resolve().parent / "workloads"

Words = dict[str, str]


@dataclass(frozen=True)
class Site:
    """Where one size of an input is made. What is pushed on `cleanup` lasts until it is timed."""

    lab: Lab
    size: int
    cleanup: contextlib.ExitStack


@dataclass(frozen=True)
class Input:
    what: str
    sizes: tuple[int, int, int]  # Small, large, and ten times that.
    prepare: Callable[[Site], Words]
    lines: list[str]


def running(command: Command) -> Words:
    return {"run": shlex.join(map(str, command))}


def words_command(rounds: int) -> Command:
    return ["perl", WORKLOADS / "words.pl", str(rounds)]


def perl(site: Site) -> Words:
    return running(words_command(site.size))


def python(site: Site) -> Words:
    return running(["/usr/bin/python3", "-IS", WORKLOADS / "audited.py", str(site.size)])


def perf_data(site: Site) -> Words:
    for name, stacks in ("perf.data", "dwarf,4096"), ("fp.data", "fp"):
        perf = ["perf", "record", "-qNF", "10000", "--call-graph", stacks, "-o", name]
        site.lab.run([*perf, *words_command(site.size)], keep_output=False)
    return {}


@functools.cache
def stepped(lab: Lab) -> Flow:
    return step(lab, ["git", "version"])


def bundle(site: Site) -> Words:
    flow = stepped(replace(site.lab, scratch=site.lab.scratch.parent))
    return {"bundle": str(write_bundle(site.lab, flow, site.size))}


def lammps(site: Site) -> Words:
    script = ["lattice fcc 0.8442", "region box block 0 4 0 4 0 4", "create_box 1 box"]
    script += ["create_atoms 1 box", "mass 1 1", "velocity all create 3 1", "pair_style lj/cut 1.5"]
    script += ["pair_coeff 1 1 1 1", "fix 1 all nve", f"run {site.size}", ""]
    (site.lab.scratch / "melt").write_text("\n".join(script))
    settings = ["plm=isolated", "btl=self,vader", "mpi_yield_when_idle=1"]
    launch = ["env", *ALONE, *(f"OMPI_MCA_{each}" for each in settings), "mpirun.openmpi"]
    launch += ["--allow-run-as-root", "--oversubscribe", "-n", "2"]
    site.lab.run([*launch, *site.lab.record_command(["lmp", "-in", "melt"], "--auto")])
    return {}


def ranks(site: Site) -> Words:
    Path(clusters.write_job(site.lab, 20, site.size)).rename(site.lab.trace)
    return {}


def shaped(make: Callable[[Lab, int], limits.Job]) -> Callable[[Site], Words]:
    return lambda site: running(make(site.lab, site.size).command)


def program(site: Site) -> Words:
    """One of about `size` functions, which waits for its standard input."""
    cc1 = site.lab.run(["gcc", "-print-prog-name=cc1"]).stdout.decode().strip()
    command = {
        200: ["/usr/bin/gzip"],
        3000: ["/usr/bin/perl"],
        30_000: [cc1, "-quiet", "-o", "/dev/null"],
    }[site.size]
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    process = site.cleanup.enter_context(subprocess.Popen(command, stdin=pipe, stdout=quiet))
    return {**running(command), "file": command[0], "pid": str(process.pid)}


def exports(*formats: str) -> list[str]:
    return [f"export --format {each}" for each in formats]


def record(*options: str) -> list[str]:
    """Into another file, which leaves the input's trace as it is."""
    return [f"record -o other.data {each} -- {{run}}" for each in options]


SELF = "nanospan.data nanospan.data"
SUMS = ["info", "report", "report --json", "report --by thread", "report --from 1ns", "tree"]
SUMS += ["tree --json", "tree --inverted", "tree --per-thread", f"diff {SELF}"]
SUMS += [f"diff --by path {SELF}", "html", *exports("pprof", "folded", "svg", "dot")]
STREAMS = exports("perfetto", "chrome", "csv")
ARCHIVES = exports("otf2 -o out.otf2", "paraver -o out.prv")
TIMELINE = ["replay", "replay --json", *STREAMS, *ARCHIVES, "library events"]
OF_CALLS = [*SUMS, *TIMELINE, "merge -o merged.data", "library catalog"]
OF_RANKS = [*OF_CALLS, "report --parallel", "report --parallel --json", "library seek-events"]
HOT = "Perl_hv_common"

INPUTS = {
    "none": Input(
        "no input, or so many clips of a thousand calls",
        (1, 100, 1000),
        lambda site: {"count": str(site.size)},
        ["--version", "doctor", "list --counters", "library clips {count}"],
    ),
    "programs": Input(
        "gzip, perl and GCC's cc1, with about so many functions",
        (200, 3000, 30_000),
        program,
        [
            "record -- {run}",
            *record("--sample", "--instructions", "--loops *", "--blocks *", "--libcalls"),
            "record -o other.data -p {pid} --duration 10ms",
            "top -p {pid} --interval 10ms --duration 30ms",
            *(f"list {each} {{file}}" for each in ("", "--json", "--calls", "--loops", "--blocks")),
            "list --probes {file}",
            "list -p {pid}",
            "library call-sites {file}",
            *(f"library {job} {{pid}}" for job in ("functions", "attach", "watch")),
            *(f"library {job} {{run}}" for job in ("launch", "record")),
        ],
    ),
    "calls": Input(
        "perl, for so many rounds of some 12,000 calls",
        (1, 50, 500),
        perl,
        [
            "record -- {run}",
            *record("--time-all", "--profile", "-t 1us", "--last 10ms", "--under Perl_pp_sort"),
            *record("--lib *", "--loops Perl_*", "--blocks Perl_*", "--counters software"),
            *record("--txn Perl_pp_sort --allocations", "--remove Perl_taint_proper"),
            *OF_CALLS,
            *(f"report {each}" for each in ("--by module", "--by file", "--skipped", f"-f {HOT}")),
            *(f"replay {each}" for each in ("--per-thread", "--crash", "-t 1us")),
            *("tree --all", "tree --from 1ns", f"tree --root {HOT}", f"explain {HOT}"),
            *(f"txn --txn {HOT}", f"diff --txn {HOT} {SELF}", "html --baseline nanospan.data"),
            *("library slow-spans", "library seek-events"),
        ],
    ),
    "transactions": Input(
        "python3's own probes, for so many requests",
        (10, 3000, 30_000),
        python,
        [
            "record --probes * --begin audit --end gc__done -- {run}",
            *(f"txn {each}" for each in ("", "--json", "--routes", "--by line.3", "--show 1")),
            *("txn --slowest 10", "explain --begin audit --end gc__done", f"diff {SELF}"),
            *("report", "html", "replay", *STREAMS, "export --transactions", "library values"),
        ],
    ),
    "samples": Input(
        "perl at 10 kHz, for so many rounds",
        (100, 3000, 30_000),
        perl,
        [
            "record --sample=10000 -- {run}",
            *record("--sample --off-cpu"),
            *(*SUMS, *STREAMS, "report --by line", "annotate Perl_*", "library frames"),
        ],
    ),
    "perf": Input(
        "perf's samples of the same",
        (100, 3000, 30_000),
        perf_data,
        ["import perf.data", "import fp.data"],
    ),
    "instructions": Input(
        "perl, for so many rounds of some 700,000 instructions",
        (1, 10, 100),
        perl,
        [
            "record --instructions -- {run}",
            *record("--instructions --under Perl_pp_sort"),
            *(*SUMS, "replay", *STREAMS, "report --by line", "annotate Perl_*", f"explain {HOT}"),
            *(f"dump {each}" for each in ("", "-a", "-a -f", "-a -f --json", "--calls")),
            *(f"library {job}" for job in ("items", "items-backwards", "seek-items")),
        ],
    ),
    "intel-pt": Input(
        "packets made of a single-stepped `git version`, so many times over",
        (1, 30, 300),
        bundle,
        ["import {bundle}", "report", "dump"],
    ),
    "mpi": Input("LAMMPS on two ranks, for so many steps", (1, 1000, 10_000), lammps, OF_RANKS),
    "ranks": Input("a made-up job of so many ranks", (2, 30, 300), ranks, OF_RANKS),
    "functions": Input(
        "so many functions, each called once",
        (10, 20_000, 200_000),
        shaped(limits.functions),
        ["record -- {run}", *OF_CALLS, "report --all", "report -f unit* --all", "tree --all"],
    ),
    "threads": Input(
        "so many threads, in turn",
        (2, 1000, 10_000),
        shaped(functools.partial(limits.scale, "threads-in-turn")),
        ["record -- {run}", *OF_CALLS],
    ),
    "depth": Input(
        "a stack so many calls deep",
        (10, 10_000, 100_000),
        shaped(functools.partial(limits.scale, "depth")),
        ["record -- {run}", *OF_CALLS],
    ),
}
