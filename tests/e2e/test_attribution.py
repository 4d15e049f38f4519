"""Time and calls go to the function that they belong to."""

import shutil

import pytest

from traces import MS, slept


@pytest.fixture
def record(build, nanospan):
    return lambda *arguments, **options: nanospan.record(
        build("attribution.c"), *arguments, **options
    )


def test_variable_length_arrays_are_no_stack_switch(record):
    trace = record("outer_array")
    trace.check_callers(inner_array={"outer_array": 1}, rest={"inner_array": 1})
    assert trace.function("inner_array")["total_ns"] >= slept(30)


@pytest.mark.parametrize("options", ["-x relay", "-f hand_over -f rest"])
def test_tail_call_through_an_untraced_function(record, options):
    trace = record("hand_over", options=options)
    trace.check_callers(rest={"hand_over": 1})
    assert trace.function("hand_over")["total_ns"] >= slept(30)


def test_handler_belongs_to_a_coroutine_that_has_yet_to_switch(record):
    record("signal_in_coroutine").check_callers(on_user_signal={"signalled_then_yields": 1})


@pytest.mark.parametrize("options", ["", "-x fork"])
def test_jump_to_fork_ends_in_the_child_too(record, options):
    trace = record("fork_by_jump", options=options)
    assert trace.function("fork_by_jump")["self_ns"] >= slept(600)


def test_crashed_child_ends_before_it_is_collected(record):
    trace = record("reaped_late")
    crashed, parent = (
        thread for thread in sorted(trace.info["threads"], key=lambda t: t["end_ns"])
    )
    assert parent["end_ns"] - crashed["end_ns"] >= 500 * MS


@pytest.mark.parametrize("options", [[], ["--budget", "90%"]])
def test_library_that_is_overwritten_keeps_its_names(build, nanospan, tmp_path, options):
    plugin = shutil.copy(build("hot_reload.c", "-DPLUGIN -shared -fPIC"), tmp_path / "libhot.so")
    command = [
        nanospan.executable,
        "record",
        "--lib",
        "libhot",
        *options,
        "--",
        build("hot_reload.c"),
        plugin,
    ]
    assert nanospan.execute(*command).returncode == 0
    nanospan.load().check_calls(plugin_step=1)


def test_program_run_through_the_loader(build, nanospan):
    trace = nanospan.record("/lib64/ld-linux-x86-64.so.2", build("attribution.c"), "hand_over")
    trace.check_callers(rest={"relay": 1})


def test_bound_of_a_wait_covers_the_overhead_of_the_child(record):
    trace = record("wait_for_busy_child")
    waiter = trace.function("await")
    child = max(trace.info["threads"], key=lambda thread: thread["calls"])
    assert waiter["error_ns"] >= min(child["overhead_ns"], waiter["total_ns"])
    assert "forked child's time" in trace.notes
