"""Where the trace goes, and what happens when it cannot be written or read."""

import os
import resource
import stat
from random import Random

import pytest

from building import require

VIEWS = ["report", "tree", "info"]


def test_trace_is_private(nanospan, pipeline, tmp_path):
    nanospan.record(pipeline, "rows", umask=0)
    assert stat.S_IMODE((tmp_path / "nanospan.data").stat().st_mode) == 0o600


def test_previous_trace_is_kept(nanospan, pipeline, tmp_path):
    for scenario in "waits", "rows", "waits":
        nanospan.record(pipeline, scenario)
    assert sorted(os.listdir(tmp_path)) == ["nanospan.data", "nanospan.data.old"]
    nanospan.load("nanospan.data.old").check_calls(rows=1, waits=0)


@pytest.mark.parametrize("command", ["record -o notes -- true", "merge nanospan.data -o notes"])
def test_a_file_that_is_no_trace_is_never_lost(nanospan, tmp_path, command):
    nanospan.view("record", "--", "true")
    nanospan.view(*command.split())
    (tmp_path / "notes.old").write_text("mine")
    result = nanospan.run(*command.split())
    assert result.returncode and "notes.old, which is not a trace" in result.stderr
    assert (tmp_path / "notes.old").read_text() == "mine"
    assert sorted(os.listdir(tmp_path)) == ["nanospan.data", "notes", "notes.old"]
    nanospan.view("info", "notes")


def test_trace_can_go_to_a_pipe(nanospan, pipeline, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = nanospan.start("cp", "pipe", "copy")
    assert nanospan.run("record", "-o", "pipe", "--", pipeline, "rows").returncode == 0
    nanospan.finish(reader)
    nanospan.load("copy").check_calls(parse_row=20)


def test_pipe_without_a_reader_runs_nothing(nanospan, pipeline, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    result = nanospan.run("record", "-o", "pipe", "--", pipeline, "rows")
    assert (result.returncode, result.stdout) == (1, "")
    assert "nothing is reading" in result.stderr


@pytest.mark.parametrize("output", ["absent/trace", "."])
def test_unwritable_output_runs_nothing(nanospan, pipeline, output):
    result = nanospan.run("record", "-o", output, "--", pipeline, "rows")
    assert (result.returncode, result.stdout) == (1, "")
    assert f"cannot create {output}" in result.stderr


def check_write_failed(result, message):
    assert result.stdout == "out of the maze\n", result.stderr
    assert result.returncode == 1 and message in result.stderr


def test_device_that_is_always_full(nanospan, pipeline):
    result = nanospan.run("record", "-o", "/dev/full", "--", pipeline, "maze")
    assert result.returncode == 1 and "disk is full" in result.stderr


def test_file_size_limit(nanospan, pipeline):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100000, 100000))

    result = nanospan.run("record", "--", pipeline, "maze", preexec_fn=limit)
    check_write_failed(result, "cannot write nanospan.data")
    assert not nanospan.load().info["complete"]


@pytest.fixture
def record_on_small_disk(nanospan, pipeline, tmp_path):
    """The disk is a tmpfs in a mount namespace of the test's own. The trace is copied off it."""
    require("unshare")
    (tmp_path / "disk").mkdir()
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=400k none disk"
    if nanospan.execute(*isolated, mount).returncode:
        pytest.skip("the kernel allows no new namespaces")
    script = f'{mount}; "$@"; status=$?; cp disk/trace nanospan.data; exit $status'
    record = [nanospan.executable, "record", "-o", "disk/trace"]
    return lambda *options: nanospan.execute(
        *isolated, script, "sh", *record, *options, "--", pipeline, "maze"
    )


def test_full_disk_lets_the_program_finish(nanospan, record_on_small_disk):
    check_write_failed(record_on_small_disk("--max-size", "1G"), "disk is full")
    assert not nanospan.load().info["complete"]


def test_small_disk_is_not_filled_by_default(nanospan, record_on_small_disk):
    result = record_on_small_disk()
    assert result.returncode == 0, result.stderr
    trace = nanospan.load()
    trace.check_sound()
    trace.check_calls(branch=9 * 65536)
    assert "timeline_stopped" in trace.notices


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "content, message",
    [
        (None, "No such file"),
        (b"", "not a nanospan trace"),
        (b"PERFILE2" + bytes(200), "not a nanospan trace"),
        (b"NANOSPAN\x01", "cut off"),
        (b"NANOSPAN\xff\0\0\0" + bytes(50), "version 255"),
    ],
    ids=["missing", "empty", "foreign", "half-a-header", "newer"],
)
def test_file_that_is_no_trace(nanospan, tmp_path, view, content, message):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    result = nanospan.run(view, "file")
    assert (result.returncode, result.stdout) == (1, "")
    assert "file" in result.stderr and message in result.stderr


def test_cut_off_trace_opens_up_to_the_cut(nanospan, pipeline, tmp_path):
    whole = nanospan.record(pipeline, "maze")
    content = (tmp_path / "nanospan.data").read_bytes()
    seen = []
    for size in len(content) // 4, len(content) * 3 // 4, len(content) - 1:
        (tmp_path / "cut").write_bytes(content[:size])
        trace = nanospan.load("cut")
        assert not trace.info["complete"] and "cut_off" in trace.notices
        seen.append(trace.calls["branch"])
    assert seen == sorted(seen) and seen[1] > 0
    assert trace.edges == whole.edges


def test_damage_never_crashes_a_view_or_passes_for_truth(nanospan, pipeline, tmp_path):
    whole = nanospan.record(pipeline, "rows")
    content = (tmp_path / "nanospan.data").read_bytes()
    random = Random(1)
    for attempt in range(60):
        damaged = bytearray(content)
        at = random.randrange(len(content))
        damaged[at] ^= 1 << random.randrange(8)
        (tmp_path / "damaged").write_bytes(damaged if attempt % 3 else content[:at])
        result = nanospan.run("report", "damaged")
        if result.returncode:
            assert result.returncode == 1 and "damaged" in result.stderr
        else:
            trace = nanospan.load("damaged")
            assert trace.edges == whole.edges or not trace.info["complete"]
