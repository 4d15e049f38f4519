"""Measures nanospan against its targets, beside uftrace. Fails if a run goes wrong or loses events;
a missed target is only printed, since it may be the machine's noise."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial

from bench import (
    accelerators,
    attaching,
    clusters,
    costs,
    dumping,
    explaining,
    generated_code,
    importing,
    instruction_views,
    instructions,
    java,
    loops,
    memory,
    mpi,
    page,
    probes,
    reading,
    sample_views,
    sampling,
    transactions,
    truth,
)
from bench.lab import REAL_PROGRAMS, Failure, create_parser, open_lab
from bench.session import Session
from bench.table import Row, print_heading, print_row

MEASUREMENTS: dict[str, Callable[[Session], Iterator[Row]]] = {
    "call": costs.measure_call,
    **{name: partial(costs.measure_program, name) for name in (*REAL_PROGRAMS, "gcc")},
    "values": costs.measure_values,
    "probes": probes.measure_probes,
    "heap": probes.measure_heap,
    "mpi": mpi.measure_calls,
    "cluster": clusters.measure_cluster,
    "openmp": accelerators.measure_openmp,
    "cuda": accelerators.measure_launches,
    "pause": attaching.measure_pauses,
    "attached": attaching.measure_call,
    "redis": attaching.measure_redis,
    "loops": loops.measure_loops,
    "list": loops.measure_list,
    "startup": costs.measure_startup,
    "report": costs.measure_report,
    **{f"read-{name}": partial(reading.measure_readers, name) for name in ("sqlite", "llvm")},
    **{
        f"flow-{name}": partial(instructions.measure_slowdown, name)
        for name in instructions.PROGRAMS
    },
    "flow-start": instructions.measure_start,
    "flow-under": instructions.measure_under,
    **{f"count-{name}": partial(instruction_views.measure_views, name) for name in REAL_PROGRAMS},
    "count-calls": partial(instruction_views.measure_views, instruction_views.EMPTY_CALLS),
    "count-memory": instruction_views.measure_memory,
    **{f"sample-{name}": partial(sampling.measure_stacks, name) for name in sampling.PROGRAMS},
    "sample-short": sampling.measure_short_runs,
    "sample-cost": sampling.measure_overhead,
    "sample-unwind": sampling.measure_unwinding,
    "sample-views": sample_views.measure_views,
    "sample-diff": sample_views.measure_diff,
    "dump": dumping.measure_dump,
    "seek": reading.measure_seek,
    "keeping": reading.measure_keeping,
    "txn": transactions.measure_reading,
    "explain": explaining.measure_explain,
    **{f"html-{name}": partial(page.measure_page, name) for name in page.PROGRAMS},
    "import": importing.measure_import,
    "jit-lines": generated_code.measure_hot_lines,
    "jit-python": generated_code.measure_python,
    "jit-reuse": generated_code.measure_reuse,
    "jit-reading": generated_code.measure_reading,
    "java-line": java.measure_hot_line,
    "javac": java.measure_javac,
    "memory": memory.measure_memory,
    "idle": memory.measure_idle,
    "spin": truth.measure_spin,
    "coarse": truth.measure_coarse,
    "bound": truth.measure_bound,
}


def main() -> int:
    parser = create_parser(__doc__, MEASUREMENTS)
    parser.add_argument("--quick", action="store_true", help="a quarter of the work, in one round")
    parser.add_argument("--rounds", type=int, metavar="N", help="runs of each program (5)")
    parser.add_argument(
        "--no-peer", action="store_true", help="leave out uftrace, perf, LLDB and Valgrind"
    )
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    rounds = options.rounds or (1 if options.quick else 5)

    verdicts, failures = [], 0
    print_heading()
    with open_lab(options) as lab:
        session = Session(lab, rounds, options.quick, not options.no_peer)
        for name in options.names:
            try:
                for row in MEASUREMENTS[name](session):
                    print_row(row)
                    verdicts.append(row.met)
            except Failure as failure:
                print(f"{name}: FAILED: {failure}", flush=True)
                failures += 1
    print(f"\n{verdicts.count(True)} met, {verdicts.count(False)} missed, {failures} failed to run")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
