"""What record's options choose, what it says, and what the views make of a real trace."""

import re
import shutil

import pytest

from building import PROGRAMS
from traces import slept

MAZE_CALLS = {"branch": 9 * 65536, **dict.fromkeys(["north", "east", "south", "west"], 2 * 65536)}


def test_short_leaf_is_counted_but_not_timed(nanospan, pipeline):
    trace = nanospan.record(pipeline, "rows", options="--no-sched")
    trace.check_callers(tiny={"store_row": 20}, parse_field={"parse_row": 60})
    assert trace.function("tiny")["total_ns"] is None
    assert trace.function("store_row")["self_includes_leaves"]
    assert "note" not in trace.notices


@pytest.mark.parametrize("options", ["--time-all", "-f tiny"])
def test_short_leaf_is_timed_on_request(nanospan, pipeline, options):
    row = nanospan.record(pipeline, "rows", options=options).function("tiny")
    assert row["calls"] == 20 and row["total_ns"] is not None


@pytest.mark.parametrize(
    "options, edges",
    [
        ("-f parse_*", {(None, "parse_row"): 20, ("parse_row", "parse_field"): 60}),
        ("-f import -f parse_field", {(None, "import"): 1, ("import", "parse_field"): 60}),
        ("-f *_row -x store_*", {(None, "parse_row"): 20}),
    ],
)
def test_chosen_functions(nanospan, pipeline, options, edges):
    assert nanospan.record(pipeline, "rows", options=options).edges == edges


def test_excluded_functions_give_their_callees_to_the_caller(nanospan, pipeline):
    trace = nanospan.record(pipeline, "rows", options="-x parse_row -x store_*")
    trace.check_callers(parse_row={}, parse_field={"import": 60}, tiny={"import": 20})
    assert not trace.skipped


def test_cxx_functions_are_chosen_by_their_plain_names(build, nanospan):
    options = "-f shop::Crate::operator[] -f shop::aud*"
    trace = nanospan.record(build("inventory.cpp"), options=options)
    assert trace.calls == {"shop::Crate::operator[]": 90, "shop::audit": 1}


@pytest.mark.parametrize("compiler", ["gcc -O2 -g", "gcc -O2 -g -flto", "clang -O2 -g"])
def test_inlined_name_is_answered_with_its_hosts(build, nanospan, compiler):
    trace = nanospan.record(build("pipeline.c", compiler=compiler), "rows", options="-f mix")
    (line,) = (line for line in trace.stderr.splitlines() if "inlined into" in line)
    assert "parse_row" in line and "store_row" in line


@pytest.mark.parametrize("option", ["-f", "-x", "--lib", "--exe"])
def test_glob_that_matches_nothing_is_named(nanospan, pipeline, option):
    trace = nanospan.record(pipeline, "rows", options=f"{option} absent*")
    assert f"{option} 'absent*' matched no" in trace.stderr


@pytest.mark.parametrize(
    "glob, names",
    [
        ("shop::twice", {"shop::twice<long>", "shop::twice<double>"}),
        ("shop::twice<*>(double)", {"shop::twice<double>"}),
    ],
)
def test_templates_are_chosen_without_arguments_or_by_parameters(build, nanospan, glob, names):
    assert set(nanospan.record(build("inventory.cpp"), options=f"-f {glob}").calls) == names


@pytest.mark.parametrize("glob", ["audit", "Shop::Audit"])
def test_near_name_is_suggested(build, nanospan, glob):
    trace = nanospan.record(build("inventory.cpp"), options=f"-f {glob}")
    assert "did you mean 'shop::audit'" in trace.stderr


def test_program_is_chosen_by_the_name_of_its_link(nanospan, pipeline, tmp_path):
    (tmp_path / "alias").symlink_to(pipeline)
    nanospan.record("env", "./alias", "rows", options="--exe alias").check_calls(parse_row=20)


def test_times_and_percentiles(nanospan, pipeline):
    trace = nanospan.record(pipeline, "waits")
    inner, outer = trace.function("wait_for"), trace.function("waits")
    assert inner["total_ns"] >= slept(68) and outer["self_ns"] >= slept(20)
    assert inner["min_ns"] >= slept(2) and inner["max_ns"] >= slept(50)
    assert slept(88) <= outer["total_ns"] <= trace.info["duration_ns"]


