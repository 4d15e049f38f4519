"""record --allocations, on a program whose heap calls are known."""

import csv
import ctypes.util
import io
import re

import pytest
from building import require, run_tool

REQUESTS = 50
# Of one request: allocations, bytes and frees, by the probe that ends the segment.
SEGMENTS = {
    "parsed": (1, 100, 1),
    "copied": (4, 150 + 5 + 10 + 200_000, 3),
    "built": (2, 64 + 1000, 2),
    "request:end": (0, 0, 0),
}
WHOLE = tuple(map(sum, zip(*SEGMENTS.values())))


def heap_of(figures):
    return figures["allocations"], figures["allocated_bytes"], figures["frees"]


def of_all_requests(each):
    return tuple(REQUESTS * figure for figure in each)


@pytest.mark.parametrize("options", [(), ("-f", "*"), ("--libcalls",), ("--lib", "libc.so")])
@pytest.mark.parametrize("flags", ["", "-static", "-O0"])
def test_each_segment_has_its_calls_and_bytes(nanospan, build, flags, options):
    program = build("heap_use.cpp", flags)
    nanospan.view("record", "--probes", "nanospan:*", "--allocations", *options, "--", program)
    (request,) = nanospan.json("txn")["transactions"]
    assert heap_of(request) == of_all_requests(WHOLE)
    assert {segment["to"]: heap_of(segment) for segment in request["segments"]} == {
        name: of_all_requests(each) for name, each in SEGMENTS.items()
    }


def test_a_chain_of_jumps_is_one_call(nanospan, build):
    nanospan.view("record", "--txn", "ends_in_delete", "--allocations", "--", build("heap_use.cpp"))
    assert heap_of(nanospan.json("txn")["transactions"][0]) == of_all_requests((2, 28, 2))


@pytest.mark.parametrize("name", ["jemalloc", "c_malloc_debug"])
def test_a_preloaded_allocator_counts_the_same(nanospan, build, name):
    library = ctypes.util.find_library(name)
    if not library:
        pytest.skip(f"lib{name} is not installed")
    command = ("env", f"LD_PRELOAD={library}", "MALLOC_CHECK_=3", build("heap_use.cpp"))
    nanospan.view("record", "--txn", "serve", "--allocations", "--", *command)
    assert heap_of(nanospan.json("txn")["transactions"][0]) == of_all_requests(WHOLE)


def test_the_text_and_the_csv_agree(nanospan, build):
    nanospan.view("record", "--txn", "serve", "--allocations", "--", build("heap_use.cpp"))
    assert re.search(r"350 +7\.00 +300 +6\.00 .* end to end", nanospan.run("txn").stdout)
    text = nanospan.run("export", "--transactions", "--format", "csv", "-o", "-").stdout
    rows = [tuple(map(int, heap_of(row))) for row in csv.DictReader(io.StringIO(text))]
    assert rows == [WHOLE] * REQUESTS


@pytest.mark.parametrize("options", [("-x", "free"), ("-t", "1ns"), ("--under", "serve")])
def test_a_filter_hides_no_heap_call(nanospan, build, options):
    nanospan.view("record", "--txn", "serve", "--allocations", "--", build("heap_use.cpp"))
    (serve,) = nanospan.json("txn", *options)["transactions"]
    assert heap_of(serve) == tuple(serve["count"] * figure for figure in WHOLE)


def test_none_differs_from_unknown(nanospan, build):
    def heap(*options):
        return heap_of(nanospan.json("txn", *options)["transactions"][0])

    nanospan.view("record", "--txn", "idle", "--allocations", "--", build("heap_use.cpp"))
    assert heap() == (0, 0, 0)
    assert heap("-d", "1") == (None, None, None)
    nanospan.view("record", "--txn", "idle", "--", build("heap_use.cpp"))
    assert heap() == (None, None, None)


def test_memcheck_counts_the_same(nanospan, build):
    require("valgrind")
    program = build("heap_use.cpp")
    nanospan.view("record", "--txn", "main", "--allocations", "--", program)
    log = nanospan.directory / "memcheck.log"
    run_tool("valgrind", f"--log-file={log}", program)
    found = re.search(r"usage: (\S+) allocs, \S+ frees, (\S+) bytes", log.read_text())
    calls, size = (int(figure.replace(",", "")) for figure in found.groups())
    (main,) = nanospan.json("txn", "-f", "main")["transactions"]
    # The C++ library makes one allocation before main.
    assert main["allocations"] == calls - 1
    assert 0 < size - main["allocated_bytes"] < 100_000


def test_options_that_drop_calls_are_refused(nanospan):
    result = nanospan.run("record", "--allocations", "--min-time", "1us", "--", "true")
    assert result.returncode != 0 and "--allocations" in result.stderr


def test_a_heap_function_that_cannot_be_timed_is_told_of(build, nanospan):
    trace = nanospan.record(build("untimed_allocator.c"), options="--allocations --txn main")
    assert "heap calls are undercounted: valloc" in trace.notes
