"""CPython, whose functions are frames of their own from version 3.12 on."""

import os
from collections import Counter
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
        if "inner" in stack and "Py_BytesMain" in stack:
            names = [name.split(" [")[0] for name in stack]
            chain = tuple(name for name in names[names.index("<module>") :] if name in OURS)
            counts[chain] = counts.get(chain, 0) + count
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
    assert not perf_map(pid).exists()


def test_the_interpreters_loop_counts_as_the_function_that_it_runs(nanospan, python):
    sample(nanospan, python, DEEP, "objects")
    rows = {row["name"]: row for row in nanospan.json("report")["functions"]}
    row = rows["Nested.__init__"]
    assert row["samples"] > 50 and row["self_samples"] > 10 and row["interpreted"]
    assert DEEP.read_text().splitlines()[row["line"] - 1].startswith("    def __init__")


@pytest.mark.parametrize(
    "before, after, variable", [([], ["-X", "perf"], ""), (["-BI"], [], "1")], ids=["script", "-I"]
)
def test_a_switch_that_python_does_not_heed_changes_nothing(
    nanospan, python, before, after, variable
):
    environment = {**os.environ, "PYTHONPERFSUPPORT": variable}
    sample(nanospan, python, *before, LAYERS, *after, env=environment)
    assert "inner" in totals(nanospan)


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


def test_a_tight_address_space_is_left_to_the_program(nanospan, python):
    result = sample(nanospan, "sh", "-c", 'ulimit -v 200000 && exec "$0" -c "print(42)"', python)
    assert result.stdout == "42\n" and "have no names: its address space" in result.stderr


def run_both_ways(nanospan, *command):
    alone = nanospan.execute(*command).stdout
    assert alone and sample(nanospan, *command).stdout == alone


def test_deep_recursion_works_and_frames_return_after_it(nanospan, python):
    run_both_ways(nanospan, python, DEEP, "recursion")
    counts = totals(nanospan)
    assert counts["before"] > 20 and counts["after"] > 20 and counts[LEFT_OUT] > 20
    assert "at_the_bottom" not in counts


def test_a_deep_thread_takes_no_frames_from_the_others(nanospan, python):
    sample(nanospan, python, DEEP, "neighbours")
    counts = totals(nanospan)
    assert counts["beside"] > 20 and counts["after"] > 20


def test_stacks_beyond_the_kernels_copy_have_their_own_callers(nanospan, python):
    sample(nanospan, python, DEEP, "swings")
    counts = Counter()
    for stack, count in stacks(nanospan):
        if "tip" in stack:
            callers = [name for name in stack if name in ("swings", "near", "far")]
            counts[(*callers, stack.count("swing")) if callers else "truncated"] += count
    assert counts.pop("truncated", 0) < 20
    assert counts.keys() == {("swings", "near", 141), ("swings", "far", 171)}


def test_only_distinct_functions_fill_the_table_and_the_rest_are_marked(nanospan, python):
    run_both_ways(nanospan, python, DEEP, "names")
    counts = totals(nanospan)
    assert counts["early"] > 20 and counts["(unnamed Python functions)"] > 20


@pytest.mark.parametrize("case", ["threads", "generators", "fork", "switches", "descriptors"])
def test_the_program_behaves_as_untraced(nanospan, python, case):
    run_both_ways(nanospan, python, DEEP, case)
