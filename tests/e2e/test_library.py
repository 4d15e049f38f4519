"""libnanospan and its example, as installed."""

import os
import re
from pathlib import Path

import pytest

from building import run_tool
from traces import slept


@pytest.fixture(scope="module")
def prefix(request, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run_tool(
        "cmake", "--install", request.config.getoption("nanospan").parents[1], "--prefix", prefix
    )
    return prefix


def test_it_exports_the_headers_and_nothing_else(prefix):
    (library,) = prefix.glob("lib*/**/libnanospan.so")
    symbols = run_tool("nm", "-D", "--defined-only", library)
    header = "".join((prefix / f"include/nanospan/{n}.h").read_text() for n in ("record", "trace"))
    assert set(re.findall(r" T (\w+)", symbols)) == set(re.findall(r"\b(nsp_\w+)\(", header))


@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -x c++ -Wno-missing-field-initializers"])
def test_the_example_finds_the_slowest_call(nanospan, pipeline, prefix, compiler):
    (description,) = prefix.glob("**/nanospan.pc")
    libraries = description.parents[1]
    flags = run_tool("pkg-config", "--cflags", "--libs", description).split()
    if "libasan" in run_tool("ldd", libraries / "libnanospan.so"):
        flags.append("-fsanitize=address,undefined")
    source = Path(__file__).parents[2] / "examples/slowest.c"
    example = nanospan.directory / "slowest"
    run_tool(*compiler.split(), "-Wall", "-Wextra", "-Werror", source, "-o", example, *flags)
    environment = {**os.environ, "LD_LIBRARY_PATH": str(libraries)}

    nanospan.record(pipeline, "waits")
    output = nanospan.execute(example, "nanospan.data", "waits", env=environment).stdout
    whole, *callees = (line.split() for line in output.splitlines())
    assert [callee[2] for callee in callees] == ["wait_for"] * 10
    assert int(whole[0]) > int(callees[-1][0]) > slept(50)
    refused = nanospan.execute(example, "nanospan.data", "wiats", env=environment)
    assert refused.returncode == 1 and "did you mean 'waits'?" in refused.stderr
