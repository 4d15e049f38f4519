"""How the command starts: what it inherits, who may run it, and when it cannot be run."""

import os
import resource
import shutil
import signal
from subprocess import PIPE

import pytest


def unusual_inheritance():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM, signal.SIGTRAP])
    for number in signal.SIGHUP, signal.SIGPIPE, signal.SIGCHLD:
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    os.umask(0o27)
    os.nice(1)


def ignore_traps():
    signal.signal(signal.SIGTRAP, signal.SIG_IGN)


@pytest.mark.parametrize(
    "prepare",
    [None, unusual_inheritance, ignore_traps, lambda: os.close(0)],
    ids=["plain", "unusual", "ignored-traps", "closed-stdin"],
)
def test_command_inherits_what_it_would_alone(build, nanospan, prepare):
    with open(os.devnull) as extra:
        trace = nanospan.record(
            build("inheritance.c"),
            *["two words", "", "-o"],
            preexec_fn=prepare,
            pass_fds=[extra.fileno()],
            env={"ONLY": "this"},
        )
    trace.check_calls(main=2)


def test_streams_are_the_commands_own(nanospan):
    process = nanospan.start(
        nanospan.executable, "record", "-q", "sh", "-c", "cat; echo aside >&2; exit 9", stdin=PIPE
    )
    result = nanospan.finish(process, "in and out\n")
    assert (result.stdout, result.stderr, result.returncode) == ("in and out\n", "aside\n", 9)


@pytest.mark.parametrize(
    "source, scenario, calls",
    [
        ("processes.c", "daemon_that_execs", {"parent_work": 10, "execed_work": 7}),
        ("processes.c", "spawn_from_many_threads", {"execed_work": 140}),
        ("confined.c", "undumpable", {"after": 5000}),
        ("confined.c", "exec_under_filter", {"after": 5000}),
    ],
)
def test_without_root(build, unprivileged, source, scenario, calls):
    tool, user = unprivileged
    program = shutil.copy(build(source), tool.directory)
    tool.record(program, scenario, options="--lib libc.so*", **user).check_calls(calls)


@pytest.mark.parametrize(
    "command, status, message",
    [
        ("no-such-program", 127, "not found"),
        ("./absent", 127, "No such file"),
        ("./plain", 126, "Permission denied"),
        ("./orphan", 127, "interpreter"),
        ("/", 126, "cannot run /"),
    ],
)
def test_command_that_cannot_run(nanospan, tmp_path, command, status, message):
    (tmp_path / "plain").write_text("text")
    (tmp_path / "orphan").write_text("#!/no/such/interpreter\n")
    (tmp_path / "orphan").chmod(0o755)
    (tmp_path / "nanospan.data").write_text("the last trace")
    result = nanospan.run("record", "--", command, env={"PATH": str(tmp_path)})
    assert result.returncode == status
    assert command in result.stderr and message in result.stderr
    assert (tmp_path / "nanospan.data").read_text() == "the last trace"


def test_missing_library_fails_as_it_would_alone(build, nanospan):
    library = build("codec.c", "-shared -fPIC -Wl,-soname,libabsent.so")
    trace = nanospan.record(build("host.c", str(library)), "linked", status=127)
    assert "libabsent.so" in trace.stderr
