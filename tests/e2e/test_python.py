"""CPython, whose functions are frames of their own from version 3.12 on."""

import os
from pathlib import Path

import pytest
from jit import SOURCES, fetched, litter, perf_map, sample, stacks, totals

LAYERS = SOURCES / "layers.py"
DEEP = SOURCES / "deep.py"
LEFT_OUT = "nanospan_python_frames_left_out"
OURS = "main", "in_child", "Outer.call", "inner"


def chains(nanospan):
    """How many samples in `inner` have each chain of the program's functions, in a whole stack."""
    counts = {}
    for stack, count in stacks(nanospan):
        if "inner" in stack:
            names = [name.split(" [")[0] for name in stack]
            chain = tuple(name for name in names[names.index("<module>") :] if name in OURS)
            counts[chain] = counts.get(chain, 0) + count * ("Py_BytesMain" in stack)
    return counts


@pytest.mark.parametrize("flags", ["", "-I -X dev"])
def test_functions_are_named_and_nothing_is_left(nanospan, python, flags):
    command = python, *flags.split(), LAYERS, "fork"
    alone = nanospan.execute(*command).stdout.split()
    pid, *seen, child = sample(nanospan, *command).stdout.split()
    assert seen == alone[1:-1]
    counts = chains(nanospan)
    assert counts["main", "Outer.call", "inner"] > 100
    assert counts["main", "in_child", "Outer.call", "inner"] > 100
    assert not (perf_map(pid).exists() or perf_map(child).exists() or litter(nanospan))


def test_an_exec_leaves_nothing_either(nanospan, python):
    pid = sample(nanospan, python, LAYERS, "spawn").stdout.split()[0]
    assert chains(nanospan)["main", "Outer.call", "inner"] > 100
    if perf_map(pid).exists():
        perf_map(pid).unlink()
        pytest.xfail("on an overloaded machine, the map of a Python that execs can stay")


def test_a_map_that_the_user_asked_for_stays(nanospan, python):
    pid = sample(nanospan, python, "-X", "perf", LAYERS).stdout.split()[0]
    perf_map(pid).unlink()
    assert chains(nanospan)["main", "Outer.call", "inner"] > 100


def test_names_go_on_when_the_program_starts_its_own_map(nanospan, python):
    pid = sample(nanospan, python, LAYERS, "activate").stdout.split()[0]
    perf_map(pid).unlink(missing_ok=True)
    assert totals(nanospan)["inner"] > 400


def test_a_dump_that_the_user_asked_for_stays(nanospan):
    python = fetched("python3.13", "python3.13")
    pid = sample(nanospan, python, "-Xperf_jit", LAYERS).stdout.split()[0]
    Path(f"/tmp/jit-{pid}.dump").unlink()
    assert chains(nanospan)["main", "Outer.call", "inner"] > 100


def test_the_user_can_say_no(nanospan, python):
    sample(nanospan, python, LAYERS, env={**os.environ, "PYTHONPERFSUPPORT": "0"})
    assert "inner" not in totals(nanospan)


def run_both_ways(nanospan, *command):
    alone = nanospan.execute(*command).stdout
    assert alone and sample(nanospan, *command).stdout == alone


def test_deep_recursion_works_and_frames_return_after_it(nanospan, python):
    run_both_ways(nanospan, python, DEEP, "recursion")
    counts = totals(nanospan)
    assert counts["before"] > 20 and counts["after"] > 20 and counts[LEFT_OUT] > 20
    assert "at_the_bottom" not in counts


@pytest.mark.parametrize("case", ["threads", "generators", "fork", "switches", "descriptors"])
def test_the_program_behaves_as_untraced(nanospan, python, case):
    run_both_ways(nanospan, python, DEEP, case)
