"""`record --loops` and `--blocks`, against callgrind and against programs that count themselves."""

import csv
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from building import PROGRAMS, require
from generated_code import program_text, random_function

sys.path.append(str(Path(__file__).parents[2]))

from bench import callgrind, insides  # noqa: E402

SEEDS = int(os.environ.get("NSP_TEST_SEEDS", 6))
BOTH = "--loops * --blocks *"
KINDS = {"--loops *": ("loop",), "--blocks *": ("bb",), BOTH: ("loop", "bb")}


def against_callgrind(nanospan, program, options):
    require("valgrind")
    trace = nanospan.record(program, options=options)
    run = nanospan.execute("valgrind", *callgrind.OPTIONS, "--callgrind-out-file=counts", program)
    assert run.stdout == trace.stdout
    with open(nanospan.directory / "counts", errors="replace") as lines:
        profile = insides.parse_profile(lines, str(program))
    listing = nanospan.json("list", "--calls", "--loops", "--blocks", program)
    # Valgrind does not know that .init and .fini are part of the program.
    functions = listing["functions"]
    listing["functions"] = [row for row in functions if row["address"] in profile.runs]
    result = insides.compare(listing, trace.report, profile, KINDS[options])
    assert not result.differences
    if options == BOTH:
        parts = ((row, part) for row in functions for part in row["loops"] + row["basic_blocks"])
        refused = {
            f"{row['name']}:{part['name']}": part["reason"]
            for row, part in parts
            if part["reason"] and row["instrumentable"]
        }
        assert refused == {
            name: reason
            for name, reason in trace.skipped.items()
            if name.partition(":")[0] not in trace.skipped
        }
    return trace, result


BUILDS = [("gcc -O0", ""), ("gcc -O2", ""), ("gcc -O3 -funroll-loops", "-fno-pie -no-pie")]
BUILDS += [("gcc -Os", "-fcf-protection"), ("clang -O2 -w", "")]


@pytest.mark.parametrize("options", ["--loops *", BOTH])
@pytest.mark.parametrize("compiler, flags", BUILDS)
def test_compiled_code(nanospan, build, compiler, flags, options):
    _, result = against_callgrind(nanospan, build("loops.c", flags, compiler), options)
    assert result.loops >= 5 and not result.skipped


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_functions(nanospan, build, tmp_path, seed):
    random, count = Random(seed), 300
    functions = [random_function(random, number, count) for number in range(count)]
    source = tmp_path / "generated.S"
    source.write_text(program_text(functions, random.sample(range(count), count), 4))
    program = build(f"generated_main.c {source}", f"-I{PROGRAMS} {'-no-pie' * (seed % 2)}")
    _, result = against_callgrind(nanospan, program, list(KINDS)[seed % 3])
    assert result.loops + result.blocks > max(20, 2 * result.skipped)


@pytest.mark.parametrize("options", KINDS)
def test_flags_registers_and_the_red_zone_are_kept(nanospan, build, options):
    program = build("live_state.c live_state.S", f"-I{PROGRAMS}")
    trace, _ = against_callgrind(nanospan, program, options)
    assert {name.partition(":")[0] for name in trace.skipped} - {"_start"} == {
        "starts_with_syscall"
    }
    if "--loops" in options:
        assert trace.function("keeps_all:loop_1.1")["iterations"] == 3 * sum(range(40))
        assert trace.function("tangled:loop_1")["calls"] == 39
        assert "starts_with_syscall:loop_1" in trace.skipped


@pytest.fixture(params=["-O0", "-O2"])
def exits(request, build):
    return build("loop_exits.cpp", f"{request.param} -fno-tree-ch -fno-thread-jumps")


def counts_of(row):
    return row["calls"], row["iterations"]


# The caller of each case's last `after`, and of some other rows.
CASES = {
    "return": {},
    "tail": {"returns": {"jumps_away"}},
    "recursion": {"recurses:loop_1": {"recurses"}},
    "catch_inside": {"passes_throw": {"catches_inside:loop_1"}, "after": {"main"}},
    "catch_outside": {"after": {"catches_outside", "main"}},
    "longjmp": {"after": {"lands_outside", "main"}, "jumps_back": {"lands_outside:loop_1"}},
    "fault": {"after": {"survives_fault", "main"}},
    "coroutine": {"yields": {"resumes:loop_1"}, "after": {"main"}},
    "signals": {"returns": {"is_interrupted:loop_1"}, "after": {"main"}},
    "threads": {},
    "probe": {"turn": {"is_probed:loop_1"}},
    "exit": {},
}


@pytest.mark.parametrize("blocks", ["", "--blocks [!_]*"])
@pytest.mark.parametrize("case", CASES)
def test_a_loop_ends_however_it_is_left(nanospan, exits, case, blocks):
    probes = "--probes turn -f *" * (case == "probe")
    trace = nanospan.record(exits, case, options=f"--loops * {blocks} {probes}")
    expected = re.findall(r"^expect (\w+) (\d+) (\d+)", trace.stderr, re.M)
    assert expected
    for name, runs, iterations in expected:
        assert counts_of(trace.function(f"{name}:loop_1")) == (int(runs), int(iterations)), name
        assert set(trace.callers(f"{name}:loop_1")) == {name}
    assert {name: set(trace.callers(name)) for name in CASES[case]} == CASES[case]


def test_a_crash_loses_no_iteration(nanospan, exits):
    trace = nanospan.record(exits, "crash", options="--loops faults", status=139)
    assert counts_of(trace.function("faults:loop_1")) == (1, 12346)


