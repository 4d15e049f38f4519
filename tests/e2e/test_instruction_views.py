"""The views of instruction traces, against programs' own tallies, callgrind and other readers."""

import json
import re
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

import readers
from building import require, run_tool, symbol_addresses
from exports import export, folded_weights, read_graph
from importing import START_TSC, convert, step
from pt_files import bundle_modules, write_thread_bundle
from pt_packets import Encoder, Style
from stepping import record_in_fixed_layout, single_step
from traces import Trace

sys.path.append(str(Path(__file__).parents[2]))
from bench import callgrind  # noqa: E402


def record(nanospan, *command, file="nanospan.data", options="", status=0):
    result = nanospan.run("record", "--instructions", "-o", file, *options.split(), "--", *command)
    assert result.returncode == status, result.stderr
    return result


def own_calls(nanospan, *command):
    """The trace with only the functions that the program tallied."""
    result = record(nanospan, *command)
    names = {
        name for pair in re.findall(r"^tally (\S+) (\S+)", result.stderr, re.M) for name in pair
    }
    only = [word for name in names - {"*"} for word in ("-f", name)]
    return Trace(nanospan.json("report"), nanospan.json("tree", *only), None, result)


def paths_of(tree):
    paths = {None: ()}
    for node in tree["nodes"]:
        paths[node["id"]] = (*paths[node["parent"]], node["name"])
        yield paths[node["id"]], node


@pytest.mark.parametrize("compiler", ["gcc -O2", "gcc -Os -static", "clang -O2"])
@pytest.mark.parametrize("scenario", ["siblings", "state_machine", "interpreter"])
def test_tail_calls(build, nanospan, compiler, scenario):
    trace = own_calls(nanospan, build("tail_jumps.c", compiler=compiler), scenario)
    trace.check_tallies()
    assert len(trace.nodes) < 200


@pytest.mark.parametrize("compiler", ["gcc -O0", "gcc -O2 -D_FORTIFY_SOURCE=2", "gcc -O2 -static"])
@pytest.mark.parametrize("scenario", ["nested_longjmp", "builtin_longjmp", "million_deep"])
def test_longjmp_and_recursion(build, nanospan, compiler, scenario):
    own_calls(nanospan, build("frames.c", "-pthread", compiler), scenario).check_tallies()


@pytest.mark.parametrize("compiler", ["g++ -O0", "g++ -O2", "g++ -O2 -static", "clang++ -O2"])
@pytest.mark.parametrize("scenario", ["nested", "through_library", "between_threads"])
def test_exceptions(build, nanospan, compiler, scenario):
    own_calls(nanospan, build("exceptions.cpp", "-pthread", compiler), scenario).check_tallies()


@pytest.mark.parametrize("compiler", ["g++ -O0", "g++ -O2", "g++ -O2 -static", "clang++ -O2"])
def test_landing_in_the_midst_of_a_recursion(build, nanospan, compiler):
    record(nanospan, build("landings.cpp", "-w", compiler))
    paths = paths_of(nanospan.json("tree", "--under", "main"))
    assert {path: node["calls"] for path, node in paths if path[-1] == "landed"} == {
        ("main", *[name] * 3, "landed"): 10 for name in ("throwing", "jumping")
    }


@pytest.mark.parametrize(
    "scenario",
    ["same_stack", "stack_in_data", "timer", "jump_out_of_hot_loop", "restart_after_fault"],
)
def test_signal_handlers(build, nanospan, scenario):
    own_calls(nanospan, build("signals.c"), scenario).check_tallies()


@pytest.mark.parametrize(
    "sources, flags", [("coroutines.c", ""), ("coroutines.c switch_stack.S", "-DOWN_SWITCH")]
)
@pytest.mark.parametrize(
    "scenario",
    ["stacks_in_data", "thousands", "reused_stacks", "nested", "between_threads"],
)
def test_coroutines(build, nanospan, sources, flags, scenario):
    trace = own_calls(nanospan, build(sources, flags), scenario)
    trace.check_tallies()
    assert len(trace.nodes) < 2000, "coroutines pile up under one another"


def test_a_window_has_the_callers_that_it_returns_into(build, nanospan):
    record(nanospan, build("descent.c"), options="--last 3ms")
    paths = dict(paths_of(nanospan.json("tree", "--under", "main")))
    deepest = ("main", *["descend"] * 4)
    assert max(paths, key=len) == (*deepest, "spin")
    assert paths[deepest]["calls"] == 0 and 0 < paths[(*deepest, "spin")]["calls"] < 3000000


