"""The USDT probes that programs already have."""

import pytest

from building import run_tool
from probing import hits

PYTHON = "/usr/bin/python3"


def require_probes(nanospan, binary):
    if not nanospan.json("list", "--probes", binary)["probes"]:
        pytest.skip(f"{binary} was built without probes")


@pytest.mark.parametrize("flags, options", [("", ""), ("-no-pie", ""), ("-static", "-f main")])
def test_operands_of_every_form(nanospan, build, flags, options):
    program = build("usdt.S", flags, "gcc")
    trace = nanospan.record(program, options=f"--probes test:* {options}")
    data = {name: " ".join(data.values()) for name, data in hits(nanospan)}
    word = 0x1122334455668899
    assert data["test:registers"] == f"{word} {word % 2**32} -30567 153 136 -2 -2 2 2.5 1.5"
    assert data["test:constants"] == f"-5 {2**32} 255 8"
    assert data["test:memory"] == "100 100 -400 44 77 200"
    assert data["test:globals"] == "100 200 -400"
    thread, self, stack = map(int, data["test:places"].split())
    assert thread == self and stack % 16 == 8
    assert data["test:unreadable"] == "? ? 2 ? ?"
    assert (data["test:guarded"], data["test:crowded"]) == ("1", "3")
    assert trace.calls["test:guarded"] == 2
    assert trace.skipped == {"test:cramped": "no room for a jump at the probe"}


def test_a_semaphore_is_raised_only_for_its_own_probe(nanospan, build):
    trace = nanospan.record(build("usdt.S", "", "gcc"), options="--probes crowded")
    assert dict(trace.calls) == {"test:crowded": 1}


def test_python(nanospan):
    require_probes(nanospan, PYTHON)
    script = "import gc\n" + "\n" * 12343 + "def f(): gc.collect(1)\nfor _ in range(5): f()"
    trace = nanospan.record(PYTHON, "-S", "-c", script, options="--probes gc__* --probes audit")
    assert not trace.skipped and trace.calls["python:audit"]
    assert trace.calls["python:gc__start"] == trace.calls["python:gc__done"]
    generations = [data["arg1"] for name, data in hits(nanospan) if name == "python:gc__start"]
    assert generations.count("1") == 5


def test_the_cxx_library(nanospan, build):
    require_probes(nanospan, run_tool("g++", "-print-file-name=libstdc++.so.6").strip())
    other = build("probe_templates.cpp", "-c -DOTHER", name="other.o")
    nanospan.record(build("probe_templates.cpp", str(other)), options="--probes libstdcxx:*")
    (throw, thrown), (catch, caught) = hits(nanospan)
    assert (throw, catch) == ("libstdcxx:throw", "libstdcxx:catch") and thrown == caught
