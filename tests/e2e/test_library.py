"""libnanospan and its example, as installed."""

import re
from pathlib import Path

import pytest

from building import run_tool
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
    example = link(Path(__file__).parents[2] / "examples/slowest.c", compiler)
    nanospan.record(pipeline, "waits")
    output = nanospan.execute(example, "nanospan.data", "waits").stdout
    whole, *callees = (line.split() for line in output.splitlines())
    assert [callee[2] for callee in callees] == ["wait_for"] * 10
    assert int(whole[0]) > int(callees[-1][0]) > slept(50)
    refused = nanospan.execute(example, "nanospan.data", "wiats")
    assert refused.returncode == 1 and "did you mean 'waits'?" in refused.stderr
