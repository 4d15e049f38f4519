"""Recurses far deeper than the C stack would allow, in the way that its argument names."""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path

DEPTH = 200_000


def down(depth, bottom=int):
    return down(depth - 1, bottom) + 1 if depth else bottom()


def spin():
    end = time.process_time() + 0.15
    while time.process_time() < end:
        sum(range(1000))
    return 0


def before():
    spin()


def at_the_bottom():
    return spin()


def after():
    spin()


def recursion():
    before()
    print(down(DEPTH, at_the_bottom))
    try:
        down(2 * DEPTH)
    except RecursionError as error:
        print(error)
    after()


def threads():
    """All are at the bottom at once."""
    for size in 64 << 10, 256 << 10, 0:
        threading.stack_size(size)
        barrier = threading.Barrier(4, timeout=60)
        results = []
        team = [
            threading.Thread(target=lambda: results.append(down(20_000, barrier.wait)))
            for _ in range(4)
        ]
        for thread in team:
            thread.start()
        for thread in team:
            thread.join()
        print(sorted(results))


def chain(depth):
    if depth:
        yield from chain(depth - 1)
    else:
        yield 1


async def awaiting(depth):
    return await awaiting(depth - 1) + 1 if depth else 0


def generators():
    print(list(chain(20_000)))
    try:
        awaiting(20_000).send(None)
    except StopIteration as stop:
        print(stop.value)
    try:
        (letter for letter in "a").throw(KeyError("before its first step"))
    except KeyError as error:
        print(error)


def fork():
    def both_go_on():
        child = os.fork()
        if not child:
            os._exit(down(20_000) != 20_000)
        return os.waitpid(child, 0)[1]

    print(both_go_on(), down(20_000, both_go_on))


def switches():
    print(sys.is_stack_trampoline_active())
    sys.activate_stack_trampoline("perf")
    print(sys.is_stack_trampoline_active(), down(100))
    sys.deactivate_stack_trampoline()
    print(sys.is_stack_trampoline_active(), down(DEPTH))
    Path(f"/tmp/perf-{os.getpid()}.map").unlink(missing_ok=True)


def descriptors():
    """As a daemon does."""
    os.closerange(3, 64)
    files = [tempfile.TemporaryFile() for _ in range(8)]
    print(down(DEPTH), [os.fstat(file.fileno()).st_size for file in files])


sys.setrecursionlimit(DEPTH + 100)
globals()[sys.argv[1]]()
