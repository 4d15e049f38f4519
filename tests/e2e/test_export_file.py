"""Where an export goes, and what is left when it fails."""

import contextlib
import os
import pty
import resource
import shutil
import signal
import stat
import time
from pathlib import Path

import pytest

FORMATS = "perfetto", "chrome", "csv", "pprof", "folded", "dot"


@pytest.fixture
def traced(nanospan, pipeline):
    nanospan.record(pipeline, "rows")
    return nanospan


@pytest.fixture
def long_traced(nanospan, pipeline):
    assert nanospan.run("record", "--", pipeline, "maze").returncode == 0
    return nanospan


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("format", FORMATS)
def test_every_way_out_gives_the_same_bytes(traced, tmp_path, format):
    traced.view("export", "--format", format, "-o", "named")
    script = f"""set -e; export="$0 export --format {format}"
        $export | cat >piped; $export -o - >dash; $export -o /dev/stdout | cat >device
        $export -o /dev/stdout >redirected; $export -o /dev/fd/3 3>descriptor
        mkfifo fifo; cat fifo >through & $export -o fifo; wait"""
    assert traced.execute("sh", "-c", script, traced.executable).returncode == 0
    for name in "piped", "dash", "device", "redirected", "descriptor", "through":
        assert (tmp_path / name).read_bytes() == (tmp_path / "named").read_bytes(), name


def test_standard_output_keeps_its_place_in_a_file(traced, tmp_path):
    script = "(echo before; $0 export --format csv -o /dev/stdout; echo after) >out"
    traced.execute("sh", "-c", script, traced.executable)
    lines = (tmp_path / "out").read_text().splitlines()
    assert (lines[0], lines[1][:4], lines[-1]) == ("before", "pid,", "after")


@pytest.mark.parametrize(
    "name, format",
    [("a.perfetto-trace", "perfetto"), ("a.pb.gz", "pprof"), ("A.CSV", "csv"), ("a.gv", "dot")],
)
def test_extension_picks_the_format(traced, tmp_path, name, format):
    traced.view("export", "-o", name)
    traced.view("export", "-o", "other.json", "--format", format)
    assert (tmp_path / name).read_bytes() == (tmp_path / "other.json").read_bytes()


@pytest.mark.parametrize(
    "options, message",
    [
        ("", "choose a --format"),
        ("-o out.txt", "choose a --format"),
        ("--format png", "'png' is not perfetto"),
        ("--format csv --nodes 3", "only for --format dot"),
        ("--format dot --weight calls", "only for --format folded"),
        ("--format folded --weight total", "is not self or calls"),
        ("--format csv --json", "unknown option"),
    ],
)
def test_usage_errors(nanospan, tmp_path, options, message):
    result = nanospan.run("export", *options.split())
    assert result.returncode == 2 and message in result.stderr
    assert not contents(tmp_path)


def test_file_is_private_and_a_link_to_it_stays(traced, tmp_path):
    (tmp_path / "old.csv").write_text("old")
    (tmp_path / "link.csv").symlink_to("old.csv")
    for name in "new.csv", "link.csv":
        assert traced.run("export", "-o", name, umask=0).returncode == 0
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    assert (tmp_path / "link.csv").is_symlink()
    assert (tmp_path / "old.csv").read_text() == (tmp_path / "new.csv").read_text()
    assert set(contents(tmp_path)) == {"nanospan.data", "old.csv", "link.csv", "new.csv"}


def test_trace_is_never_overwritten(traced, tmp_path):
    trace = tmp_path / "nanospan.data"
    (tmp_path / "soft").symlink_to(trace)
    os.link(trace, tmp_path / "hard")
    before = contents(tmp_path)
    with trace.open("ab") as appending:
        for name in "./nanospan.data", "soft", "hard", "-", "/dev/stdout":
            result = traced.run("export", "--format", "csv", "-o", name, stdout=appending)
            assert result.returncode == 1 and "the trace itself" in result.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("command", ["export --format csv", "html"])
def test_another_trace_is_not_overwritten_either(traced, tmp_path, command):
    shutil.copy(tmp_path / "nanospan.data", tmp_path / "other")
    (tmp_path / "link").symlink_to("other")
    before = contents(tmp_path)
    for name in "other", "link":
        result = traced.run(*command.split(), "-o", name)
        if "built without" in result.stderr:
            pytest.skip("this build has no page")
        assert result.returncode == 1 and "a trace, which would be lost" in result.stderr
    assert contents(tmp_path) == before


