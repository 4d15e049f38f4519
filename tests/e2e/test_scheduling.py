"""Off-CPU time, preemptions and migrations, against the kernel's own accounts."""

import errno
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from building import require
from running import Nanospan
from traces import MS, slept

REFUSED = "Off-CPU time was not recorded"


class Schedule:
    """Each call of a trace, with the switches in it, and the program's own accounts."""

    def __init__(self, nanospan, recording):
        assert recording.returncode in (0, 128 + signal.SIGKILL), recording.stderr
        self.trace = nanospan.load(recording=recording)
        self.trace.check_sound()
        self.calls = []
        stacks = {}
        for event in nanospan.json("replay", "-x", "tiny")["events"]:
            stack = stacks.setdefault((event["pid"], event["tid"]), [])
            if event["kind"] == "enter":
                stack.append({"blocked": [], "preempted": [], "migrated": []})
            elif event["kind"] == "leave":
                self.calls.append({**event, **stack.pop()})
            elif event["kind"] != "count":
                for call in stack:
                    call[event["kind"]].append(event)
        lines = re.findall(r"^account (.*)", recording.stderr, re.MULTILINE)
        self.accounts = [[int(word) for word in line.split()] for line in lines]

    def calls_of(self, name):
        return [call for call in self.calls if call["name"] == name]

    def check_accounts(self, count, times=True):
        """Each measured call agrees with what its thread was told by getrusage and its clocks."""
        calls = self.calls_of("measured")
        accounts = {account[0]: account[1:] for account in self.accounts}
        assert len(calls) == len(accounts) == count
        for call in calls:
            blocks, most_blocks, preemptions, most_preemptions, off, most_off = accounts[
                call["tid"]
            ]
            assert blocks <= len(call["blocked"]) <= most_blocks
            assert preemptions <= call["preemptions"] <= most_preemptions
            # The thread's clock runs for part of a switch, and stops while a host has the CPU.
            if times:
                assert 0.5 * off - MS <= call["off_cpu_ns"] <= most_off + 5 * MS
            assert call["off_cpu_ns"] <= call["duration_ns"] + call["error_ns"]


@pytest.fixture
def program(build):
    return build("scheduling.c")


@pytest.fixture
def record(nanospan, program):
    def run(*arguments, prefix=(), tool=nanospan, command=program):
        line = [*prefix, tool.executable, "record", "--", command, *arguments]
        schedule = Schedule(tool, tool.execute(*line))
        if REFUSED in schedule.trace.notes:
            pytest.skip(schedule.trace.notes)
        return schedule

    return run


def test_each_sleep_is_one_block_in_the_call_that_slept(record):
    schedule = record("naps")
    schedule.check_accounts(1)
    naps = schedule.calls_of("nap")
    assert [len(nap["blocked"]) for nap in naps] == [1] * 5
    assert all(nap["off_cpu_ns"] >= slept(10) for nap in naps)
    total = sum(nap["off_cpu_ns"] for nap in naps)
    assert schedule.trace.function("nap")["off_cpu_ns"] == pytest.approx(total, rel=0.001)


def test_rivals_for_one_cpu_preempt_each_other(record):
    schedule = record("rivals")
    schedule.check_accounts(2)
    assert any(call["preemptions"] for call in schedule.calls_of("compute"))


def test_migrations_name_the_new_cpu(record):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("there is only one CPU")
    schedule = record("hops")
    moves = [[move["cpu"] for move in hop["migrated"]] for hop in schedule.calls_of("hop")]
    assert moves == [[cpus[1]], [cpus[0]]] * 5
    assert [call["migrations"] for call in schedule.calls_of("hop")] == [1] * 10
    assert [call["migrations"] for call in schedule.calls_of("stay")] == [0] * 10


def test_threads_orphans_and_execs_are_covered(record):
    record("family").check_accounts(4)


def test_another_pid_namespace_is_covered(record):
    schedule = record("pid_namespace")
    if not schedule.accounts or "ids are unknown" in schedule.trace.notes:
        pytest.skip("no pid namespace, or it ended before the recorder ran")
    assert [len(nap["blocked"]) for nap in schedule.calls_of("nap")] == [1] * 5


def test_a_call_may_hold_any_number_of_switches(record):
    schedule = record("ping_pong", "20000")
    if "the kernel dropped" in schedule.trace.notes:
        pytest.skip("the machine is too busy for the recorder to keep up")
    schedule.check_accounts(1, times=False)


def test_an_overflow_is_counted_and_makes_up_nothing(record):
    schedule = record("overflow", "50000")
    lost = int(re.search(r"dropped at least (\d+) of its records", schedule.trace.notes)[1])
    assert lost > 40000
    # Its thread's last record before the loss may well have been one of leaving.
    (computing,) = schedule.calls_of("compute")
    assert not computing["blocked"]
    schedule.check_accounts(1)


def test_waits_for_the_recorder_are_not_the_program_s(record):
    schedule = record("waits_for_recorder")
    (outrun,) = schedule.calls_of("outrun")  # It waited for 300 ms.
    assert sum(block["duration_ns"] for block in outrun["blocked"]) < 100 * MS
    (loading,) = schedule.calls_of("load_library")
    assert len(loading["blocked"]) == 2
    assert [len(nap["blocked"]) for nap in schedule.calls_of("nap")] == [1, 1]


@pytest.mark.parametrize("scenario", ["exits_while_blocked", "killed_while_blocked"])
def test_a_thread_that_ends_while_blocked_keeps_its_last_stretch(record, scenario):
    (hang,) = record(scenario).calls_of("hang")
    assert hang["blocked"][-1]["duration_ns"] > 0
    assert hang["off_cpu_ns"] >= slept(200)


def test_it_needs_no_root(record, nanospan, program):
    if os.geteuid() != 0:
        pytest.skip("every other test shows that")
    require("setpriv")
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        with Nanospan(shutil.copy(nanospan.executable, name), Path(name)) as tool:
            nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups".split()
            command = shutil.copy(program, name)
            record("family", prefix=nobody, tool=tool, command=command).check_accounts(4)


def test_no_sched_records_none(nanospan, program):
    trace = nanospan.record(program, "naps", options="--no-sched")
    assert trace.function("nap")["off_cpu_ns"] is None
    assert "Off-CPU" not in trace.notes


@pytest.mark.parametrize(
    "code, advice",
    [(errno.EPERM, "seccomp"), (errno.ENOSYS, "no perf events"), (errno.EMFILE, "ulimit -n")],
)
def test_a_refusal_is_one_quiet_note(nanospan, program, code, advice):
    command = [nanospan.executable, "record", "--", program, "naps"]
    result = nanospan.execute(program, "forbid_perf", str(code), *command)
    assert result.returncode == 0 and REFUSED not in result.stderr
    trace = nanospan.load()
    trace.check_calls(nap=5)
    assert trace.function("nap")["off_cpu_ns"] is None
    (note,) = (line for line in trace.notes.splitlines() if REFUSED in line)
    assert advice in note
