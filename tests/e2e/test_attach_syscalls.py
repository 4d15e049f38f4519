"""The system calls that a pause interrupts go on as if it had not."""

import os
import select
import time
from pathlib import Path

import pytest

from attaching import Resident, mapped_size, wait_until


@pytest.fixture
def program(build):
    return build("interrupted.c")


def system_call_of(pid):
    return Path(f"/proc/{pid}/syscall").read_text().split()


def test_a_call_whose_next_instruction_is_patched(nanospan, program):
    server = Resident(nanospan, program, "bare")
    for _ in range(2):
        server.visit("-f bare_read --duration 1ms")
    assert server.ask("") == "done"
    server.end()


@pytest.mark.parametrize("way", ["pipe", "write", "send", "writev", "sendmsg", "recv"])
def test_a_transfer_is_whole(nanospan, program, way):
    server = Resident(nanospan, program, "stream", way)
    sizes = []
    for _ in range(7):
        server.ask("")
        server.visit()
        sizes.append(mapped_size(server.pid))
    assert sizes[0] == sizes[-1]
    server.ask("")
    server.end()


def test_a_transfer_that_then_fails_tells_its_count(nanospan, program):
    server = Resident(nanospan, program, "stream", "closed")
    server.ask("")
    server.visit()
    server.end()


def test_a_timeout_does_not_start_again(nanospan, program):
    if not Path("/proc/self/sched").exists():
        pytest.skip("the kernel does not say when a thread last ran")
    server = Resident(nanospan, program, "timed", "1000000")
    wait_until(lambda: system_call_of(server.pid)[0] == "232")
    time.sleep(0.3)
    server.visit()
    wait_until(lambda: system_call_of(server.pid)[0] == "232")
    assert int(system_call_of(server.pid)[4], 16) <= 1000000 - 290
    server.end()


def test_a_timeout_does_not_end_early(nanospan, program):
    server = Resident(nanospan, program, "timed", "700")
    while not select.select([server.process.stdout], [], [], 0)[0]:
        server.visit()
    server.end()


def test_a_thread_that_is_kept_from_its_cpu(nanospan, program):
    *others, last = sorted(os.sched_getaffinity(0))
    if not others:
        pytest.skip("needs two CPUs")
    server = Resident(nanospan, program, "timed", "-1")
    hog = Resident(nanospan, program, "hog")
    for each in (server, hog):
        os.sched_setaffinity(each.pid, {last})
    if hog.ask("") == "refused":
        pytest.skip("needs a real-time priority")
    server.visit()
    assert server.ask("") == "done"
    server.end()