def test_merge_keeps_an_earlier_trace(traced, pipeline, tmp_path):
    assert traced.run("record", "-o", "other", "--", pipeline, "rows").returncode == 0
    earlier = (tmp_path / "other").read_bytes()
    assert traced.run("merge", "-o", "other").returncode == 0
    assert (tmp_path / "other.old").read_bytes() == earlier != (tmp_path / "other").read_bytes()


@pytest.mark.parametrize(
    "options, message",
    [
        ("-o out.csv", "has no timeline"),
        ("-o out.json", "has no timeline"),
        ("-o out.csv --format dot -f no_such_function", "no_such_function"),
        ("-o out.csv missing.data", "missing.data"),
        ("-o missing/out.dot", "cannot write missing/out.dot"),
        ("-o . --format dot", "Is a directory"),
    ],
)
def test_refusal_changes_nothing(nanospan, pipeline, tmp_path, options, message):
    nanospan.record(pipeline, "rows", options="--profile")
    (tmp_path / "out.csv").write_text("precious")
    before = contents(tmp_path)
    result = nanospan.run("export", *options.split())
    assert result.returncode == 1 and message in result.stderr
    assert contents(tmp_path) == before


def test_otf2_survives_a_failed_write_in_mid_thread(long_traced, tmp_path):
    def limit_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    long_traced.view("export", "-o", "whole.otf2")
    assert (tmp_path / "whole/0.evt").stat().st_size > 4 << 20  # The library's buffer.
    before = set(tmp_path.iterdir())
    result = long_traced.run("export", "-o", "cut.otf2", preexec_fn=limit_size)
    assert result.returncode == 1 and "cannot write the OTF2 archive" in result.stderr
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("format", FORMATS)
def test_failed_write_is_an_error_and_keeps_the_old_file(traced, tmp_path, format):
    def limit_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (tmp_path / "out").write_text("precious")
    before = contents(tmp_path)
    result = traced.run("export", "--format", format, "-o", "out", preexec_fn=limit_size)
    assert (result.returncode, result.stderr) == (1, "nanospan: cannot write out: File too large\n")
    assert contents(tmp_path) == before
    with open("/dev/full", "w") as full:
        result = traced.run("export", "--format", format, stdout=full)
    assert result.returncode == 1 and result.stderr.count("No space left") == 1


def has_begun_to_write(process):
    assert process.poll() is None
    with contextlib.suppress(FileNotFoundError):  # It opens and closes files meanwhile.
        files = [link.stat() for link in Path(f"/proc/{process.pid}/fd").iterdir()]
        return any(file.st_size and not file.st_nlink for file in files)
    return False


def test_kill_leaves_nothing_behind(long_traced, tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    (tmp_path / "out.json").write_text("precious")
    # Its stderr is full, so it stands still at the warning, in the middle of the file.
    reader, writer = os.pipe2(os.O_NONBLOCK)
    os.write(writer, bytes(1 << 24))
    os.set_blocking(writer, True)
    command = "export", "-o", "out.json", "-x", "north", "--warn-size", "10M"
    process = long_traced.start(long_traced.executable, *command, stderr=writer)
    while not has_begun_to_write(process):
        time.sleep(0.005)
    process.kill()
    long_traced.finish(process)
    os.close(reader), os.close(writer)
    assert set(os.listdir(tmp_path)) == {"nanospan.data", "out.json"}
    assert (tmp_path / "out.json").read_text() == "precious"


@pytest.mark.parametrize("blocked", [False, True])
def test_closed_pipe_is_a_quiet_stop(long_traced, blocked):
    def block():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE] * blocked)

    command = long_traced.executable, "export", "--format", "csv"
    process = long_traced.start(*command, preexec_fn=block)
    assert process.stdout.readline().startswith("pid,")
    process.stdout.close()
    assert process.stderr.read() == ""
    assert process.wait() == (0 if blocked else -signal.SIGPIPE)


@pytest.mark.parametrize("format, status", [("perfetto", 1), ("pprof", 1), ("folded", 0)])
def test_only_text_goes_to_a_terminal(traced, format, status):
    ours, theirs = pty.openpty()
    result = traced.run("export", "--format", format, stdout=theirs)
    os.close(ours), os.close(theirs)
    assert result.returncode == status and ("binary" in result.stderr) == bool(status)
