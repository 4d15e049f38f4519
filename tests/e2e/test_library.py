"""libnanospan and its example, as installed."""

import re

import pytest

from building import ROOT, run_tool
from made_up_jobs import Host, Job
from traces import slept


def test_it_exports_the_headers_and_nothing_else(prefix):
    (library,) = prefix.glob("lib*/**/libnanospan.so")
    symbols = run_tool("nm", "-D", "--defined-only", library)
    names = "instrument", "record", "trace"
    header = "".join((prefix / f"include/nanospan/{n}.h").read_text() for n in names)
    assert set(re.findall(r" T (\w+)", symbols)) == set(
        re.findall(r"\b(nsp_\w+)(?<!_handler)\(", header)
    )


@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -x c++ -Wno-missing-field-initializers"])
def test_the_example_finds_the_slowest_call(nanospan, pipeline, link, compiler):
    example = link(ROOT / "examples/slowest.c", compiler)
    nanospan.record(pipeline, "waits")
    output = nanospan.execute(example, "nanospan.data", "waits").stdout
    whole, *callees = (line.split() for line in output.splitlines())
    assert [callee[2] for callee in callees] == ["wait_for"] * 10
    assert int(whole[0]) > int(callees[-1][0]) > slept(50)
    refused = nanospan.execute(example, "nanospan.data", "wiats")
    assert refused.returncode == 1 and "did you mean 'waits'?" in refused.stderr


def test_the_example_tells_apart_calls_that_touch(nanospan, link):
    """On a coarse clock, one call often ends in the step in which the next begins."""
    job = Job([Host()])
    for start, end, callee in (100, 200, "before"), (200, 900, "inside"), (900, 1000, "after"):
        job.lines[0][100].append(("enter", start, "handle"))
        job.call(0, start + 10, end - 10, callee)
        job.lines[0][100].append(("leave", end))
    job.write(nanospan)
    output = nanospan.execute(link(ROOT / "examples/slowest.c"), "nanospan.data", "handle").stdout
    assert [line.split()[2] for line in output.splitlines()[1:]] == ["inside"]
