"""Compares CPU times to about 1%, which runs one after another do not allow. The commands run at
once on one CPU, so whatever slows the machine slows them alike."""

from __future__ import annotations

import os
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from bench.lab import Command, Run
from bench.session import Session


def pinned(command: Command) -> Command:
    """A recorder that is put round it stays free to use another CPU."""
    return ["taskset", "-c", str(max(os.sched_getaffinity(0))), *command]


def added_shares(
    session: Session, commands: Sequence[Command], cpu_ns: Callable[[Run], float]
) -> list[float]:
    """What each later command adds to the first: the median of the rounds. All are `pinned`."""
    rounds = []
    with ThreadPoolExecutor(len(commands)) as pool:
        for _ in range(session.rounds):
            alone, *others = map(cpu_ns, pool.map(session.lab.run, commands))
            rounds.append([other / alone - 1 for other in others])
    return [statistics.median(shares) for shares in zip(*rounds)]
