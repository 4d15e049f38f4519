"""What attaching costs a process: its pauses, its calls, and Redis's throughput under a budget."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from subprocess import DEVNULL, PIPE

from bench.lab import Command, Failure, Lab
from bench.session import Session
from bench.table import UNIT_NS, Row, show_rate, show_share, show_time

LONGEST_PAUSE_NS = 5e6
UPROBE_NS = 3153  # Published, for another machine.


@contextlib.contextmanager
def running(
    lab: Lab, command: Command, executable: str | None = None
) -> Iterator[subprocess.Popen[str]]:
    try:
        process = subprocess.Popen(
            command,
            executable=executable,
            cwd=lab.scratch,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            text=True,
        )
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    with process:
        try:
            yield process
        finally:
            process.terminate()


def ask(process: subprocess.Popen[str], line: object) -> float:
    assert process.stdin and process.stdout
    print(line, file=process.stdin, flush=True)
    return float(process.stdout.readline())


@contextlib.contextmanager
def attached(lab: Lab, pid: int, *options: str) -> Iterator[None]:
    with running(lab, [lab.nanospan, "record", "-p", str(pid), *options]) as recorder:
        assert recorder.stderr
        if "attached to" not in (line := recorder.stderr.readline()):
            raise Failure(line)
        yield
        recorder.send_signal(signal.SIGINT)
        recorder.communicate()


def stated_pause(stderr: str, words: str) -> float:
    if not (found := re.search(words + r" ([\d.]+) (\w+)", stderr)):
        raise Failure(stderr)
    return float(found[1]) * UNIT_NS[found[2]]


def pause_row(title: str, pauses: list[float]) -> Row:
    median = statistics.median(pauses)
    return Row(title, show_time, median, None, "< 5 ms", median < LONGEST_PAUSE_NS)


def measure_pauses(session: Session) -> Iterator[Row]:
    """Medians. A lone busy thread has a CPU to itself, so its own clock checks what is stated."""
    lab, (first, *others) = session.lab, sorted(os.sched_getaffinity(0))
    for busy, idle in ((1, 15), (16, 0), (1, 999)):
        with running(lab, lab.workload("resident", busy, idle)) as process:
            ask(process, "stall")
            apart: Command = []
            if busy == 1 and others:
                for tid in os.listdir(f"/proc/{process.pid}/task"):
                    os.sched_setaffinity(int(tid), {first})
                apart = ["taskset", "-c", ",".join(map(str, others))]
            record = ["record", "-p", str(process.pid), "--duration", "1ms", "--budget", "none"]
            said, stalls = [], []
            for _ in range(4 * session.rounds):
                ask(process, "stall")
                said.append(lab.run([*apart, lab.nanospan, *record, "--no-sched"]).stderr)
                stalls.append(ask(process, "stall"))
        threads = f"{busy} busy and {idle} idle threads"
        yield pause_row(f"attach, {threads}", [stated_pause(s, "paused for") for s in said])
        yield pause_row("  detach", [stated_pause(s, "pause of") for s in said])
        if apart:
            yield pause_row("  longest stall that the thread saw", stalls)


def measure_call(session: Session) -> Iterator[Row]:
    lab, count = session.lab, session.size(2_000_000)
    command, rounds = lab.workload("resident"), range(session.rounds)
    with running(lab, lab.record_command(command, "-f", "timed")) as process:
        launched = min(ask(process, count) for _ in rounds)
    with running(lab, command) as process:
        alone = min(ask(process, count) for _ in rounds)
        with attached(lab, process.pid, "-f", "timed"):
            traced = min(ask(process, count) for _ in rounds)
    lab.check_trace()
    yield Row("added per timed call, launched", show_time, launched - alone)
    most = UPROBE_NS / 50
    added = traced - alone
    yield Row("  attached", show_time, added, None, f"<= {show_time(most)}", added <= most)


def measure_redis(session: Session) -> Iterator[Row]:
    """The median of pairs of runs. The traced one begins as an attach does, with every function."""
    lab, socket = session.lab, session.lab.scratch / "redis.socket"
    server: Command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]

    def rate(depth: int) -> float:
        requests = session.size(400_000 if depth == 1 else 4_000_000)
        options = ["-t", "set", "-r", "10000", "-n", str(requests), "-P", str(depth), "--csv"]
        text = lab.run(["redis-benchmark", "-s", socket, *options]).stdout.decode()
        return float(text.splitlines()[-1].split(",")[1].strip('"'))

    # The checker is the server itself, in a package that starts no service.
    with running(lab, [*server, "--logfile", os.devnull], "redis-check-rdb") as redis:
        while subprocess.run(
            ["redis-cli", "-s", socket, "ping"], stdout=DEVNULL, stderr=DEVNULL
        ).returncode:
            time.sleep(0.05)
        for depth in (1, 16):
            alone, shares = [], []
            for _ in range(2 * session.rounds + 1):
                alone.append(rate(depth))
                with attached(lab, redis.pid, "--budget", "2%"):
                    shares.append(rate(depth) / alone[-1])
            kept = statistics.median(shares)
            yield Row(f"Redis, {depth} requests a round trip", show_rate, statistics.median(alone))
            yield Row("  kept with --budget 2%", show_share, kept, None, ">= 95%", kept >= 0.95)