def test_raw_times_keep_the_overhead(nanospan, pipeline):
    corrected = nanospan.record(pipeline, "maze").function("maze")
    (raw,) = (row for row in nanospan.json("report", "--raw")["functions"] if row["name"] == "maze")
    assert raw["total_ns"] > corrected["total_ns"]
    assert corrected["error_ns"] > 0


def test_max_size_stops_only_the_timeline(nanospan, pipeline, tmp_path):
    trace = nanospan.record(pipeline, "maze", options="--max-size 128K")
    trace.check_calls(MAZE_CALLS)
    assert (tmp_path / "nanospan.data").stat().st_size <= 2 * 128 * 1024
    assert "timeline stopped" in trace.stderr
    for view in "report", "tree", "info":
        assert "timeline stopped" in nanospan.view(view)


def test_max_paths_folds_only_the_tree(nanospan, build):
    program = build("calculator.c", "-static")
    whole = nanospan.record(program, status=3)
    folded = nanospan.record(program, options="--max-paths 100", status=3)
    assert folded.calls == whole.calls
    assert len(folded.nodes) < len(whole.nodes)
    assert "folded" in folded.stderr and "paths_folded" in folded.notices


def test_closing_lines(nanospan, pipeline):
    trace = nanospan.record(pipeline, "rows")
    counts, wrote, *_, following = trace.stderr.splitlines()
    calls = trace.report["calls"]
    assert re.match(rf"nanospan: \d+ functions traced, 0 skipped; {calls} calls", counts)
    assert re.match(r"nanospan: wrote [\d.]+ \w?i?B to nanospan.data; estimated overhead", wrote)
    assert following == "nanospan: next: nanospan report"


def test_closing_lines_count_one_in_the_singular(nanospan, pipeline):
    trace = nanospan.record(pipeline, "rows", options="-f main")
    assert "1 function traced, 0 skipped; 1 call of 1 function\n" in trace.stderr


def test_next_command_can_be_pasted(nanospan, pipeline):
    result = nanospan.run("record", "-o", "my run.data", "--", pipeline, "rows")
    assert result.stderr.endswith("next: nanospan report 'my run.data'\n")
    nanospan.load("my run.data").check_calls(parse_row=20)


def test_the_program_is_not_taken_for_the_output(nanospan, pipeline, tmp_path):
    shutil.copy(pipeline, tmp_path / "program")
    result = nanospan.run("record", "-o", "program", "--", "./program", "rows")
    assert result.returncode == 2 and "the program itself" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["program"]


def test_quiet(nanospan, pipeline):
    assert nanospan.record(pipeline, "rows", options="-q").stderr == ""


def test_script_gets_a_hint(nanospan, tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\necho hello\n")
    script.chmod(0o755)
    assert re.search("hint: .* is a script", nanospan.record(script).stderr)


def test_thin_launcher_gets_a_hint(build, nanospan, tmp_path):
    padding = tmp_path / "padding.c"
    padding.write_text('__asm__(".text; .fill 4000000, 1, 0x90");')
    library = build(f"codec.c {padding}", "-shared -fPIC", name="libengine.so")
    trace = nanospan.record(build("host.c", str(library)), "linked")
    assert re.search("hint: .*--lib '?libengine.so", trace.stderr)


def test_views_need_no_binary(nanospan, pipeline, tmp_path):
    nanospan.record(shutil.copy(pipeline, tmp_path), "rows")
    (tmp_path / "pipeline").unlink()
    row = nanospan.load().function("parse_row")
    assert row["file"].endswith("pipeline.c")
    assert "parse_row(void)" in (PROGRAMS / "pipeline.c").read_text().splitlines()[row["line"] - 1]
    assert re.search(r"\b60\b.*parse_field", nanospan.view("report"))
    assert re.search(r"(?s)import.*parse_row.*parse_field", nanospan.view("tree", "--all"))
    assert "pipeline rows" in nanospan.view("info")


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "--",
        "--bogus true",
        "-f",
        "--max-size lots true",
        "--max-size 1 true",
        "--max-paths 0 x",
    ],
)
def test_bad_usage(nanospan, tmp_path, arguments):
    result = nanospan.run("record", *arguments.split())
    assert result.returncode == 2 and "--help" in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_summary_ends_with_the_next_command(nanospan):
    assert nanospan.run("record", "--", "true").stderr.endswith("next: nanospan report\n")
