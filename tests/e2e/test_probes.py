"""<nanospan/probe.h>, and the options that turn probes and transactions on."""

import re
import struct

import pytest

from building import PROGRAMS, run_tool
from probing import hits, line_of

STRICT = "-Wall -Wextra -Wshadow -Wconversion -Wpedantic -Werror -pthread"
COLLECT = "-ffunction-sections -Wl,--gc-sections"

ORDER = {"order:begin": 3, "order:end": 3}
JOB = {"job:begin": 1, "job:suspend": 1, "job:resume": 1, "job:end": 1}
BLOCK = {"block:begin": 3, "block:end": 3}
HITS = dict(ORDER | JOB | BLOCK, parsed=3, inlined=6, late=2, values=1, narrow=1, once=1)


@pytest.fixture
def program(build):
    return build("probes.c", "-DLOADS")


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -O0 -std=c99",
        f"gcc -O3 -flto {COLLECT}",
        "gcc -Os -static -s",
        "gcc -O2 -no-pie -fcf-protection -masm=intel",
        "g++ -O0 -std=c++11",
        "clang -O0 -s",
        f"clang -O2 -flto -fuse-ld=lld {COLLECT}",
        "clang++ -O2 -xc++",
    ],
)
def test_every_macro_under_every_compiler(nanospan, build, compiler):
    trace = nanospan.record(build("probes.c", STRICT, compiler), options="--probes *")
    assert (dict(trace.calls), trace.skipped) == (HITS, {})
    assert len(trace.report["functions"]) == len(HITS), "copies share a row"
    found = hits(nanospan)
    assert [name for name, _ in found[8:15]] == (
        "order:begin parsed inlined block:begin block:end inlined order:end".split()
    )
    assert [data["n % 2"] for name, data in found if name == "inlined"] == list("011001")
    data = dict(found)
    assert data["values"] == {
        "-three": "-3",
        "UINT64_MAX": str(2**64 - 1),
        "three / 2.0": "1.5",
        "(void *)0x1234": "0x1234",
    }
    assert list(data["narrow"].values()) == ["-3", "5", "0.1", "44"]
    assert data["once"] == {"++evaluated": "1", "sizeof(int (*)(int, int))": "8"}
    assert data["job:resume"] == {"job": "0x77"}


@pytest.mark.parametrize(
    "compiler",
    [f"g++ -O0 {COLLECT}", "g++ -O2 -flto", f"clang++ -O1 -fuse-ld=lld {COLLECT}"],
)
def test_templates_and_inline_functions_of_two_files(nanospan, build, compiler):
    other = build("probe_templates.cpp", "-c -DOTHER", compiler, "other.o")
    program = build("probe_templates.cpp", f"{STRICT} {other}", compiler)
    trace = nanospan.record(program, options="--probes nanospan:*")
    assert dict(trace.calls) == {"stored": 4, "kinds": 1, "guard:begin": 2, "guard:end": 2}
    found = hits(nanospan)
    assert [data["value"] for name, data in found if name == "stored"] == ["1", "2.5", "3", "4"]
    assert list(dict(found)["kinds"].values()) == ["-2", "1", "NULL", "0.1"]


def test_a_probe_that_is_off_is_one_nop_and_a_usdt_note(nanospan, build, program):
    code = run_tool("objdump", "-d", "--disassemble=never_called", program)
    assert re.findall(r":\t[0-9a-f ]+\t(\w+)", code) == ["nopl", "mov", "ret"]
    assert "\t0f 1f 44 00 00 " in code
    assert re.search(r"Provider: nanospan\s+Name: order__begin", run_tool("readelf", "-n", program))
    assert not set(nanospan.record(program).calls) & set(HITS)

    disabled = build("probes.c", f"{STRICT} -DNSP_DISABLE")
    assert "stapsdt" not in run_tool("readelf", "-n", disabled)
    assert nanospan.execute(disabled).stdout == "0\n"


@pytest.mark.parametrize("compiler", ["gcc -O2", f"clang -O2 -fuse-ld=lld {COLLECT}"])
def test_gdb_stops_at_a_probe_and_reads_its_data(build, compiler):
    program = build("probes.c", STRICT, compiler)
    commands = ["break -probe-stap nanospan:values", "run", "print $_probe_arg0"]
    commands.append("print/x $_probe_arg2")
    output = run_tool("gdb", "-nx", "-batch", *(f"-ex={line}" for line in commands), program)
    assert "$1 = -3\n" in output and f"$2 = 0x{struct.pack('>d', 1.5).hex()}\n" in output


