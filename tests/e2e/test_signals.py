"""Signal handlers that interrupt traced code, the hooks included, and may never return to it."""

import pytest


@pytest.mark.parametrize(
    "scenario", ["same_stack", "stack_in_data", "stack_in_frame", "stack_above_thread"]
)
def test_handler_is_a_child_of_what_it_interrupted(build, nanospan, scenario):
    trace = nanospan.record(build("signals.c"), scenario)
    trace.check_tallies()
    trace.check_callers(handler={"raise_here": 100})


@pytest.mark.parametrize("options", ["", "--time-all"])
@pytest.mark.parametrize(
    "scenario",
    [
        "timer",
        "timer_on_signal_stack",
        "timer_with_long_handler",
        "every_instruction",
        "every_instruction_on_signal_stack",
        "every_instruction_with_long_handler",
        "restart_after_fault",
    ],
)
def test_handler_interrupts_hooks(build, nanospan, scenario, options):
    nanospan.record(build("signals.c"), scenario, options=options).check_tallies()


@pytest.mark.parametrize(
    "scenario", ["jump_out_of_hot_loop", "jump_out_of_every_instruction", "survive_stack_overflow"]
)
def test_handler_jumps_out_of_hooks(build, nanospan, scenario):
    nanospan.record(build("signals.c"), scenario).check_tallies()


@pytest.mark.parametrize("linking", ["", "-static", "-static-libgcc -static-libstdc++"])
@pytest.mark.parametrize(
    "scenario",
    [
        "backtrace_at_every_instruction",
        "throw_at_every_instruction",
        "thread_exit_at_every_instruction",
        "asynchronous_cancel",
        "throw_from_fault",
    ],
)
def test_handler_unwinds_through_hooks(build, nanospan, scenario, linking):
    if "libgcc" in linking and ("exit" in scenario or "cancel" in scenario):
        pytest.skip("glibc loads a second unwinder, and the program aborts untraced too")
    program = build("unwinding.cpp", f"-fnon-call-exceptions {linking}")
    nanospan.record(program, scenario).check_tallies()
