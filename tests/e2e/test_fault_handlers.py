"""Handlers that judge a fault by its address see the program's own, and never a hook's."""

import pytest

SOURCE = "fault_handlers.c"


def test_stack_overflows_where_it_does_untraced(build, nanospan):
    trace = nanospan.record(build(SOURCE), "overflow")
    faults, entries = map(int, trace.stdout.split()[:2])
    # A call that overflows may have begun without counting itself.
    assert faults == 200 and 0 <= trace.calls["descend"] - entries <= faults


def test_other_events_that_find_no_stack_are_counted_as_lost(build, nanospan):
    program = build(SOURCE)
    result = nanospan.run("record", "--loops", "descend", "--", program, "overflow")
    assert result.stdout == nanospan.execute(program, "overflow").stdout != ""
    assert nanospan.load(recording=result).report["lost_events"] > 0


def test_arguments_that_find_no_stack_overflow_at_their_function(build, nanospan):
    result = nanospan.run("record", "--args", "descend", "--", build(SOURCE), "overflow")
    assert (result.returncode, result.stdout.split()[:1]) == (0, ["200"]), result.stderr


def test_stack_that_its_handler_grows_loses_no_call(build, nanospan):
    trace = nanospan.record(build(SOURCE), "growing_stack", options="--time-all")
    assert int(trace.stdout.split()[0]) >= 200
    trace.check_calls(descend=200 * 100, leaf=200 * 200)


@pytest.mark.parametrize("flags", ["", "-static"])
def test_moved_instruction_faults_at_its_own_address(build, nanospan, flags):
    trace = nanospan.record(build(SOURCE, flags), "moved_instructions", options="--time-all")
    trace.check_calls(load_twice=3, divide=1)


def test_program_finds_its_own_handlers_installed(build, nanospan):
    nanospan.record(build(SOURCE), "own_actions").check_calls(check_caller=2)


def test_a_signal_that_finds_no_stack_is_not_taken_for_a_hook_s_fault(build, nanospan):
    assert nanospan.record(build(SOURCE), "no_room_for_signals", options="-f leaf").calls["leaf"]
