"""How fast Intel PT is imported, beside lldb-22. The packets are encoded from a short,
single-stepped run, and repeated. Each figure is the best of its runs."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.lab import Command, Failure, Lab, Run
from bench.session import Session
from bench.table import Row, show_rate
from tests.e2e.pt_files import MTC_BIT, TSC_BIT, PerfData, bundle_modules, write_thread_bundle
from tests.e2e.pt_packets import Encoder, Flow, Style

STEPPER = Path(__file__).parents[1] / "tests/programs/single_step.c"
REPEATS, TSC = 48, 40_000_000_000
FACTOR = 20


def step(lab: Lab, command: Command) -> Flow:
    lab.run(["gcc", "-O2", STEPPER, "-lZydis", "-o", "single_step"])
    lab.run(["./single_step", "flow", "loader", *command])
    return Flow.load(lab.scratch / "flow")


def step_sqlite(lab: Lab) -> Flow:
    return step(lab, lab.workload("sqlite", 10))


def import_rate(session: Session, source: Path, instructions: int) -> float:
    """Of the whole command, which also names the code and writes the trace."""
    lab = session.lab
    command = (lab.nanospan, "import", source, "-o", lab.trace)
    wall = min(lab.run(command).wall_ns for _ in range(session.rounds))
    if lab.view("info")["threads"][0]["instructions"] != instructions:
        raise Failure("nanospan did not decode every instruction")
    return instructions / wall * 1e9


def write_bundle(lab: Lab, flow: Flow, repeats: int) -> Path:
    packets = bytes(Encoder(Style(suits_lldb=True)).run(flow.steps).data) * repeats
    bundle: Path = write_thread_bundle(lab.scratch / "bundle", bundle_modules(flow), packets)
    return bundle


def has_lldb() -> bool:
    if not shutil.which("lldb-22"):
        print("  no figure from lldb-22: it is not installed", file=sys.stderr)
        return False
    return True


def run_lldb(lab: Lab, bundle: Path, command: str) -> Run:
    return lab.run(["lldb-22", "-b", "-o", f"trace load {bundle}", "-o", command])


def lldb_rate(lab: Lab, bundle: Path, instructions: int) -> float:
    """Of decoding alone, by LLDB's own timer."""
    run = run_lldb(lab, bundle, "thread trace dump info -j")
    info = json.loads(run.stdout[run.stdout.index(b"\n{") :])["threadStats"]
    if info["traceItemsCount"] - info["events"]["totalCount"] != instructions:
        raise Failure("lldb-22 did not decode every instruction")
    return instructions / float(info["timingInSeconds"]["Decoding instructions"])


def measure_import(session: Session) -> Iterator[Row]:
    lab = session.lab
    flow = step_sqlite(lab)
    repeats = session.size(REPEATS)
    instructions = repeats * (len(flow.steps) - 1)
    bundle = write_bundle(lab, flow, repeats)
    ours = import_rate(session, bundle, instructions)
    peer = lldb_rate(lab, bundle, instructions) if session.with_peers and has_lldb() else None
    met = None if peer is None else ours >= FACTOR * peer
    title = f"import, {instructions / 1e6:.0f}M instructions (peer: lldb-22)"
    yield Row(title, show_rate, ours, peer, f">= {FACTOR}x lldb-22's", met)

    perf = PerfData(config=TSC_BIT | MTC_BIT)
    perf.exec(7, "sqlite", flow.mappings)
    encoder = Encoder(Style(mtc=True), TSC)
    for _ in range(repeats // 4):  # Time must go on, so each is encoded anew.
        encoder.run(flow.steps)
    perf.packets(7, bytes(encoder.data))
    timed = import_rate(session, perf.write(lab.scratch / "perf.data"), len(encoder.times))
    yield Row("  perf.data, with MTC timestamps", show_rate, timed)
