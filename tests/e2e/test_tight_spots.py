"""Hand-written assembly that needs each rung of the patcher's ladder, or must be left alone."""

import pytest

# The calls below the function that main calls 12 times, as callee: {caller: count}.
TRACEABLE = {
    "call_first": {"plus_one": {"call_first": 12}},
    "calls_only": {"plus_one": {"calls_only": 24, "call_first": 12}},
    "short_call_first": {"call_rsi": {"short_call_first": 12}, "plus_one": {"call_rsi": 12}},
    "return_address_kept": {"whence": {"return_address_kept": 12}},
    "call_through_stack": {"plus_one": {"call_stack_argument": 12}},
    "pinned_returns": {},
    "table_of_returns": {},
    "table_into_entry": {},
    "spin_at_entry": {},
    "loop_instructions": {"count_down": {"loop_instructions": 12}},
    "callee_pops": {
        "pop_argument": {"callee_pops": 24},
        "plus_one": {"pop_argument": 24, "callee_pops": 12},
    },
    "prefixed_returns": {},
    "conditional_tail": {"plus_one": {"conditional_tail": 6, "call_first": 6}},
    "relative_operands": {},
    "skip_lock_prefix": {},
    "first_entry": {},
    "second_entry": {},
    "shared_tail": {},
    "borrows_tail": {"shared_tail": {}},
    "no_size_or_unwind_entry": {},
}

HAZARDOUS = [
    "return_as_jump",
    "table_in_text",
    "constant_after_end",
    "before_padding_lookalike",
    "reads_padding_lookalike",
    "into_instruction",
    "is_read",
    "reads_code",
    "data_after_call",
    "computed_entry",
]

both_modes = pytest.mark.parametrize("options", ["", "--time-all"])


@pytest.fixture
def program(build):
    return build("tight_spots.c tight_spots.S", "-rdynamic")


@both_modes
@pytest.mark.parametrize("name", TRACEABLE)
def test_traced(nanospan, program, name, options):
    trace = nanospan.record(program, name, options=options)
    trace.check_callers({name: {"main": 12}, "afterwards": {"main": 12}, **TRACEABLE[name]})


@both_modes
@pytest.mark.parametrize("name", HAZARDOUS)
def test_traced_or_skipped_with_a_reason(nanospan, program, name, options):
    trace = nanospan.record(program, name, options=options)
    callers = {} if name in trace.skipped else {"main": 12}
    trace.check_callers({name: callers, "afterwards": {"main": 12}})


def test_skipped_functions_are_listed(nanospan, program):
    trace = nanospan.record(program, "is_read")
    assert trace.skipped["is_read"] in nanospan.view("report", "--skipped")
    assert "has no type" in trace.skipped["bare_label"]
    assert f"{len(trace.skipped)} skipped" in trace.stderr


# With -f, a thread's first event comes while the state under test is live.
@pytest.mark.parametrize("options", ["", "--time-all", "-f with_* -f bare_return"])
def test_registers_flags_and_red_zone_survive(build, nanospan, options):
    trace = nanospan.record(build("machine_state.c machine_state.S"), options=options)
    trace.check_calls(bare_return=4000, with_call=3000, with_jump=2000, with_red_zone=1000)