def test_a_crash_shows_its_stack(build, nanospan):
    record(nanospan, build("descent.c"), "crash", status=128 + signal.SIGSEGV)
    (death,) = nanospan.json("replay", "--crash")["deaths"]
    assert [call["name"] for call in death["stack"][:5]] == [*["descend"] * 4, "main"]
    assert "replay --crash shows where" in nanospan.view("report")


@pytest.fixture
def calculator(build, nanospan):
    program = build("calculator.c")
    record(nanospan, program, status=3)
    return program


def code_in(nanospan, program):
    """By address. The PLT's is left out, as callgrind names no object for it."""
    return {
        instruction["address"]: instruction
        for function in nanospan.json("annotate", "*")["functions"]
        if function["module"] == program.name and not function["name"].endswith("plt")
        for instruction in function["code"]
    }


def test_instructions_ran_as_often_as_callgrind_says(nanospan, calculator):
    output = nanospan.directory / "callgrind.out"
    require("valgrind")
    nanospan.execute("valgrind", *callgrind.OPTIONS, f"--callgrind-out-file={output}", calculator)
    with output.open() as lines:
        theirs = callgrind.count_instructions(lines, str(calculator))
    ours = code_in(nanospan, calculator)
    once = [address for address in theirs if not ours[address]["mnemonic"].startswith("rep")]
    assert len(once) > 100
    assert [ours[at]["self_instructions"] for at in once] == [theirs[at] for at in once]
    unsized = {symbol_addresses(calculator)[name] for name in ("_init", "_fini")}
    assert all(any(0 <= at - start < 32 for start in unsized) for at in ours.keys() - theirs.keys())


def test_instructions_ran_as_often_as_they_were_stepped(build, nanospan):
    program = build("landings.cpp", "-w -no-pie")
    _, steps = single_step(build, nanospan, program, start="_start")
    record_in_fixed_layout(nanospan, program)
    ours = {at: row["self_instructions"] for at, row in code_in(nanospan, program).items()}
    stepped = Counter(step.rip for step in steps)
    assert ours == {at: stepped[at] for at in ours} and len(ours) > 100
    text = range(symbol_addresses(program)["main"], symbol_addresses(program)["_fini"])
    assert {at for at in stepped if at in text} <= ours.keys()


def test_lines_are_those_of_addr2line(nanospan, calculator):
    counts = {at: row["self_instructions"] for at, row in code_in(nanospan, calculator).items()}
    places = run_tool("addr2line", "-e", calculator, *map(hex, counts)).splitlines()
    expected = Counter()
    for place, count in zip(places, counts.values()):
        if found := re.match(r"(/.*):([1-9]\d*)", place):
            expected[found[1], int(found[2])] += count
    ours = Counter()
    for line in nanospan.json("report", "--by", "line")["lines"]:
        if line["module"] == calculator.name and line["file"]:
            ours[line["file"], line["line"]] += line["self_instructions"]
    assert ours == expected and len(ours) > 20


def test_annotate_shows_the_source_and_says_when_it_has_changed(build, nanospan):
    source = nanospan.directory / "sum.c"
    source.write_text("int main(void)\n{\n\tfor (volatile int i = 0; i < 1234; i++);\n}\n")
    run_tool("gcc", "-g", source, "-o", source.with_suffix(""))
    record(nanospan, "./sum")
    listing = nanospan.view("annotate", "main")
    assert "sum.c:3  for (volatile int i = 0; i < 1234; i++);" in listing
    assert re.search(r" 1,235 +[0-9a-f]+  jle ", listing)
    assert "Warning" not in listing

    (nanospan.directory / "moved").mkdir()
    moved = source.rename(nanospan.directory / "moved/sum.c")
    assert f"Could not read {source}" in nanospan.view("annotate", "main")
    run_tool("touch", "-d", "+1 minute", moved)
    listing = nanospan.view("annotate", "main", "--by", "line", "--source-dir", "moved")
    assert "    3      for (volatile" in listing and "newer than" in listing


def test_exports_are_weighted_in_instructions(nanospan, calculator):
    selves = Counter()
    for path, node in paths_of(nanospan.json("tree")):
        selves[path] += node["self_instructions"]
    assert folded_weights(export(nanospan, "folded")) == +selves

    (main,) = (row for row in nanospan.json("report")["functions"] if row["name"] == "main")
    own, total = main["self_instructions"], main["instructions"]
    top = readers.pprof(export(nanospan, "pprof"), "-top", "-nodefraction=0", "-nodecount=9999")
    assert re.search(rf"^ *{own} .* {total} +\S+%  main$", top, re.M)
    nodes, _, _ = read_graph(export(nanospan, "dot", "--under", "main"))
    assert int(nodes["main"]["total_instructions"]) == total
    sql = "select instructions, self_instructions as own from spans where name = 'main'"
    assert readers.duckdb(export(nanospan, "csv"), sql) == [{"instructions": total, "own": own}]
    for format, prefix in ("perfetto", "debug"), ("chrome", "args"):
        query = (
            f"extract_arg(arg_set_id, '{prefix}.instructions')",
            "from slice where name = 'main'",
        )
        assert readers.perfetto(export(nanospan, format), query) == [[[total]]]


