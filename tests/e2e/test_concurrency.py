"""Threads and coroutines."""

import pytest

from traces import slept

SWITCHES = {
    "ucontext": ("coroutines.c", ""),
    "ucontext-static": ("coroutines.c", "-static"),
    "assembly": ("coroutines.c switch_stack.S", "-DOWN_SWITCH"),
    "assembly-O0": ("coroutines.c switch_stack.S", "-DOWN_SWITCH -O0"),
}


@pytest.mark.parametrize("switch", SWITCHES)
@pytest.mark.parametrize(
    "scenario",
    [
        "stacks_in_data",
        "stacks_in_frame",
        "small_adjacent_stacks",
        "thousands",
        "reused_stacks",
        "nested",
        "between_threads",
        "outliving_threads",
    ],
)
def test_coroutines_keep_their_own_frames(build, nanospan, scenario, switch):
    trace = nanospan.record(build(*SWITCHES[switch]), scenario)
    trace.check_tallies()
    assert len(trace.nodes) < 2000, "coroutines pile up under one another"


@pytest.mark.parametrize("scenario", ["outrun_the_recorder", "crowd", "succession"])
def test_many_threads(build, nanospan, scenario):
    nanospan.record(build("threads.c"), scenario).check_tallies()


@pytest.mark.parametrize("compiler", ["gcc", "gcc -static", "musl-gcc", "musl-gcc -static"])
@pytest.mark.parametrize(
    "scenario",
    ["key_destructors", "main_thread_ends_first", "raw_clone_thread", "raw_clone_sharing_memory"],
)
def test_unusual_threads(build, nanospan, scenario, compiler):
    nanospan.record(build("threads.c", "-O2 -pthread", compiler), scenario).check_tallies()


def test_each_thread_has_its_own_tree(build, nanospan):
    trace = nanospan.record(build("threads.c"), "named")
    for thread in trace.info["threads"]:
        nodes = nanospan.json("tree", "--thread", str(thread["tid"]))["nodes"]
        assert sum(node["calls"] for node in nodes) == thread["calls"]
        assert ("main" in {node["name"] for node in nodes}) == (thread["tid"] == thread["pid"])


def test_threads_are_listed_and_their_times_summed(build, nanospan):
    trace = nanospan.record(build("threads.c"), "named")
    threads = trace.info["threads"]
    assert sorted(thread["name"] for thread in threads) == ["reader", "threads", "writer"]
    assert len({thread["tid"] for thread in threads}) == 3
    assert len({thread["pid"] for thread in threads}) == 1
    assert trace.function("sleep_under_name")["total_ns"] >= slept(100)
