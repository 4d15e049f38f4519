"""record --instructions --under traces a function's calls, and --slowest keeps the slowest."""

import shutil
import signal

import pytest

from building import symbol_addresses
from stepping import addresses, dump, record, record_in_fixed_layout, renumber_pages, single_step


@pytest.fixture
def program(build):
    return build("chosen_calls.c", "-no-pie")


def steps_in_calls(steps, entry):
    frame = None
    for step in steps:
        if frame is None and step.rip == entry:
            frame = step.rsp
        if frame is not None and step.rsp > frame and step.rip >> 32 == 0:
            frame = None  # It is back in the program, as opposed to still in longjmp.
        if frame is not None:
            yield step.rip


def test_calls_equal_single_stepping(build, nanospan, program):
    _, steps = single_step(build, nanospan, program, "plain")
    result = record_in_fixed_layout(nanospan, program, "plain", options="--under chosen")
    assert " in 3 calls" in result.stderr
    expected = list(steps_in_calls(steps, symbol_addresses(program)["chosen"]))
    flow = addresses(dump(nanospan, "--forwards", "--all"))
    assert renumber_pages(flow) == renumber_pages(expected)


@pytest.mark.parametrize(
    "scenario, chosen, inside",
    [
        ("plain", 6, 3),
        ("children", 7, 7),
        ("code_changed_between", 5, 0),
        ("handler_set_outside", 3, 3),
    ],
)
def test_only_the_calls_are_traced(nanospan, program, scenario, chosen, inside):
    trace = record(nanospan, program, scenario, options="--under chosen")
    assert "missing" not in trace.notes
    calls = {name: trace.calls.get(name, 0) for name in ("chosen", "inside", "outside", "main")}
    assert calls == {"chosen": chosen, "inside": inside, "outside": 0, "main": 0}


def test_library_that_a_call_loads_is_hooked(build, nanospan, program):
    shutil.copy(build("chosen_calls.c", "-DPLUGIN -shared -fPIC"), nanospan.directory / "plugin.so")
    options = "--lib plugin.so --under chosen*"
    trace = record(nanospan, program, "library_loaded_inside", options=options)
    trace.check_calls(chosen=1, chosen_in_plugin=2)


def test_program_that_a_script_starts_is_hooked(nanospan, program):
    trace = record(nanospan, "sh", "-c", f"{program} plain; :", options="--under chosen")
    trace.check_calls(chosen=6)


def test_slowest_calls_are_kept_whole(nanospan, program):
    trace = record(nanospan, program, "uneven", options="--under chosen --slowest 2")
    trace.check_calls(chosen=2, inside=60_000_000)
    assert "slowest 2 of 1,200 calls" in trace.notes
    assert "next: nanospan replay --depth 1 --measure time" in trace.stderr


@pytest.mark.parametrize("options", ["", "--slowest 1"])
def test_first_call_of_a_thread_has_its_time(nanospan, program, options):
    trace = record(nanospan, program, "late_thread", options=f"--under chosen {options}")
    assert trace.function("chosen")["max_ns"] > 0.19e9


def test_call_that_a_longjmp_leaves_is_whole(nanospan, program):
    record(nanospan, program, "plain", options="--under chosen")
    shown = nanospan.run("txn", "--txn", "chosen").stdout
    assert "6 transactions" in shown and "incomplete" not in shown and "overhead" not in shown
    assert "An instruction trace has no probes" in nanospan.run("txn").stdout


@pytest.mark.parametrize("options", ["", "--under chosen", "--under chosen --slowest 1"])
def test_dump_shows_the_thread_that_aborted(nanospan, program, options):
    trace = record(nanospan, program, "thread_aborts", status=128 + signal.SIGABRT, options=options)
    assert "next: nanospan dump" in trace.stderr
    assert dump(nanospan, "--events", "--count", 1)[0]["signal"] == signal.SIGABRT
    trace.check_calls(nap=1, abort_if=1)
    deaths = nanospan.json("replay", "--crash")["deaths"]
    assert max(death["last_event_ns"] for death in deaths) > 0.1e9


def test_name_that_matches_nothing_leaves_an_empty_instruction_trace(nanospan, program):
    trace = record(nanospan, program, "plain", options="--under usleep --no-follow")
    assert "(add --lib), in a child (drop --no-follow)" in trace.stderr
    assert "holds no instructions" in trace.notes and "next:" not in trace.stderr
    assert "no more data" in nanospan.run("dump").stdout


@pytest.mark.parametrize("under", ["main", "[a-ln-z]*"])
@pytest.mark.parametrize(
    "source, scenario",
    [
        ("signals.c", "stack_above_thread"),
        ("signals.c", "timer_on_signal_stack"),
        ("signals.c", "survive_stack_overflow"),
        ("signals.c", "every_instruction"),
        ("threads.c", "raw_clone_sharing_memory"),
        ("coroutines.c", "between_threads"),
        ("processes.c", "vfork_and_exec"),
        ("processes.c", "exec_after_failures"),
        ("processes.c", "daemonize"),
        ("faults.c", "skipped"),
        ("confined.c", "thread_under_filter"),
        ("confined.c", "strict_mode"),
        ("confined.c", "no_clock"),
        ("confined.c", "own_gs_base"),
        ("changing_code.c", "under_another_thread"),
    ],
)
def test_programs_behave_as_they_do_alone(build, nanospan, source, scenario, under):
    trace = record(nanospan, build(source), scenario, options=f"--under {under}")
    assert trace.info["threads"][0]["instructions"] > 0


@pytest.mark.parametrize("scenario", ["backtrace_from_timer", "backtrace_at_every_instruction"])
def test_handler_unwinds_on_the_way_into_and_out_of_a_call(build, nanospan, scenario):
    program = build("unwinding.cpp", "-fnon-call-exceptions")
    record(nanospan, program, scenario, options="--under varied")


def test_crash_in_a_call_ends_at_its_instruction(build, nanospan):
    program = build("faults.c", "-no-pie")
    record(nanospan, program, "bad_store", status=128 + signal.SIGSEGV, options="--under bad_store")
    assert addresses(dump(nanospan, "--count", 1)) == [symbol_addresses(program)["at_bad_store"]]


def test_crash_outside_is_the_programs_own(build, nanospan):
    program = build("faults.c", "-no-pie")
    status = 128 + signal.SIGSEGV
    trace = record(
        nanospan, program, "after_default_is_restored", status=status, options="--under handle"
    )
    trace.check_calls(handle=1)
    assert "killed by a signal; next: nanospan report" in trace.stderr
    assert "No thread was in a traced call" in nanospan.run("replay", "--crash").stdout


def test_calls_after_a_gap_are_counted(build, nanospan):
    program = build("confined.c")
    trace = record(nanospan, program, "thread_under_filter", options="--under work")
    assert "calls that --under names ran untraced" in trace.notes


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--slowest 3", "needs --instructions and --under"),
        ("--instructions --slowest 3", "needs --instructions and --under"),
        ("--instructions --under f --slowest 0", "at least 1"),
        ("--instructions --under f --slowest 1 --last 1s", "only one"),
        ("--instructions --lib libc*", "where to find"),
        ("--instructions --loops f", "no other option"),
        ("--instructions --profile", "--profile"),
    ],
)
def test_options_that_do_not_fit_are_refused(nanospan, options, cause):
    result = nanospan.run("record", *options.split(), "--", "true")
    assert result.returncode and cause in result.stderr
