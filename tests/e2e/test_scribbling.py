"""A program that writes over the memory that it shares with the recorder."""

import os

import pytest

from building import HEADERS

SEEDS = range(1, 1 + int(os.environ.get("NSP_TEST_SEEDS", 1)))
EVERYTHING = "--probes * --args * --loops * --blocks step --libcalls"
INCLUDE = f"-I{HEADERS.parent / 'src'}"
DAMAGED = "Records were damaged"


@pytest.fixture(scope="module")
def scribbler(build):
    return build("scribbler.c", INCLUDE)


def record(nanospan, scribbler, scenario, options="", seed=1):
    result = nanospan.run("record", *options.split(), "--", scribbler, scenario, str(seed))
    assert result.returncode == 0, result.stderr
    trace = nanospan.load(recording=result)
    assert trace.info["complete"]
    return trace


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "scenario, options",
    [
        ("records", ""),
        ("records", EVERYTHING),
        ("records", "--last 1h --probes *"),
        ("records", "--min-time 1us --txn step"),
        ("race", ""),
        ("race", EVERYTHING),
        ("ring", ""),
        ("threads", ""),
        ("threads", "--instructions"),
        ("requests", ""),
        ("header", ""),
        ("shrink", ""),
    ],
)
def test_the_trace_opens_and_tells_of_the_damage(nanospan, scribbler, scenario, options, seed):
    trace = record(nanospan, scribbler, scenario, options, seed)
    assert DAMAGED in trace.notes
    assert trace.stderr.count(DAMAGED.lower()) == 1
    # The timeline too can be read to its end, unless a forged log leads where no code does.
    notices = nanospan.json("report", "--depth", "3")["notices"]
    assert "--instructions" in options or not any("corrupt" in n["message"] for n in notices)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_trace_of_damaged_logs_opens(nanospan, scribbler, seed):
    trace = record(nanospan, scribbler, "logs", "--instructions", seed)
    assert trace.info["threads"][0]["instructions"] > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_forged_records_of_an_adapter(nanospan, build, seed):
    program = build("scribbler.c", f"{INCLUDE} -Wl,--no-as-needed -lgomp")
    trace = record(nanospan, program, "records", seed=seed)
    assert DAMAGED in trace.notes
    assert any(name.startswith("omp:") for name in trace.calls)  # It calls none of them.


def test_a_time_in_the_future_is_not_believed(nanospan, scribbler):
    trace = record(nanospan, scribbler, "future")
    assert DAMAGED in trace.notes
    trace.check_calls(step=500)
    assert trace.function("main")["max_ns"] < 3600e9  # The forged one is hours away.


@pytest.mark.parametrize("options", ["", "--instructions"])
def test_blocks_and_logs_that_vanish_are_replaced(nanospan, scribbler, options):
    trace = record(nanospan, scribbler, "famine", options)
    trace.check_calls(step=250 + 20 * 1250)
    assert DAMAGED not in trace.notes


@pytest.mark.parametrize("seed", SEEDS)
def test_its_table_of_trampolines_is_not_believed(nanospan, scribbler, seed):
    record(nanospan, scribbler, "regions", "--lib libm.so*", seed).check_calls(step=250)
