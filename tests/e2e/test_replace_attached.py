"""--replace, --remove and --load in a process that is running."""

import os
import shutil
import signal

import pytest

from attaching import Resident, mapped_size, mappings, text_of
from replacing import make_library, make_program

BEFORE = "20 20 20 123"
CYCLES = int(os.environ.get("NSP_TEST_SEEDS", 10))


def wrapping(build, library=None):
    library = library or make_library(build)
    return f"--load {library} --replace scale=far_wrapper --replace atoi=far_atoi"


def refusal(server, options):
    result = server.nanospan.run("record", "-p", str(server.pid), *options.split())
    assert result.returncode == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize("layout", ["lazy", "no_plt", "no_pie", "ibt", "static", "musl"])
@pytest.mark.parametrize(
    "options, answer",
    [
        ("--replace scale=wrapper --replace atoi=negated", "21 21 21 -123"),
        ("--replace scale@by_jump=triple --remove atoi -x *", "20 30 20 0"),
    ],
)
def test_calls_change_until_the_detach(build, nanospan, layout, options, answer):
    server = Resident(nanospan, make_program(build, layout), "answer")
    text = text_of(server.pid)
    recorder = server.attach(options)
    assert server.ask("") == answer
    trace = server.detach(recorder)
    assert server.ask("") == BEFORE and text_of(server.pid) == text
    assert "call site" in trace.notes
    trace.check_calls(wrapper=3 if "wrapper" in options else 0)
    server.end()


@pytest.mark.parametrize("layout", ["lazy", "exported", "no_pie"])
def test_a_library_is_loaded_by_a_thread_that_waits(build, nanospan, layout):
    server = Resident(nanospan, make_program(build, layout), "answer")
    recorder = server.attach(f"{wrapping(build)} --lib libfix")
    assert server.ask("") == "1020 1020 1020 1123"
    server.detach(recorder).check_calls(far_wrapper=3, far_atoi=1, scale=3)
    assert server.ask("") == BEFORE
    server.end()


@pytest.mark.parametrize("scenario", ["computing", "sleeping"])
def test_the_thread_that_loads_cannot_tell(build, nanospan, scenario):
    server = Resident(nanospan, make_program(build), scenario)
    result = nanospan.run("record", "-p", str(server.pid), *wrapping(build).split())
    assert result.returncode == 0, result.stderr
    server.end()


@pytest.mark.parametrize(
    "scenario, reason",
    [("under_the_loaders_lock", "called back by it"), ("in_a_handler", "in a signal handler")],
)
def test_no_library_is_loaded_without_a_safe_point(build, nanospan, scenario, reason):
    server = Resident(nanospan, make_program(build), scenario)
    before = list(mappings(server.pid))
    assert reason in refusal(server, wrapping(build))
    assert list(mappings(server.pid)) == before and server.ask("") == BEFORE
    server.end()


def test_an_unknown_name_leaves_the_process_untouched(build, nanospan):
    server = Resident(nanospan, make_program(build), "answer")
    before = list(mappings(server.pid))
    assert "did you mean 'scale'" in refusal(server, f"{wrapping(build)} --remove scael")
    assert list(mappings(server.pid)) == before
    assert not (nanospan.directory / "nanospan.data").exists()


def test_a_library_that_fails_to_load_or_was_rebuilt(build, nanospan):
    server = Resident(nanospan, make_program(build), "answer")
    assert "undefined symbol" in refusal(server, wrapping(build, make_library(build, "-fno-plt")))
    library = nanospan.directory / "libfix.so"
    shutil.copy(make_library(build), library)
    server.visit(f"{wrapping(build, library)} --duration 1ms")
    library.unlink()
    shutil.copy(make_library(build, compiler="gcc -O1"), library)
    assert "an earlier file of that name" in refusal(server, wrapping(build, library))
    assert server.ask("") == BEFORE
    server.end()


def test_again_and_again_amid_busy_threads(build, nanospan):
    server = Resident(nanospan, make_program(build), "busy_server")
    choices = [wrapping(build), "--replace scale=wrapper", f"{wrapping(build)} -x *"]
    for options in choices * 2:
        server.visit(f"{options} --duration 20ms")
    text, size = text_of(server.pid), mapped_size(server.pid)
    for cycle in range(CYCLES):
        server.visit(f"{choices[cycle % len(choices)]} --duration 20ms")
    assert text_of(server.pid) == text and mapped_size(server.pid) < size + 2**20
    assert server.ask("") == BEFORE
    server.end()


def test_a_budget_keeps_the_replacement(build, nanospan):
    server = Resident(nanospan, make_program(build), "busy_server")
    recorder = server.attach(f"{wrapping(build)} --budget 1%")
    while "unpatch" not in recorder.stderr.readline():
        assert recorder.poll() is None
    for _ in range(200):
        assert server.ask("") == "1020 1020 1020 1123"
    server.detach(recorder)
    server.end()


def test_the_next_attach_undoes_what_a_killed_recorder_left(build, nanospan):
    server = Resident(nanospan, make_program(build), "answer")
    recorder = server.attach(wrapping(build))
    recorder.send_signal(signal.SIGKILL)
    nanospan.finish(recorder)
    assert server.ask("") == "1020 1020 1020 1123"
    server.visit()
    assert server.ask("") == BEFORE
    server.end()