@pytest.mark.parametrize(
    "glob, expected",
    [
        ("parsed", {"parsed": 3}),
        ("nanospan:late", {"late": 2}),
        ("job", JOB),
        ("block", BLOCK),
        ("order:end", {"order:end": 3}),
        (f"programs/probes.c:{line_of('(inlined')}", {"inlined": 6}),
        ("probes.c:*", HITS),
        ("pro*", {}),
        ("order -x *:end", {"order:begin": 3}),
    ],
)
def test_ways_to_name_a_probe(nanospan, program, glob, expected):
    assert dict(nanospan.record(program, options=f"--probes {glob}").calls) == expected


def test_a_glob_that_matches_nothing_is_told(nanospan, program):
    trace = nanospan.record(program, options="--probes prased --begin oder --end late --txn handel")
    assert "--probes 'prased' matched no probe; did you mean 'parsed'?" in trace.notes
    assert "--begin 'oder' matched no probe; did you mean 'order'?" in trace.notes
    assert "--txn 'handel' matched no function; did you mean 'handle'?" in trace.notes


def test_probes_nest_under_traced_functions(nanospan, program):
    trace = nanospan.record(program, options="--probes * -f handle")
    assert dict(trace.calls) == dict(HITS, handle=3)
    trace.check_callers(parsed={"handle": 3}, late={"handle": 2}, values={None: 1})
    trace = nanospan.record(program, options="--probes * --libcalls")
    trace.check_calls(HITS, pthread_create=1)
    trace.check_callers(late={"scoped": 2}, values={"main": 1})
    row = trace.function("late")
    assert (row["file"], row["line"]) == (str(PROGRAMS / "probes.c"), line_of("(late)"))


@pytest.mark.parametrize(
    "options, more", [("", {}), ("--lib libplug.so -f plug_in", {"plug_in": 2})]
)
def test_probes_of_a_library_that_is_loaded_twice(nanospan, build, program, options, more):
    library = build("probes.c", "-DLIBRARY -shared -fPIC", name="libplug.so")
    trace = nanospan.record(program, library, options=f"--probes plugged {options}")
    assert dict(trace.calls) == dict(more, plugged=2)
    assert hits(nanospan) == [("plugged", {"n": "0"}), ("plugged", {"n": "1"})]


def test_txn_traces_that_function_alone(nanospan, program):
    trace = nanospan.record(program, options="--txn scoped")
    assert dict(trace.calls) == {"scoped": 3} and "next: nanospan txn" in trace.stderr


def test_begin_and_end_turn_their_probes_on(nanospan, program):
    trace = nanospan.record(program, options="--begin parsed --end block:end")
    assert dict(trace.calls) == {"parsed": 3, "block:end": 3}
    assert "next: nanospan txn" in trace.stderr


@pytest.mark.parametrize(
    "options, message",
    [
        ("--begin a", "each --begin needs an --end"),
        ("--begin a --end a", "'a' already begins or ends a transaction"),
        ("--probes a,b", "'a,b' is a list; repeat the option"),
        ("--txn f --profile", "--profile keeps no timeline"),
    ],
)
def test_options_that_conflict(nanospan, options, message):
    result = nanospan.run("record", *options.split(), "--", "true")
    assert result.returncode == 2 and message in result.stderr


def test_data_stay_with_their_probes_amid_signals_and_threads(nanospan, build):
    program = build("probe_storm.c")
    result = nanospan.run("record", "--probes", "*", "--", program)
    assert result.returncode == 0, result.stderr
    trace = nanospan.load()
    trace.check_sound()
    assert dict(trace.calls) == {"worked": 60_000, "rested": 8574, "signalled": int(result.stdout)}
    rows = re.findall(r"@ (\w+)\((.+)\)", nanospan.view("replay"))
    assert len(rows) == trace.calls["worked"] + trace.calls["signalled"]
    for name, data in rows:
        a, b, c = (int(datum.split("=")[1]) for datum in data.split(", "))
        assert (b, c) == ((a + 1, a + 2) if name == "worked" else (-a, 7))


@pytest.mark.parametrize("view", ["report", "tree"])
def test_views_say_that_they_are_probes(nanospan, build, view):
    nanospan.record(build("probes.c"), options="--probes parsed")
    text = nanospan.view(view)
    assert "3 probe hits in 1 thread" in text and "counted" not in text
    assert "^  parsed" in text and "^ a probe" in text
    nanospan.record(build("probes.c"), options="--probes parsed -f handle")
    assert "6 calls and probe hits in" in nanospan.view(view)


@pytest.mark.parametrize("keeping", ["", "--last 10s"])
def test_a_trace_of_probes_alone_owns_up_to_their_overhead(nanospan, build, keeping):
    trace = nanospan.record(build("probes.c"), options=f"--probes * {keeping}")
    assert 0 < trace.report["overhead_ns"] <= trace.report["traced_ns"]
    assert "overhead 0 ns" not in trace.stderr
