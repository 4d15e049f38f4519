"""The pager and closed pipes."""

import contextlib
import fcntl
import os
import pty
import struct
import termios

import pytest


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def start_on_terminal(nanospan, *arguments, pager):
    """Returns the process, and the descriptor from which its screen is read."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 200, 0, 0))
    process = nanospan.start(
        nanospan.executable,
        *arguments,
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm", "NANOSPAN_PAGER": pager, "NO_COLOR": "1"},
        preexec_fn=take_terminal,
    )
    os.close(terminal)
    return process, screen


def on_terminal(nanospan, *arguments, pager):
    process, screen = start_on_terminal(nanospan, *arguments, pager=pager)
    text = b""
    with contextlib.suppress(OSError):  # The last writer has gone.
        while True:
            text += os.read(screen, 65536)
    os.close(screen)
    assert nanospan.finish(process).returncode == 0
    return text.decode().splitlines()


@pytest.fixture
def maze(nanospan, pipeline):
    assert nanospan.run("record", "--", pipeline, "maze").returncode == 0


def test_only_what_overflows_the_terminal_is_paged(nanospan, pipeline):
    nanospan.record(pipeline, "rows")
    plain = on_terminal(nanospan, "replay", "--no-pager", pager="sed s/^/P/")
    assert len(plain) > 100
    assert on_terminal(nanospan, "replay", pager="sed s/^/P/") == ["P" + line for line in plain]
    assert not on_terminal(nanospan, "report", "-n", "1", pager="sed s/^/P/")[0].startswith("P")


def test_a_missing_pager_loses_no_output(nanospan, pipeline):
    nanospan.record(pipeline, "rows")
    assert len(on_terminal(nanospan, "replay", pager="./absent")) > 100


def test_leaving_the_pager_ends_the_view_quietly(nanospan, maze):
    assert len(on_terminal(nanospan, "replay", pager="head -3")) == 3


@pytest.mark.parametrize("view", ["replay", "replay --json", "tree --all"])
def test_a_closed_pipe_is_a_quiet_stop(nanospan, maze, view):
    result = nanospan.execute("sh", "-c", f"trap '' PIPE; {nanospan.executable} {view} | head -2")
    assert len(result.stdout.splitlines()) == 2 and not result.stderr
