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


def beside():
    return spin()


def neighbours():
    """Calls and forks while another thread is at the bottom."""
    barrier = threading.Barrier(2, timeout=60)
    thread = threading.Thread(target=down, args=(20_000, lambda: barrier.wait() + barrier.wait()))
    thread.start()
    barrier.wait()
    beside()
    if not os.fork():
        after()
        os._exit(0)
    barrier.wait()
    print(os.wait()[1])


def swing(depth):
    return swing(depth - 1) if depth else tip()


def tip():
    return sum(range(3000))


def near():
    swing(140)


def far():
    swing(170)


def swings():
    """The outer callers change many times between two samples."""
    end = time.process_time() + 0.4
    while time.process_time() < end:
        near()
        far()


class Nested:
    def __init__(self, depth):
        self.inner = Nested(depth - 1) if depth else None
        for _ in range(self.steps):
            pass

    steps = 0


def objects():
    Nested.steps = 3000
    end = time.process_time() + 0.2
    while time.process_time() < end:
        Nested(0)
    if sys.version_info >= (3, 13):  # Before, it used the C stack untraced too.
        Nested.steps = 0
        Nested(20_000)
    print("done")


def named(name):
    scope = {}
    exec(f"def {name}(call): call()", scope)
    return scope[name]


def names():
    """Either half makes 20 MB of them, but the first has only one."""
    long = "f" * 4000
    code = named(long).__code__
    for _ in range(5000):
        type(spin)(code.replace(), {})(int)
    named("early")(spin)
    for number in range(5000):
        type(spin)(code.replace(co_firstlineno=number + 2), {})(int)
    named("late" + long)(spin)
    print("done")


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
