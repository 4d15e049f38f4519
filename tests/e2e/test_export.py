"""Each export format, as its real reader sees it."""

import csv
import json
import os
import re
from collections import Counter

import pytest

pytest.register_assert_rewrite("exports", "readers")

import readers  # noqa: E402
from building import run_tool  # noqa: E402
from exports import (  # noqa: E402
    TIMELINES,
    check_export,
    check_timeline,
    each_format,
    export,
    folded_weights,
    notices_in,
    read_graph,
)

each_timeline = pytest.mark.parametrize("format", TIMELINES)
each_viewer = pytest.mark.parametrize("format", ["perfetto", "chrome"])

# Each symbol, and how an export must spell it.
ODD_NAMES = {
    b'say "hi", \\N &amp;': 'say "hi", \\N &amp;',
    b"</script><b>": "</script><b>",
    b"two\nlines\r": "two\\x0alines\\x0d",
    b"=cmd|' /C calc'!A0": "=cmd|' /C calc'!A0",
    b"bad\xff\xc3": "bad\\xff\\xc3",
    b"a;b 12": "a;b 12",
    b"\t-1": "\\x09-1",
    "größe".encode(): "größe",
}
ODD_THREADS = {b"+1": "+1", b'@"x\n\xfe': '@"x\\x0a\\xfe'}


@pytest.fixture
def exported(build):
    return build("exported.c")


@each_format
@pytest.mark.parametrize("options", ["", "--raw", "--under import -x parse_field -d 3"])
def test_rows_and_totals_agree_with_the_views(nanospan, pipeline, format, options):
    nanospan.record(pipeline, "rows")
    check_export(nanospan, format, *options.split())


@each_format
def test_calls_cut_by_a_range_do_not_count_again(nanospan, pipeline, format):
    nanospan.record(pipeline, "waits")
    events = nanospan.json("replay", "-f", "wait_for")["events"]
    starts = [event["time_ns"] for event in events if event["kind"] == "enter"]
    options = f"--from {starts[2] + 500_000}ns --to {starts[6] + 500_000}ns -t 1us".split()
    check_export(nanospan, format, *options)


@each_format
def test_deep_recursion_and_long_runs_of_leaves(nanospan, exported, format):
    nanospan.record(exported, "deep")
    check_export(nanospan, format)


@each_timeline
@pytest.mark.parametrize(
    "source, scenario",
    [
        ("threads.c", "crowd"),
        ("coroutines.c switch_stack.S", "between_threads"),
        ("processes.c", "fork_and_exec"),
        ("processes.c", "exec_from_thread"),
        ("scheduling.c", "hops"),
    ],
)
def test_threads_processes_and_coroutines(nanospan, build, format, source, scenario):
    if scenario == "hops" and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is only one CPU")
    nanospan.record(build(source), scenario)
    check_timeline(nanospan, format, *["-x", "unit"] * (scenario == "crowd"))


@each_viewer
def test_threads_that_share_a_tid_keep_their_own_names(nanospan, pipeline, format):
    nanospan.record("/bin/sh", "-c", f"exec {pipeline} rows")
    (rows,) = readers.perfetto(
        export(nanospan, format, "-d", "2"),
        (
            "process.name, thread.name",
            """from slice join thread_track on track_id = thread_track.id
               join thread using (utid) join process using (upid) group by utid order by min(ts)""",
        ),
    )
    names = [(process, thread.split(" (tid")[0]) for process, thread in rows]
    assert names == [("pipeline", "sh"), ("pipeline", "pipeline")]


@pytest.mark.parametrize("format", ["pprof", "folded", "dot"])
def test_profile_has_all_but_a_timeline(nanospan, pipeline, format):
    nanospan.record(pipeline, "rows", options="--profile")
    check_export(nanospan, format)