def test_diff_finds_exactly_the_added_instructions(nanospan):
    source = nanospan.directory / "work.c"
    for name, turns in ("old", 100000), ("new", 103000):
        source.write_text(f'int main(void) {{ for (int i = {turns}; i; i--) __asm__("nop"); }}')
        run_tool("gcc", "-O1", source, "-o", "work", cwd=nanospan.directory)
        record(nanospan, "./work", file=name)
    rows = nanospan.json("diff", "old", "new")["functions"]
    (main,) = (row for row in rows if row["module"] == "work" and row["significant"])
    assert (main["name"], main["change"]) == ("main", "more")
    assert main["self"]["delta_instructions"] == 3 * 3000  # nop, sub and jne
    assert nanospan.run("diff", "old", "new", "--fail-above", "2%").returncode == 3
    assert nanospan.run("diff", "old", "new", "--fail-above", "4%").returncode == 0
    assert nanospan.run("diff", "new", "old", "--fail-above", "2%").returncode == 0


def test_dump_nests_each_recursive_call(build, nanospan):
    record(nanospan, build("landings.cpp", "-w", "g++ -O0 -g"))
    lines = nanospan.view("dump", "--calls").splitlines()
    depths = Counter()
    for line in lines:
        if found := re.match(r"( *)landings`(\w+)(\(\w*\))? at ", line):
            depths[found[2], len(found[1]) // 2] += 1
    (main,) = (depth for name, depth in depths if name == "main")
    for name in "throwing", "jumping":
        assert [depths[name, main + level] for level in range(1, 9)] == [10] * 7 + [0]
    assert depths["landed", main + 4] == 20


@pytest.fixture
def import_steps(build, nanospan, tmp_path):
    def import_steps(program, choose=lambda steps: steps, style=Style()):
        flow = step(build, tmp_path, program)
        packets = Encoder(style, START_TSC).run(choose(flow.steps)).data
        bundle = write_thread_bundle(tmp_path / "bundle", bundle_modules(flow), packets)
        convert(nanospan, bundle)
        return bundle

    return import_steps


def test_intel_pt_has_the_calls_of_a_recording(build, nanospan, import_steps):
    def own_paths():
        tree = nanospan.json("tree", "--under", "main")
        return {
            tuple(name for name in path if name in own): (node["calls"], node["self_instructions"])
            for path, node in paths_of(tree)
            if node["name"] in own
        }

    program = build("varied_flow.c")
    own = {name for name in symbol_addresses(program) if not name.startswith("_")}
    import_steps(program, style=Style(interrupt_rate=0.01))
    imported = own_paths()
    record(nanospan, program)
    assert imported == own_paths() and len(imported) > 5


def test_call_trees_are_those_of_lldb(nanospan, import_steps):
    """Without recursion, which it gets wrong. The trace starts in a callee."""
    require("lldb-22")
    source, program = nanospan.directory / "nest.c", nanospan.directory / "nest"
    source.write_text(
        "static inline __attribute__((always_inline)) int twice(int n) { return 2 * n; }\n"
        "int leaf(int n) { return n + 1; }\n"
        "int middle(int n) { int sum = leaf(n);\n sum += twice(sum);\n return leaf(sum) + 1; }\n"
        "int main(void) { int sum = middle(1);\n sum += middle(sum);\n return sum < 0; }\n"
    )
    run_tool("gcc", "-g", "-no-pie", source, "-o", program)
    symbols = symbol_addresses(program)

    def from_leaf(steps):
        own = [
            i for i, step in enumerate(steps) if symbols["leaf"] <= step.address < symbols["_fini"]
        ]
        first = next(i for i in own if steps[i].address == symbols["leaf"])
        return steps[first : next(i for i in range(first, len(steps)) if i not in own)]

    bundle = import_steps(program, from_leaf)

    def lldb(options):
        commands = f"trace load {bundle}", f"thread trace dump function-calls 1 {options}"
        output = run_tool("lldb-22", "-b", "-o", commands[0], "-o", commands[1])
        return output.rpartition("(lldb) ")[2].partition("\n")[2]

    assert nanospan.json("dump", "--calls") == json.loads(lldb("-j"))
    assert nanospan.view("dump", "--calls").strip() == lldb("").strip()
