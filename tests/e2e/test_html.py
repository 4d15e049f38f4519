"""The file that `nanospan html` writes: its figures against the commands', and how it is made."""

import csv
import io
import os
import shutil
import stat
from collections import Counter
from itertools import accumulate
from pathlib import Path

import pytest

from building import PROGRAMS
from pages import parts_of, record, shows, write_page

CALL, PAUSE = 1, 100
AMOUNTS = "name", "calls", "total_ns", "error_ns", "self_ns", "self_error_ns"


def agrees(ours, theirs, *least):
    shared = ours.keys() & theirs.keys()
    return shared >= set(least) and all(ours[key] == theirs[key] for key in shared)


def by_path(nodes):
    paths, names = [], {}
    for node in nodes:
        node["name"] = names.setdefault(node["function_id"], node.get("name"))
        paths.append(
            (() if node["parent"] is None else paths[node["parent"]]) + (node["function_id"],)
        )
    return {path: [node[key] for key in AMOUNTS] for path, node in zip(paths, nodes)}


def edges_of(rows):
    return [[row[key] for key in ("function_id", "calls", "total_ns", "error_ns")] for row in rows]


def histogram_of(bins):
    ends = list(accumulate(map(sum, zip(bins["gap"], bins["width"]))))
    return [
        {
            "from_ns": pytest.approx((end - width) * bins["step_ns"], abs=1, rel=1e-5),
            "to_ns": pytest.approx(end * bins["step_ns"], abs=1, rel=1e-5),
            "calls": calls,
        }
        for end, width, calls in zip(ends, bins["width"], bins["calls"])
    ]


def calls_of(outline, names):
    """(thread, start, end, depth, name) with the duration of each call."""
    start, thread = 0, None
    for row in zip(*outline["marks"].values()):
        mark = dict(zip(outline["marks"], row))
        start, thread = mark["gap_ns"] + start * (mark["thread"] == thread), mark["thread"]
        if mark["kind"] == CALL:
            place = thread, start, start + mark["width_ns"], mark["depth"], names[mark["function"]]
            yield place, mark["width_ns"] - mark["deducted_ns"]


def exported_calls(nanospan, *options):
    for row in csv.DictReader(io.StringIO(nanospan.view("export", "--format", "csv", *options))):
        if row["kind"] in ("call", "resumed"):
            place = (int(row[key]) for key in ("thread", "start_ns", "end_ns", "depth"))
            yield (*place, row["name"]), int(row["duration_ns"])


@pytest.mark.parametrize("options", [[], ["--raw"], ["-x", "work"], ["--from", "-2ms"]], ids=str)
def test_figures_are_the_commands(nanospan, build, options):
    record(nanospan, build("markup.c"), "1000")
    parts = parts_of(write_page(nanospan, *options))
    report = nanospan.json("report", *options)
    del report["functions"], report["skipped"]
    assert agrees(parts["overview"], report, "calls", "overhead_ns", "lost_events", "notices")
    theirs = {row["id"]: row for row in nanospan.json("report", "-f", "*", *options)["functions"]}
    rows, details = parts["functions"]["functions"], parts["details-0"]["functions"]
    assert len(rows) == len(theirs) == len(details)
    for row, more in zip(rows, details):
        full = theirs[row["id"]]
        assert agrees(row, full, *AMOUNTS, "p99_ns")
        assert histogram_of(more["bins"]) == full["histogram"]
        for side in "callers", "callees":
            assert edges_of(more[side]) == edges_of(full[side])
    for part, flags, weight in ("tree-all", [], 2), ("inverted-all", ["-i"], 4):
        ours = by_path(parts[part]["nodes"])
        tree = by_path(nanospan.json("tree", *flags, *options)["nodes"])
        assert all(tree[path] == ours[path] for path in ours)
        heaviest = max(tree, key=lambda path: (tree[path][weight] or 0, -len(path)))
        assert heaviest in ours


def test_thread_trees_and_explanations_are_the_commands(nanospan, build):
    record(nanospan, build("markup.c"), "1000")
    parts = parts_of(write_page(nanospan))
    threads = parts["tree-threads"]["threads"]
    assert len(threads) == 2
    for thread in threads:
        tree = by_path(nanospan.json("tree", "--thread", str(thread["tid"]))["nodes"])
        ours = by_path(parts[f"tree-{thread['id']}"]["nodes"])
        assert ours and all(tree[path] == ours[path] for path in ours)
    (explanation,) = parts["explanations"]["explanations"]
    assert agrees(explanation, nanospan.json("explain", "</script*"), "causes", "slow", "slowest")


