"""The recorder stands in for the command before its shell."""

import os
import pty
import select

import pytest


def test_signals_to_the_group_reach_the_program_once(build, nanospan):
    command = [nanospan.executable, "record", "--", build("job.c"), "signal_own_group"]
    result = nanospan.execute(*command)
    assert (result.returncode, result.stdout) == (0, "received 3\n")
    nanospan.load().check_calls(count_signal=3)


def test_stop_and_continue_around_an_exec(build, nanospan):
    nanospan.record(build("job.c"), "stop_and_continue_execs").check_calls(nothing=100)


@pytest.fixture
def shell(tmp_path):
    """Types a line into an interactive shell, and reads until the given words appear."""
    pid, terminal = pty.fork()
    if not pid:
        os.chdir(tmp_path)
        os.execvp("bash", ["bash", "--norc", "--noediting", "-i"])

    def type_line(line, until):
        os.write(terminal, f"{line}\n".encode())
        seen = b""
        while until.encode() not in seen:
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 4096)
        return seen.decode()

    yield type_line
    os.close(terminal)
    os.waitpid(pid, 0)


def test_program_that_suspends_itself_returns_to_the_shell(build, nanospan, shell):
    shell(f"{nanospan.executable} record -- {build('job.c')} suspend_self", until="Stopped")
    assert "resumed" in shell("fg", until="next: nanospan report")
    nanospan.load().check_calls(suspend_self=1)
