"""Calls that do not end in a plain return: tail jumps, longjmp and exceptions. Deep recursion."""

import signal

import pytest

from traces import slept

TAIL_BUILDS = ["gcc -O2", "gcc -O2 -fno-plt", "gcc -Os -static", "clang -O2"]


@pytest.fixture(params=TAIL_BUILDS)
def tail_jumps(build, request):
    return build("tail_jumps.c", compiler=request.param)


@pytest.mark.parametrize(
    "scenario, sleeper",
    [
        ("sleep_direct", "doze"),
        ("sleep_chained", "doze_via"),
        ("sleep_called_by_pointer", "doze"),
        ("sleep_jumping_by_pointer", "doze_by_pointer"),
    ],
)
def test_function_owns_the_time_of_its_tail_jump(nanospan, tail_jumps, scenario, sleeper):
    trace = nanospan.record(tail_jumps, scenario)
    trace.check_tallies()
    sleeping, whole = (trace.function(name)["total_ns"] for name in (sleeper, scenario))
    assert sleeping >= slept(50)
    assert whole - sleeping >= slept(50), "the caller's own sleep is not the callee's"


@pytest.mark.parametrize("scenario", ["siblings", "state_machine"])
def test_tail_jumps_keep_their_callers(nanospan, tail_jumps, scenario):
    nanospan.record(tail_jumps, scenario).check_tallies()


@pytest.mark.parametrize("compiler", [name for name in TAIL_BUILDS if "static" not in name])
def test_callbacks_that_end_in_a_library_are_siblings(build, nanospan, compiler):
    nanospan.record(build("tail_jumps.c", compiler=compiler), "sorting").check_tallies()


def test_tail_calling_interpreter_does_not_nest_without_bound(nanospan, tail_jumps):
    trace = nanospan.record(tail_jumps, "interpreter")
    trace.check_tallies()
    trace.check_callers(
        op_triple={"interpreter": 1, "op_again": 199999},
        op_work={"op_triple": 200000},
        op_again={"op_work": 200000},
        op_stop={"op_again": 1},
    )
    assert sum(node["name"].startswith("op_") for node in trace.nodes) < 20


@pytest.mark.parametrize(
    "compiler", ["gcc -O0", "gcc -O2 -D_FORTIFY_SOURCE=2", "gcc -O2 -static", "clang -O2"]
)
@pytest.mark.parametrize("scenario", ["nested_longjmp", "large_frames"])
def test_unusual_frames(build, nanospan, compiler, scenario):
    nanospan.record(build("frames.c", "-pthread", compiler), scenario).check_tallies()


@pytest.mark.parametrize("compiler", ["gcc -O0", "gcc -O2", "clang -O2"])
def test_longjmp_that_no_library_call_gives_away(build, nanospan, compiler):
    trace = nanospan.record(build("frames.c", "-pthread", compiler), "builtin_longjmp")
    # The function that takes the address to come back to may be skipped for that.
    trace.check_tallies(lambda name: "main" if name in trace.skipped else name)


def test_time_after_longjmp_is_not_the_abandoned_frames(build, nanospan):
    trace = nanospan.record(build("frames.c"), "sleep_after_longjmp")
    assert trace.function("sleep_after_longjmp")["self_ns"] >= slept(50)


def test_recursion_a_million_deep_counts_its_time_once(build, nanospan):
    trace = nanospan.record(build("frames.c"), "million_deep")
    trace.check_tallies()
    assert slept(50) <= trace.function("dive")["total_ns"] <= trace.info["duration_ns"]


def test_irregular_recursion_a_million_deep(build, nanospan):
    nanospan.record(build("frames.c"), "million_deep_irregular").check_tallies()


@pytest.fixture(params=["g++ -O0", "g++ -O2", "g++ -O2 -static", "clang++ -O2"])
def exceptions(build, request):
    return build("exceptions.cpp", "-pthread", request.param)


@pytest.mark.parametrize("scenario", ["nested", "through_library", "between_threads"])
def test_exceptions(nanospan, exceptions, scenario):
    nanospan.record(exceptions, scenario).check_tallies()


def test_exceptions_through_a_traced_unwinder(build, nanospan):
    program = build("exceptions.cpp", "-pthread", "g++ -O2")
    nanospan.record(program, "nested", options="--lib *").check_tallies()


def test_time_in_a_handler_is_not_the_throwers(nanospan, exceptions):
    trace = nanospan.record(exceptions, "sleep_in_handler")
    catcher, thrower = (trace.function(name) for name in ("sleep_in_handler", "borrow"))
    assert catcher["total_ns"] - thrower["total_ns"] >= slept(50)


def test_uncaught_exception(nanospan, exceptions):
    trace = nanospan.record(exceptions, "uncaught", status=128 + signal.SIGABRT)
    trace.check_callers(borrow={"translate": 1, "borrow": 3}, raise_error={"borrow": 1})
