"""MPI jobs that never ran, so that their true times and messages are known."""

import math
import random
from dataclasses import dataclass, field
from subprocess import PIPE


@dataclass
class Host:
    """Its clock is off by an offset, a steady drift and a slow wave."""

    name: str = "node"
    offset: float = 0
    drift: float = 0
    wave: float = 0
    step: float = 1

    def reads(self, time):
        return 10**10 + self.offset + time * (1 + self.drift) + self.wave * math.sin(time / 2e7)


@dataclass
class Job:
    hosts: list  # By rank.
    messages: list = field(default_factory=list)  # From, to, tag, bytes, and both true times.

    def __post_init__(self):
        self.lines = [{100: []} for _ in self.hosts]

    def call(self, rank, start, end, name, *words, probes=(), tid=100):
        lines = self.lines[rank].setdefault(tid, [])
        lines.append(("enter", start, name, *words))
        lines += [("probe", end, *probe) for probe in probes]
        lines.append(("leave", end))

    def write(self, nanospan, folder="nanospan.data"):
        text = []
        for rank, host in enumerate(self.hosts):
            start = round(host.reads(0))
            text.append(f"rank {rank} {len(self.hosts)} {host.name} {host.step} {start}")
            for tid, lines in self.lines[rank].items():
                text += [f"thread {tid} 0", "enter 0 main"]
                for verb, time, *rest in lines:
                    text.append(" ".join(map(str, (verb, host.reads(time) - start, *rest))))
                text.append("leave 0")
        tool = nanospan.executable.parents[1] / "tools/write_job"
        writer = nanospan.start(tool, folder, stdin=PIPE)
        assert nanospan.finish(writer, "\n".join(text) + "\n").returncode == 0


def ring(hosts, rounds, work, strides=(1,), reduce_every=0, seed=1):
    """Each round, every rank computes for work(rank), sends to one a stride on, and waits for the
    one a stride back. A message takes 1 to 3 us."""
    job, size, noise = Job(hosts), len(hosts), random.Random(seed)
    now = [0] * size
    for turn in range(rounds):
        stride, tag = strides[turn % len(strides)], turn
        sent = [
            time + round(work(rank) * noise.uniform(0.99, 1.01)) for rank, time in enumerate(now)
        ]
        for rank, time in enumerate(sent):
            source = (rank - stride) % size
            job.call(rank, time, time + 100, "MPI_Send", (rank + stride) % size, tag, 8, 0, 0)
            now[rank] = max(time + 300, sent[source] + noise.randrange(1000, 3000))
            probe = "mpi:receive", source, tag, 8, 0, 0
            job.call(rank, time + 200, now[rank], "MPI_Recv", -1, -1, 0, 0, probes=[probe])
            job.messages.append((source, rank, tag, 8, sent[source], now[rank]))
        if reduce_every and (turn + 1) % reduce_every == 0:
            last = max(now)
            for rank, time in enumerate(now):
                now[rank] = last + noise.randrange(2000, 4000)
                job.call(rank, time + 100, now[rank], "MPI_Allreduce", -1, 8, 8, 0, 0)
    return job


def tangle(ranks, count, seed):
    """Messages of unique sizes on a few channels. Two threads of each rank post receives, often
    with wildcards, and either ends them, in any order. Some requests are cancelled."""
    job, choose = Job([Host()] * ranks), random.Random(seed)
    time, ends = 0, []

    def call(rank, name, *words, **more):
        nonlocal time
        time += 100
        job.call(rank, time, time + 50, name, *words, tid=choose.choice([100, 101]), **more)
        return time

    for number in range(1, count + 1):
        source, target = choose.randrange(ranks), choose.randrange(ranks)
        tag, comm, request = choose.randrange(2), choose.choice([0, 0, 77]), 4 * number
        if choose.random() < 0.1:
            call(source, "MPI_Isend", target, tag, 0, comm, request + 2)
            call(target, "MPI_Irecv", source, tag, comm, request + 3)
            ends += [(source, None, "mpi:cancel", request + 2)]
            ends += [(target, None, "mpi:cancel", request + 3)]
        call(
            target,
            "MPI_Irecv",
            choose.choice([source, -1]),
            choose.choice([tag, -1]),
            comm,
            request,
        )
        sent = call(source, "MPI_Isend", target, tag, number, comm, request + 1)
        ends.append((source, None, "mpi:complete", request + 1))
        message = source, target, tag, number, sent
        ends.append((target, message, "mpi:receive", source, tag, number, comm, request))
        choose.shuffle(ends)
        while len(ends) > (40 if number < count else 0):
            rank, message, *probe = ends.pop()
            received = call(rank, "MPI_Waitall", probes=[probe]) + 50
            job.messages += [(*message, received)] if message else []
    return job