@each_format
def test_cut_off_trace_warns_in_the_file_and_on_stderr(nanospan, pipeline, tmp_path, format):
    nanospan.view("record", "--", pipeline, "maze")
    content = (tmp_path / "nanospan.data").read_bytes()
    (tmp_path / "cut").write_bytes(content[: len(content) // 2])
    options = "cut", "-d", "3"
    check_export(nanospan, format, *options)
    notices = {each["kind"]: each["message"] for each in nanospan.json("tree", *options)["notices"]}
    result = nanospan.run("export", *options, "--format", format, "-o", "out")
    assert f"warning: {notices['cut_off']}" in result.stderr
    said = result.stderr if format in ("csv", "folded") else notices_in(tmp_path / "out", format)
    assert notices["cut_off"] in said and notices["filtered"] in said


@each_format
def test_empty_trace(nanospan, pipeline, format):
    nanospan.record(pipeline, "rows", options="-f maze --no-sched")
    if format == "folded":  # flamegraph.pl draws an error for that.
        assert export(nanospan, format).read_text() == ""
    else:
        check_export(nanospan, format)


def record_odd_names(nanospan, exported, plain_calls):
    renames = [b"--redefine-sym=odd%d=%s" % pair for pair in enumerate(ODD_NAMES)]
    run_tool("objcopy", *renames, exported, nanospan.directory / "-odd")
    nanospan.record("./-odd", "names", str(plain_calls), *ODD_THREADS, options="--no-sched")


@each_viewer
def test_odd_names_in_perfetto(nanospan, exported, format):
    record_odd_names(nanospan, exported, 1)
    path = export(nanospan, format)
    names, threads = readers.perfetto(
        path, ("name", "from slice where depth = 1"), ("name", "from thread")
    )
    assert Counter(name for (name,) in names) >= Counter(list(ODD_NAMES.values()) * 2)
    assert {name for (name,) in threads} >= set(ODD_THREADS.values())
    if format == "chrome":
        json.loads(path.read_bytes().decode())


def test_odd_names_stay_text_in_csv(nanospan, exported):
    record_odd_names(nanospan, exported, 50_000)
    path = export(nanospan, "csv")
    rows = readers.duckdb(path, "select distinct name, thread_name, module from spans where thread")

    def inert(name):
        return "'" + name if name[0] in "=+-@" else name

    assert {tuple(row.values()) for row in rows} == {
        (inert(name), inert(thread), "'-odd")
        for name in (*ODD_NAMES.values(), "under_name")
        for thread in ODD_THREADS.values()
    }
    with path.open(newline="", encoding="utf-8") as file:
        header, *cells = csv.reader(file, strict=True)
    assert {len(row) for row in cells} == {len(header)}
    assert not any(cell.startswith(tuple("=+-@\t\r")) for row in cells for cell in row)
    assert path.read_bytes().count(b"\r\n") == path.read_bytes().count(b"\n") == len(cells) + 1


def test_odd_names_in_profiles(nanospan, exported):
    record_odd_names(nanospan, exported, 1)
    names = set(ODD_NAMES.values())
    calls = readers.pprof_top(export(nanospan, "pprof"), "calls")
    assert {name: calls.get(name) for name in names} == dict.fromkeys(names, (2, 2))
    assert names <= set(read_graph(export(nanospan, "dot"))[2])

    path = export(nanospan, "folded", "--weight", "calls", "--under", "under_name")
    frames = {name.replace(";", "\\x3b").replace(" 12", "\\x2012") for name in names}
    assert folded_weights(path) == {("under_name",): 2, **{("under_name", f): 2 for f in frames}}
    drawn = {(frame.replace("<", "(").replace(">", ")"), 2) for frame in frames}
    assert set(readers.flame_graph(path)) == drawn | {("all", 18), ("under_name", 18)}


@each_timeline
def test_arguments_and_results(nanospan, exported, format):
    nanospan.record(exported, "values", options="--args describe --args echo")
    path = export(nanospan, format)
    values = {"describe": {}, "echo": {}}
    if format == "csv":
        for row in readers.duckdb(path, "from spans where arguments is not null"):
            result = json.loads(row["result"])["value"]
            values[row["name"]] = {**json.loads(row["arguments"]), "result": result}
    else:
        (rows,) = readers.perfetto(
            path,
            (
                "name, key, coalesce(int_value, string_value, real_value)",
                """from slice join args using (arg_set_id)
                   where key like '%.arguments.%' or key like '%.result'""",
            ),
        )
        for name, key, value in rows:
            values[name][key.split(".")[-1]] = value
    assert values == {
        "describe": dict(number=7, text='=1+"2",\\', real=-0.5, flag=1, mood="WILD", result=-7),
        "echo": dict(text="@x", result="@x"),
    }


def test_csv_has_the_figures_of_each_call_and_leaves_the_unmeasured_empty(nanospan, pipeline):
    nanospan.record(pipeline, "rows", options="--no-sched")
    keys = "start_ns", "duration_ns", "self_ns", "error_ns", "off_cpu_ns"
    for options in (), ("--raw",):
        events = nanospan.json("replay", *options)["events"]
        expected = [
            {key: {"start_ns": event["time_ns"], **event}.get(key) for key in keys}
            for event in events
            if event["kind"] != "enter"
        ]
        path = export(nanospan, "csv", *options)
        assert readers.duckdb(path, f"select {', '.join(keys)} from spans") == expected


def test_pprof_has_files_lines_and_mappings(nanospan, pipeline):
    trace = nanospan.record(pipeline, "rows")
    raw = readers.pprof(export(nanospan, "pprof"), "-raw")
    row = trace.function("parse_row")
    assert row["line"] and f"M=1 parse_row {row['file']}:{row['line']} " in raw
    build_id = re.search(r"Build ID: (\w+)", run_tool("readelf", "-n", pipeline))[1]
    assert f"{pipeline} {build_id} [FN][FL][LN]" in raw
    assert "calls/count time/nanoseconds[dflt]" in raw


def test_pprof_names_the_program_and_not_its_loader(nanospan, pipeline):
    assert nanospan.run("record", "--instructions", "--", pipeline, "rows").returncode == 0
    assert f"File: {pipeline.name}\n" in readers.pprof(export(nanospan, "pprof"), "-top")


def test_dot_counts_recursive_time_once(nanospan, exported):
    nanospan.record(exported, "deep")
    nodes, edges, lines = read_graph(export(nanospan, "dot", "--raw"))
    tree = nanospan.json("tree", "--raw")["nodes"]
    pings, pongs = ([n["total_ns"] for n in tree if n["name"] == name] for name in ("ping", "pong"))
    assert int(edges["deep", "ping", None]["total_ns"]) == pings[0]
    assert int(edges["ping", "pong", None]["total_ns"]) == pongs[0]
    assert int(edges["pong", "ping", None]["total_ns"]) == pings[1]
    assert "total_ns" not in nodes["tiny"] and "counted, not timed" in lines


def test_dot_hides_the_smallest_and_says_so(nanospan, pipeline):
    trace = nanospan.record(pipeline, "waits")
    path = export(nanospan, "dot", "--nodes", "3")
    nodes, edges, _ = read_graph(path)
    assert set(nodes) - {"_start", "main"} == {"waits", "wait_for"}
    assert f"Hid {len(trace.calls) - 3} functions" in notices_in(path, "dot")
    assert int(edges["waits", "wait_for", None]["calls"]) == 10


def test_pprof_counts_the_calls_of_folded_paths(nanospan, pipeline):
    trace = nanospan.record(pipeline, "maze", options="--profile --max-paths 2000")
    assert "paths_folded" in trace.notices
    path = export(nanospan, "pprof", "--raw")
    calls = Counter({name: flat for name, (flat, _) in readers.pprof_top(path, "calls").items()})
    assert calls == trace.calls
    root = nanospan.json("tree", "--raw")["nodes"][0]
    total = readers.pprof_top(path, "time")[root["name"]][1]
    assert abs(total - root["total_ns"]) <= len(trace.nodes)  # Each path is rounded.


@each_viewer
@pytest.mark.parametrize("options", ["", "-x north"])
def test_size_warning_comes_first_and_its_filter_helps(nanospan, pipeline, format, options):
    nanospan.view("record", "--", pipeline, "maze")
    command = "export", "--format", format, "--warn-size", "20M", *options.split()
    with open(nanospan.directory / "both", "w+b") as both:
        assert nanospan.run(*command, stdout=both, stderr=both).returncode == 0
        both.seek(0)
        (warning,) = re.finditer(rb"warning: Perfetto's UI .* --min-time (\w+),", both.read())
    assert warning.start() < (20 << 20 if options else 1 << 17)
    filtered = nanospan.run(*command, "--min-time", warning[1], "-o", os.devnull)
    assert (filtered.returncode, filtered.stderr) == (0, "")
