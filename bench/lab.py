"""Runs workloads, alone or under a tracer, in a scratch directory, and times them."""

from __future__ import annotations

import argparse
import contextlib
import json
import resource
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
STATUS_REGRESSED = 3  # Of diff --fail-above.
REAL_PROGRAMS = ("sqlite", "lua", "zstd", "llvm")

Command = Sequence[str | Path]


class Failure(Exception):
    """A run went wrong, so there is nothing to measure; the message says how."""


@dataclass(frozen=True)
class Run:
    """A finished command. CPU time includes the descendants that it waited for."""

    wall_ns: float
    cpu_ns: float
    stdout: bytes
    stderr: str

    def printed(self, key: str) -> float:
        """The value of a workload's `KEY VALUE` line."""
        for line in self.stderr.splitlines():
            if line.startswith(key + " "):
                return float(line.split()[1])
        raise Failure(f"the workload printed no {key}")


def children_cpu_ns() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e9


@dataclass(frozen=True)
class Lab:
    nanospan: Path
    workloads: Path
    scratch: Path

    @property
    def trace(self) -> Path:
        return self.scratch / "nanospan.data"

    def workload(self, name: str, *arguments: object) -> Command:
        if not (self.workloads / name).exists():
            raise Failure(f"{self.workloads / name} is missing; run `make workloads`")
        return [self.workloads / name, *map(str, arguments)]

    def run(self, command: Command, keep_output: bool = True) -> Run:
        cpu, start = children_cpu_ns(), time.perf_counter_ns()
        try:
            done = subprocess.run(
                command,
                cwd=self.scratch,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
        wall = time.perf_counter_ns() - start
        stderr = done.stderr.decode(errors="replace")
        if done.returncode:
            words = shlex.join(map(str, command))
            raise Failure(f"{words} ended with status {done.returncode}\n{stderr[-1000:]}".strip())
        return Run(wall, children_cpu_ns() - cpu, done.stdout, stderr)

    def record_command(self, command: Command, *options: str) -> Command:
        """Also removes the last trace, so that the timed run does not pay for that."""
        self.trace.unlink(missing_ok=True)
        return [self.nanospan, "record", "-o", self.trace, *options, "--", *command]

    def record(self, command: Command, *options: str) -> Run:
        run = self.run(self.record_command(command, *options))
        self.check_trace()
        return run

    def view(self, *arguments: str) -> Any:
        """A view of the last trace, as parsed JSON."""
        return json.loads(self.run([self.nanospan, *arguments, "--json", self.trace]).stdout)

    def count_instructions(self) -> int:
        """In the last trace."""
        return sum(thread["instructions"] for thread in self.view("info")["threads"])

    def check_trace(self) -> None:
        info = self.view("info")
        if info["lost_events"]:
            raise Failure(f"nanospan lost {info['lost_events']:,} events")
        if not info["complete"] or info["timeline_stopped_ns"] is not None:
            raise Failure("nanospan's timeline stops before the end of the run")


def create_parser(description: str | None, names: Collection[str]) -> argparse.ArgumentParser:
    """A command line that locates the programs and picks some of `names`, or all."""

    def known_name(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(names)}")
        return text

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "names",
        nargs="*",
        type=known_name,
        default=list(names),
        metavar="NAME",
        help=f"any of {', '.join(names)} (all)",
    )
    parser.add_argument("--nanospan", type=Path, default="build/bin/nanospan", metavar="FILE")
    parser.add_argument("--workloads", type=Path, default="build/bench", metavar="DIRECTORY")
    return parser


@contextlib.contextmanager
def open_lab(options: argparse.Namespace) -> Iterator[Lab]:
    with tempfile.TemporaryDirectory(prefix="nanospan-bench-") as scratch:
        yield Lab(options.nanospan.resolve(), options.workloads.resolve(), Path(scratch))


def run_cases(options: argparse.Namespace, measure: Callable[[Lab, str], Iterator[str]]) -> int:
    """Prints the lines of each chosen name, from a lab of its own. Returns the exit status."""
    failures = 0
    for name in options.names:
        with open_lab(options) as lab:
            try:
                for line in measure(lab, name):
                    print(line, flush=True)
            except Failure as failure:
                print(f"{name}: FAILED: {failure}", flush=True)
                failures += 1
    return 1 if failures else 0
