"""What record is told to trace and to keep, and the filters that read it."""

import pytest

from traces import slept


def spans(nanospan, *options):
    events = nanospan.json("replay", *options)["events"]
    return [event for event in events if event["kind"] in ("leave", "count")]


def names(nanospan, *options):
    return [span["name"] for span in spans(nanospan, *options)]


def test_a_profile_has_the_whole_tree_and_no_timeline(nanospan, pipeline):
    whole = nanospan.record(pipeline, "rows")
    profile = nanospan.record(pipeline, "rows", options="--profile")
    assert profile.edges == whole.edges and "profile" in profile.notices
    under = nanospan.json("report", "--under", "store_row")["functions"]
    assert {row["name"]: row["calls"] for row in under} == {"store_row": 20, "tiny": 20}
    for view in (["replay"], ["report", "--from", "1us"]):
        refused = nanospan.run(*view)
        assert refused.returncode == 1 and "--profile" in refused.stderr


def test_min_time_thins_the_timeline_but_not_the_figures(nanospan, pipeline):
    trace = nanospan.record(pipeline, "waits", options="--min-time 1ms")
    trace.check_calls(wait_for=10)
    assert names(nanospan, "--under", "waits") == ["wait_for"] * 10 + ["waits"]
    assert spans(nanospan, "-f", "wait_for")[-1]["duration_ns"] > slept(50)
    trace = nanospan.record(pipeline, "rows", options="--min-time 1h")
    trace.check_calls(parse_field=60, tiny=20)
    assert not spans(nanospan)


def test_min_time_sums_up_short_gaps(nanospan, build):
    trace = nanospan.record(build("service.c"), "naps", options="--min-time 20ms")
    events = nanospan.json("replay", "--under", "naps")["events"]
    assert len(events) < 100
    assert events[-1]["off_cpu_ns"] == pytest.approx(trace.function("naps")["off_cpu_ns"], abs=2000)


def test_under_and_depth_keep_a_part_of_the_tree(nanospan, pipeline):
    trace = nanospan.record(pipeline, "rows", options="--under import --depth 2")
    assert +trace.edges == {
        (None, "import"): 1,
        ("import", "parse_row"): 20,
        ("import", "store_row"): 20,
    }
    assert {"under", "depth"} <= set(trace.notices)
    assert names(nanospan) == ["parse_row", "store_row"] * 20 + ["import"]
    # It selects the function, and times it, whatever else is selected.
    trace = nanospan.record(pipeline, "rows", options="--under tiny -f import")
    assert +trace.edges == {(None, "tiny"): 20} and trace.function("tiny")["timed"]


def test_replay_agrees_with_the_report(nanospan, pipeline):
    trace = nanospan.record(pipeline, "rows")
    assert sorted(names(nanospan)) == sorted(trace.calls.elements())
    rows = spans(nanospan, "--raw", "-f", "parse_row")
    raw = {row["name"]: row for row in nanospan.json("report", "--raw")["functions"]}
    total = sum(span["duration_ns"] for span in rows)
    assert total == pytest.approx(raw["parse_row"]["total_ns"], abs=2 * len(rows))
    start = rows[5]["start_ns"]
    later = nanospan.json("report", "--from", f"{start}ns", "--under", "parse_row")["functions"]
    assert {row["name"]: row["calls"] for row in later} == {"parse_row": 15, "parse_field": 45}


@pytest.mark.parametrize(
    "options, traced",
    [
        ("--file pipeline.c", True),
        ("--file tests/programs", True),
        ("--file */programs/*.c --exclude-file pipe*", False),
        ("--file other.c", False),
    ],
)
def test_functions_are_selected_by_source_file(nanospan, pipeline, options, traced):
    trace = nanospan.record(pipeline, "rows", options=options)
    trace.check_calls(parse_row=20 * traced, tiny=20 * traced, _start=0)
    assert ("'other.c' matched no source file" in trace.stderr) == ("other" in options)


@pytest.mark.parametrize(
    "text",
    [
        b"parse_*\n!parse_field\nimport\n",
        b"\xef\xbb\xbf# Hot spots\r\n\r\n  parse_*  # both\r\n! parse_field\r\nimport",
        b"parse_row\rimport\rimport\r",
    ],
)
def test_a_list_of_functions_is_read_as_editors_save_it(nanospan, pipeline, text):
    (nanospan.directory / "list").write_bytes(text)
    trace = nanospan.record(pipeline, "rows", options="--functions-from list")
    assert trace.calls == {"import": 1, "parse_row": 20}


@pytest.mark.parametrize(
    "options, text, words",
    [
        ("--functions-from list", b"main\n\nparse_[a\n", "list:3: 'parse_[a' is not a glob"),
        ("--functions-from list", "main\n".encode("utf-16"), "not UTF-16"),
        ("--functions-from list", b"caf\xe9\n", "list:1: 'caf\\xe9' is not UTF-8"),
        ("--functions-from list", b'"main"\n', "in quotes"),
        ("--functions-from list", b"main\timport\n", "one glob on each line"),
        ("--functions-from list", b"# nothing\n", "names no function"),
        ("--functions-from absent", b"", "cannot read absent"),
        ("--under a[", b"", "--under: 'a[' is not a glob"),
        ("--min-time 10", b"", "--min-time: '10' is not a duration"),
        ("--last 1s --trigger main", b"", "'main' is not 'FUNCTION>TIME'"),
        ("--trigger main>1s", b"", "--trigger needs --last"),
        ("--profile --last 1s", b"", "keeps no timeline"),
    ],
)
def test_a_bad_option_is_refused_before_the_program_starts(nanospan, options, text, words):
    (nanospan.directory / "list").write_bytes(text)
    result = nanospan.run("record", *options.split(), "--", "touch", "ran")
    assert result.returncode == 2 and words in result.stderr
    assert [path.name for path in nanospan.directory.iterdir()] == ["list"]


def test_a_name_that_matches_nothing_gets_suggestions(nanospan, pipeline):
    trace = nanospan.record(pipeline, "rows", options="-f prase_row -f import --under improt")
    assert "-f 'prase_row' matched no function; did you mean 'parse_row'?" in trace.stderr
    assert "--under 'improt' matched no traced function; did you mean 'import'?" in trace.notes
    trace = nanospan.record(pipeline, "rows", options="-f import -f parse_row,main")
    assert "-f 'parse_row,main' matched no function: repeat the option" in trace.stderr
    trace = nanospan.record(pipeline, "rows", options="--file pipelin.c --args import")
    assert "did you mean 'pipeline.c'?" in trace.notes
    assert "--args 'import' matched only functions that other options leave out" in trace.notes