@pytest.mark.parametrize("options, more", [("", 100000 - 3), ("--no-follow", 0)])
def test_a_child_goes_on_with_its_parents_loop(nanospan, exits, options, more):
    trace = nanospan.record(exits, "fork", options=f"--loops forks {options}")
    assert counts_of(trace.function("forks:loop_1")) == (1, 100001 + more)


@pytest.fixture
def program(build):
    """Its loops are numbered as in the source, and each tests its condition once more."""
    return build("loops.c", compiler="gcc -g -O0")


NEST = {"loop_1": (1, 11), "loop_1.1": (10, 210), "loop_1.2": (10, 410), "loop_2": (1, 21)}


def loops_in(rows):
    return {row["name"][5:]: counts_of(row) for row in rows if "iterations" in row}


def test_every_view_has_the_iterations(nanospan, program):
    trace = nanospan.record(program, options="--loops nest --blocks checked")
    assert loops_in(trace.report["functions"]) == loops_in(trace.nodes) == NEST
    assert trace.callers("leaf")["nest:loop_1.2"] == 400 and trace.calls["switches"] == 1
    assert trace.callers("nest:loop_1.2") == {"nest:loop_1": 10}
    assert trace.callers("checked:bb_1") == {"checked": 1}
    assert trace.function("nest:loop_2")["file"].endswith("loops.c")
    for view in "report", "tree":
        assert re.search(r" 10 +410 .*nest:loop_1\.2", nanospan.view(view, "--all"))
    for options in "-x leaf", "--from 1ns", "--under nest":
        assert loops_in(nanospan.json("report", *options.split())["functions"]) == NEST
    assert nanospan.view("replay").count("nest:loop_1.1() = 21 iterations") == 10

    nanospan.view("export", "--format", "chrome", "-o", "out.json")
    events = json.loads((nanospan.directory / "out.json").read_text())["traceEvents"]
    total = sum(event.get("args", {}).get("iterations", 0) for event in events)
    assert total == sum(iterations for _, iterations in NEST.values())
    nanospan.view("export", "--format", "csv", "-o", "out.csv")
    sums = Counter()
    with open(nanospan.directory / "out.csv") as file:
        for row in csv.DictReader(file):
            sums[row["name"]] += json.loads(row["result"] or "{}").get("iterations", 0)
    assert sums["nest:loop_1.2"] == 410 and "checked:bb_1" in sums
    assert "410 iterations" in nanospan.view("export", "--format", "dot", "-o", "/dev/stdout")


@pytest.mark.parametrize("options", ["--profile", "-t 1s", "--last 10s"])
def test_keeping_less_keeps_the_counts(nanospan, program, options):
    trace = nanospan.record(program, options=f"--loops nest {options}")
    assert loops_in(trace.report["functions"]) == NEST


def test_mangled_names(nanospan, build, tmp_path):
    source = tmp_path / "names.cpp"
    source.write_text("struct A { int operator+(int n) { while (n--); return 0; } };\n")
    source.write_text(source.read_text() + "int main() { return A() + 3; }")
    (tmp_path / "list").write_text("A::operator++loop_1\n")
    trace = nanospan.record(build(str(source), "-O0"), options="--functions-from list")
    assert trace.function("A::operator+:loop_1")["typed_name"] == "A::operator+(int):loop_1"


@pytest.mark.parametrize(
    "line, parts",
    [
        ("nest+outerloops", "loop_1 loop_2"),
        ("nest+loops", "loop_1 loop_1.1 loop_1.2 loop_2"),
        ("nest + loop_1.2, bb_1_s  # Extrae's", "loop_1.2 bb_1"),
        ("ne*+outerloops,loop_1.1\n!nest:loop_2", "loop_1 loop_1.1"),
    ],
)
def test_extraes_lines(nanospan, program, line, parts):
    (nanospan.directory / "list").write_text(f"checked\n{line}\n")
    trace = nanospan.record(program, options="--functions-from list")
    assert set(trace.calls) == {"checked", "nest", *(f"nest:{part}" for part in parts.split())}
    assert loops_in(trace.report["functions"]).items() <= NEST.items()
    assert "matched" not in trace.notes


@pytest.mark.parametrize("part", ["loop_0", "loop_1.", "bb_", "bb_1.2", "outerloop", "bb_1,,bb_2"])
def test_a_bad_part_is_refused(nanospan, part):
    (nanospan.directory / "list").write_text(f"main\nsolve+{part}\n")
    result = nanospan.run("record", "--functions-from", "list", "--", "true")
    assert result.returncode == 2 and "list:2:" in result.stderr and "outerloops" in result.stderr


def test_what_matches_nothing_is_named(nanospan, program):
    (nanospan.directory / "list").write_text("nest+loop_7\n")
    notes = nanospan.record(program, options="--functions-from list --loops nset").notes
    assert "'nest+loop_7' matched nothing" in notes
    assert re.search("--loops 'nset' matched no function.*nest", notes)
    assert "no loop" in nanospan.record(program, options="--loops leaf").notes


def test_the_trace_does_not_grow_with_the_iterations(nanospan, build, tmp_path):
    source = tmp_path / "long.c"
    source.write_text('int main() { for (long i = 0; i < 5000000000; i++) __asm__(""); }')
    result = nanospan.run("record", "--loops", "main", "--", build(str(source)))
    assert result.returncode == 0
    assert counts_of(nanospan.load().function("main:loop_1")) == (1, 5_000_000_000)
    assert (nanospan.directory / "nanospan.data").stat().st_size < 100_000


def test_no_iteration_is_counted_into_the_programs_own_segment(nanospan, build):
    trace = nanospan.record(build("segment.c"), options="--loops spin")
    assert trace.calls["spin:loop_1"] == 1 and "took the GS register" in trace.notes