def test_every_view_tells_of_pauses(nanospan, build):
    record(nanospan, "--lib", "libm.so*", build("late_library.c"))
    (notice,) = (each for each in nanospan.json("report")["notices"] if each["kind"] == "paused")
    assert shows(
        notice["message"].split(" for ")[2].replace("us", "µs"), nanospan.json("info")["paused_ns"]
    )
    for view in ["report"], ["tree"], ["export", "--format", "svg", "-o", "/dev/stdout"]:
        assert "paused for the recorder" in nanospan.view(*view)


def test_small_timeline_has_every_call(nanospan, build):
    record(nanospan, build("markup.c"), "1000")
    timeline = parts_of(write_page(nanospan))["timeline"]
    names = [name.replace("\ufffd", "\\xff") for name in timeline["names"]]
    assert timeline["outline"]["least_ns"] == 0 and timeline["close_ups"] == []
    assert Counter(calls_of(timeline["outline"], names)) == Counter(exported_calls(nanospan))


def test_timeline_marks_the_recorders_pauses(nanospan, build):
    record(nanospan, "--lib", "libm.so*", build("late_library.c"))
    parts, info = parts_of(write_page(nanospan)), nanospan.json("info")
    assert parts["overview"]["paused_ns"] == info["paused_ns"]
    marks = parts["timeline"]["outline"]["marks"]
    pauses = [ns for kind, ns in zip(marks["kind"], marks["width_ns"]) if kind == PAUSE]
    assert pauses and sum(pauses) == pytest.approx(info["paused_ns"], rel=0.05, abs=200_000)


@pytest.mark.parametrize("function", ["main", "scan"])
def test_transactions_that_skim_other_calls_keep_their_times(nanospan, build, function):
    record(nanospan, "--time-all", build("calculator.c", "-lm"))
    text = nanospan.view("export", "--transactions", "--txn", function)
    ours = {
        (int(row["start_ns"]), int(row["end_ns"])): int(row["duration_ns"])
        for row in csv.DictReader(io.StringIO(text))
    }
    theirs = {place[1:3]: ns for place, ns in exported_calls(nanospan) if place[4] == function}
    assert ours and ours == pytest.approx(theirs, abs=4)


def test_large_timeline_has_the_long_calls_and_all_around_the_slowest(nanospan, build):
    """It is read in pieces, so `work` and `main` must be joined again."""
    record(nanospan, build("markup.c"), "600000")
    parts = parts_of(write_page(nanospan))
    timeline, least = parts["timeline"], parts["timeline"]["outline"]["least_ns"]
    names = [name.replace("\ufffd", "\\xff") for name in timeline["names"]]
    ours = dict(calls_of(timeline["outline"], names))
    assert least > 0 and len(ours) <= 100_000
    assert "timeline" in [note["kind"] for note in parts["overview"]["page"]["notices"]]
    theirs = dict(exported_calls(nanospan, "-t", f"{least // 2}ns"))
    assert {place for place, ns in theirs.items() if ns > least + 2} <= ours.keys() <= theirs.keys()
    assert all(abs(ns - theirs[place]) <= 64 for place, ns in ours.items())

    (slowest,), (close_up,) = timeline["slowest"], timeline["close_ups"]
    longest = max(ns for place, ns in theirs.items() if place[4][0] == "<")
    assert slowest["duration_ns"] == pytest.approx(longest, abs=64)
    span = "--from", f"{close_up['from_ns']}ns", "--to", f"{close_up['to_ns']}ns"
    around = [call for call in exported_calls(nanospan, *span) if call[0][0] == close_up["thread"]]
    kept = Counter(call for call in around if call[1] >= close_up["least_ns"])
    assert Counter(calls_of(close_up, names)) == kept


