"""<nanospan/instrument.h> and its example, as installed."""

import re
from pathlib import Path

import pytest

from attaching import Resident, text_of, wait_until
from building import PROGRAMS, run_tool
from replacing import make_program

EXAMPLE = Path(__file__).parents[2] / "examples/retarget.c"
BEFORE, REPLACED = "20 20 20 123", "21 21 21 0"


@pytest.fixture
def instrumenter(link):
    return link(PROGRAMS / "instrumenter.c")


def output_of(nanospan, *command):
    result = nanospan.execute(*command)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -x c++"])
def test_the_example_redirects_every_call(build, nanospan, link, compiler):
    assert len(EXAMPLE.read_text().splitlines()) < 40
    retarget, program = link(EXAMPLE, compiler), make_program(build)
    result = nanospan.execute(retarget, "scale", "triple", program, "ways")
    assert result.returncode == 0 and "changed 6 call sites" in result.stderr
    assert re.findall(r"=(\d+)", result.stdout) == ["30"] * 6
    assert nanospan.execute(retarget, "scale", "triple", program, "ending").returncode == 3
    refused = nanospan.execute(retarget, "scael", "triple", program, "ways")
    assert (refused.returncode, refused.stdout) == (1, "") and "'scale'?" in refused.stderr
    assert list(nanospan.directory.iterdir()) == [retarget]


def test_functions_and_call_sites_are_those_of_binutils(build, nanospan, instrumenter):
    program = make_program(build, "unoptimised")
    lines = output_of(nanospan, instrumenter, "list", program)
    symbols = re.findall(r"(\w+) (\w+) [tT] (\w+)", run_tool("nm", "-S", program))
    assert len(symbols) > 20
    for address, size, name in symbols:
        assert f"function {name} {int(address, 16):x} {int(size, 16)}" in lines
    for caller in "ways", "library", "by_pointer":
        code = run_tool("objdump", f"--disassemble={caller}", program)
        calls = re.findall(r"(\w+):.*\tcall +(?:\w+ <(\w+)|\*)", code)
        expected = [f"call {caller} {address} {callee or '*'}" for address, callee in calls]
        assert expected and [line for line in lines if f"call {caller} " in line] == expected
    server = Resident(nanospan, program, "answer")
    assert output_of(nanospan, instrumenter, "list", str(server.pid)) == lines


def test_a_launched_program_runs_on_after_a_detach(build, nanospan, instrumenter):
    *answers, note = output_of(nanospan, instrumenter, "launch", make_program(build))
    assert answers == [REPLACED, BEFORE, "status 143"] and "changed 5 call sites" in note
    trace = nanospan.load("launched.trace")
    trace.check_sound()
    assert +trace.calls == {"wrapper": 3}


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_attach_ends_with_its_caller(build, nanospan, instrumenter, is_killed):
    server = Resident(nanospan, make_program(build), "answer")
    text = text_of(server.pid)
    caller = Resident(nanospan, instrumenter, "attach", str(server.pid))
    assert server.ask("") == REPLACED
    if is_killed:
        caller.process.kill()
        wait_until(lambda: server.ask("") == BEFORE)
    else:
        caller.end()
    assert server.ask("") == BEFORE and text_of(server.pid) == text
    server.end()


def test_a_program_can_be_the_recorder_of_a_command(build, nanospan, instrumenter):
    result = nanospan.execute(instrumenter, "be_the_recorder", make_program(build))
    assert result.returncode == 0 and result.stderr.endswith("status 3\n")
    assert re.search("^note .*changed 5 call sites", result.stderr, re.M)
    assert "routine next: nanospan report\n" in result.stderr
    nanospan.load().check_sound()


def test_a_recorders_handler_sees_calls_and_detaches(build, nanospan, instrumenter):
    server = Resident(nanospan, make_program(build), "answer")
    text = text_of(server.pid)
    caller = Resident(nanospan, instrumenter, "be_the_recorder", str(server.pid))
    server.ask("")  # The detach may come before its last call.
    assert caller.process.wait() == 0
    assert server.ask("") == BEFORE and text_of(server.pid) == text
    assert set(+nanospan.load().calls) == {"wrapper"}
    server.end()


def test_mistakes_are_errors_and_nothing_is_printed(build, nanospan, instrumenter):
    lines = output_of(nanospan, instrumenter, "mistakes", make_program(build))
    expected = [
        "did you mean 'function'?",
        "needs a value",
        "takes no value",
        "is not a glob",
        "No such file",
        "cannot run ./missing",
        "no command",
        "cannot attach to process 2147483647",
        "by_pointer has no call",
        "did you mean 'scale'?",
        "--max-saves needs --last",
        "0 is not a process id",
        "at least 10ms",
        "handlers are called only by",
        "no command",
        "while it has one thread",
    ]
    assert len(lines) == len(expected)
    for line, words in zip(lines, expected):
        assert words in line
