"""<nanospan/record.h>: a program that records parts of itself."""

import os
import shutil

import pytest

from building import sanitizer_flags
from probing import hits


@pytest.fixture(scope="module")
def clips(build, built):
    flags = f"-L{built}/lib -Wl,-rpath,{built}/lib -lnanospan "
    return build("clips.c", flags + sanitizer_flags(built / "lib/libnanospan.so"))


@pytest.fixture
def on_path(built):
    return {**os.environ, "PATH": str(built / "bin")}


def serve(nanospan, *command, options=""):
    result = nanospan.run("record", "--on-request", *options.split(), "--", *command)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def load(nanospan, file):
    trace = nanospan.load(file)
    trace.check_sound()
    return trace


def test_each_clip_is_whole_at_its_stop_and_has_just_its_own_calls(nanospan, clips):
    assert "saved 20 clips" in serve(nanospan, clips, "repeats").stderr
    assert sorted(os.listdir(nanospan.directory)) == ["clip.data", "clip.data.old"]
    load(nanospan, "clip.data").check_callers(inside={"repeats": 1900}, leaf={"repeats": 2})


def test_clips_overlap_and_have_other_threads_and_processes(nanospan, clips):
    serve(nanospan, clips, "overlaps")
    load(nanospan, "first.data").check_calls(inside=21)
    load(nanospan, "second.data").check_calls(inside=320)


def test_a_clip_has_probes_and_their_data(nanospan, clips):
    serve(nanospan, clips, "probes", options="--probes mark")
    assert [(name, *data.values()) for name, data in hits(nanospan)] == [("mark", "2")]


def test_a_clip_that_outgrows_the_memory_says_so_and_spoils_no_other(nanospan, clips):
    serve(nanospan, clips, "overflows", options="--max-size 64K")
    long, short = load(nanospan, "long.data"), load(nanospan, "short.data")
    assert "lacks its beginning" in long.notes and 0 < long.calls["outside"] < 3_000_000
    assert "lacks its beginning" not in short.notes
    short.check_calls(inside=100, outside=0)


def test_a_bad_path_is_an_error_and_spoils_no_other_clip(nanospan, clips):
    paths = ["missing/clip", "/dev/full", "", "x" * 5000, "clip.data"]
    lines = serve(nanospan, clips, "tries", *paths).stdout.splitlines()
    expected = ["No such file", "No space left", "needs the name", "name too long", "saved"]
    assert len(lines) == len(expected)
    assert all(text in line for text, line in zip(expected, lines)), lines
    load(nanospan, "clip.data")


def test_without_the_recorder_a_start_fails_harmlessly(nanospan, clips):
    result = nanospan.execute(clips, "tries", "clip.data")
    assert result.returncode == 0 and "is not being recorded" in result.stdout
    assert not os.listdir(nanospan.directory)


@pytest.mark.parametrize("scenario", ["tries", "relaunches"])
def test_an_ordinary_recording_refuses_clips(nanospan, clips, scenario):
    result = nanospan.run("record", "--", clips, scenario, "clip.data")
    assert result.returncode == 0 and "without --on-request" in result.stdout
    assert os.listdir(nanospan.directory) == ["nanospan.data"]


def test_a_stop_fails_once_the_recorder_is_dead(nanospan, clips):
    result = nanospan.run("record", "--on-request", "--", clips, "orphaned")
    assert "the recorder has ended" in result.stdout


@pytest.mark.parametrize("option", ["-o x", "--last 1s", "--profile"])
def test_options_for_another_file_are_refused(nanospan, option):
    result = nanospan.run("record", "--on-request", *option.split(), "--", "true")
    assert result.returncode == 2 and "only the program's clips" in result.stderr


def test_the_example_relaunches_itself_with_its_arguments_and_options(nanospan, built, on_path):
    result = nanospan.execute(built / "examples/self_test", "a b", env=on_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "11 comparisons\n", "")
    assert load(nanospan, "a b").calls == {"compare": 11}


def test_it_needs_no_root(unprivileged, built):
    tool, user = unprivileged
    shutil.copy(built / "lib/libnanospan.so.0", tool.directory)
    example = shutil.copy(built / "examples/self_test", tool.directory)
    environment = {**os.environ, "PATH": ".", "LD_LIBRARY_PATH": "."}
    result = tool.execute(example, env=environment, **user)
    assert (result.returncode, result.stdout) == (0, "11 comparisons\n"), result.stderr


def test_a_program_goes_on_if_it_cannot_relaunch(nanospan, clips):
    result = nanospan.execute(clips, "relaunches", env={**os.environ, "PATH": "/missing"})
    assert result.returncode == 0 and "cannot run nanospan from PATH" in result.stdout


def test_a_program_that_stays_untraced_relaunches_only_once(nanospan, clips):
    impostor = nanospan.directory / "nanospan"
    impostor.write_text('#!/bin/sh\nshift 4\nexec "$@"\n')
    impostor.chmod(0o755)
    result = nanospan.execute(clips, "relaunches", env={**os.environ, "PATH": "."})
    assert result.returncode == 0 and "does not trace this process" in result.stdout