def test_transactions_and_their_baseline(nanospan, build):
    for name, extra in ("old.data", "0"), ("nanospan.data", "3000"):
        record(nanospan, "--probes", "*", build("exchange.c"), "2000", extra, to=name)
    parts = parts_of(write_page(nanospan, "--baseline", "old.data", "--skip", "100"))
    assert parts["transactions"] == nanospan.json("txn", "--skip", "100")
    assert parts["diff-transactions"] == nanospan.json(
        "diff", "--skip", "100", "old.data", "nanospan.data"
    )
    (kind,), details = parts["transactions"]["transactions"], parts["transaction-0"]
    (shown,) = nanospan.json("txn", "--skip", "100", "--show", "3")["transactions"]
    assert details["slowest"][2] == shown["shown"]
    assert details["typical"]["duration_ns"] == pytest.approx(kind["p50_ns"], rel=0.032)
    rows = csv.DictReader(io.StringIO(nanospan.view("export", "--transactions", "--skip", "100")))
    ended = [(int(row["end_ns"]), int(row["duration_ns"])) for row in rows]
    assert sum(period["count"] for period in details["periods"]) == len(ended)
    for period in details["periods"]:
        inside = [ns for end, ns in ended if 0 <= end - period["start_ns"] < details["period_ns"]]
        assert (period["count"], period["max_ns"]) == (len(inside), max(inside, default=None))


def test_source_text_goes_in_only_when_asked(nanospan, build):
    record(nanospan, "--instructions", build("exchange.c"), "3")
    without = parts_of(write_page(nanospan))
    assert without["lines"]["lines"] == nanospan.json("report", "--by", "line")["lines"][:3000]
    assert "source" not in without["lines"] and "clock_gettime(" not in str(without)
    source = parts_of(write_page(nanospan, "--source"))["lines"]["source"]
    own = {line["line"]: line["text"] for line in source if line["file"].endswith("exchange.c")}
    text = (PROGRAMS / "exchange.c").read_text().splitlines()
    assert own and all(text[number - 1] == line for number, line in own.items())


def test_samples_beside_calls_give_the_lines(nanospan, build):
    if nanospan.run("record", "--sample=4000", "-f", "*", build("stages.c")).returncode:
        pytest.skip("the kernel allows no sampling")
    parts = parts_of(write_page(nanospan))
    assert parts["lines"]["lines"] == nanospan.json("report", "--by", "line")["lines"] != []
    assert parts["overview"]["calls"] == nanospan.json("report")["calls"] > 0


def test_many_callers_are_cut_and_counted(nanospan, build, tmp_path):
    callers = [f"caller{number}" for number in range(150)]
    source = "volatile int sink; void shared(void) { for (int i = 0; i < 9; i++) sink++; }"
    source += "".join(f"void {name}(void) {{ shared(); sink++; }}" for name in callers)
    (tmp_path / "wide.c").write_text(f"{source} int main(void) {{ {'(); '.join(callers)}(); }}")
    record(nanospan, build(str(tmp_path / "wide.c"), "-O0"))
    parts = parts_of(write_page(nanospan))
    names = [row["name"] for row in parts["functions"]["functions"]]
    shared = parts["details-0"]["functions"][names.index("shared")]
    (theirs,) = nanospan.json("report", "-f", "shared")["functions"]
    assert shared["caller_count"] == 150
    assert edges_of(shared["callers"]) == edges_of(theirs["callers"][:100])


def test_file_is_private_whole_and_never_a_trace(nanospan, pipeline, tmp_path):
    record(nanospan, pipeline, "rows")
    shutil.copy(tmp_path / "nanospan.data", tmp_path / "old.data")
    page = write_page(nanospan)
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert nanospan.view("html", "-o", "/dev/stdout") == page.read_text()
    assert "Leon Sorokin" in page.read_text()  # In the licence of uPlot.
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for options, message in (
        ("-o nanospan.data", "it is the trace itself"),
        ("--baseline old.data -o old.data", "it is the trace itself"),
        ("--baseline missing.data -o page.html", "missing.data"),
        ("--txn nothing -o page.html", "nothing"),
        ("-o /dev/full", "No space left"),
    ):
        result = nanospan.run("html", *options.split())
        assert result.returncode == 1 and message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_build_without_npm_goes_on_and_keeps_the_reason(nanospan, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    for tool in "dirname", "rm", "cmp":
        (tools / tool).symlink_to(shutil.which(tool))
    script = Path(__file__).parents[2] / "scripts/build-page"
    result = nanospan.execute(script, "page", "stamp", env={**os.environ, "PATH": str(tools)})
    assert result.returncode == 0 and "npm was not installed" in result.stderr
    assert (tmp_path / "page").read_text() == "npm was not installed\n"
    assert not (tmp_path / "stamp").exists()
