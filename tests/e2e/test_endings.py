"""Recordings that end by a crash, a signal, or the death of the recorder."""

import fcntl
import os
import pty
import signal
import termios
import time
from subprocess import PIPE

import pytest

from traces import slept

EARLY = 12345


@pytest.fixture
def start(build, nanospan):
    """Starts recording a scenario, and returns the recorder and the program's id once it waits."""

    def start(scenario, stdin=PIPE, **options):
        command = [nanospan.executable, "record", "--", build("fate.c"), scenario]
        recorder = nanospan.start(*command, stdin=stdin, **options)
        word, pid = recorder.stdout.readline().split()
        assert word == "ready"
        return recorder, int(pid)

    return start


@pytest.fixture
def terminal():
    """The keyboard of a new terminal, and the options that start a process on it."""
    keyboard, device = pty.openpty()
    yield keyboard, {"stdin": device, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    os.close(keyboard)
    os.close(device)


def check_whole(nanospan, result, status, **calls):
    assert result.returncode == status, result.stderr
    assert "next: nanospan re" in result.stderr
    trace = nanospan.load()
    trace.check_sound()
    trace.check_calls(early=EARLY, **calls)


@pytest.mark.parametrize(
    "how, status",
    [
        ("segv", 128 + signal.SIGSEGV),
        ("illegal", 128 + signal.SIGILL),
        ("breakpoint", 128 + signal.SIGTRAP),
        ("abort", 128 + signal.SIGABRT),
        ("kill", 128 + signal.SIGKILL),
        ("exit", 42),
    ],
)
def test_sudden_end_loses_nothing(build, nanospan, how, status):
    trace = nanospan.record(build("fate.c"), "die", how, status=status)
    trace.check_callers(early={"work_early": 2 * EARLY}, meet_end={"die": 1})
    assert trace.function("meet_end")["total_ns"] >= slept(50)
    assert trace.info["status"] == status


def test_program_killed_from_outside(nanospan, start):
    recorder, pid = start("serve")
    os.kill(pid, signal.SIGKILL)
    check_whole(nanospan, nanospan.finish(recorder), 128 + signal.SIGKILL)


def test_ctrl_c(nanospan, start, terminal):
    keyboard, options = terminal
    recorder, _ = start("serve", **options)
    os.write(keyboard, b"\x03")
    check_whole(nanospan, nanospan.finish(recorder), 128 + signal.SIGINT)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_to_the_recorder_ends_the_program(nanospan, start, number):
    recorder, _ = start("serve")
    recorder.send_signal(number)
    recorder.wait()  # Before its input is closed, which would end it too.
    check_whole(nanospan, nanospan.finish(recorder), 128 + number)


@pytest.mark.parametrize("sender", ["terminal", "kill", "kill-group"])
def test_program_that_handles_an_interrupt_gets_one(nanospan, start, terminal, sender):
    keyboard, options = terminal
    recorder, _ = start("shut_down_slowly", **options)
    if sender == "terminal":
        os.write(keyboard, b"\x03")
    else:
        (os.kill if sender == "kill" else os.killpg)(recorder.pid, signal.SIGINT)
    result = nanospan.finish(recorder)
    assert result.stdout == "interrupts 1\n"
    check_whole(nanospan, result, 0, tidy_up=1)


def test_interrupt_stops_the_recording_but_not_a_daemon(nanospan, start):
    recorder, _ = start("leave_daemon")
    while "Ctrl-C stops the recording" not in recorder.stderr.readline():
        assert recorder.poll() is None
    recorder.send_signal(signal.SIGINT)
    recorder.wait()
    result = nanospan.finish(recorder, "\n")
    assert result.stdout == "finished\n"
    check_whole(nanospan, result, 0, late=0)


def test_program_outlives_a_killed_recorder(nanospan, start):
    recorder, _ = start("serve")
    recorder.kill()
    recorder.wait()
    assert nanospan.finish(recorder, "\n").stdout == "finished\n"
    trace = nanospan.load()
    assert not trace.info["complete"] and "cut_off" in trace.notices
    assert trace.calls["early"] <= EARLY


def stall(recorder):
    """Stops the recorder, and lets the program run into the end of its buffers."""
    recorder.send_signal(signal.SIGSTOP)
    recorder.stdin.write("\n")
    recorder.stdin.flush()
    time.sleep(0.3)


def test_program_waiting_for_a_recorder_that_is_killed_runs_on(nanospan, start):
    recorder, _ = start("serve")
    stall(recorder)
    recorder.kill()
    assert nanospan.finish(recorder).stdout == "finished\n"


def test_stalled_recorder_loses_nothing(nanospan, start):
    recorder, _ = start("serve")
    stall(recorder)
    recorder.send_signal(signal.SIGCONT)
    check_whole(nanospan, nanospan.finish(recorder), 0, late=6000000, farewell=1)
