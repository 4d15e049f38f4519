"""Reads each export with its real reader, and compares it with the views of the same trace."""

import json
import re
from collections import Counter, defaultdict, namedtuple

import pytest

import readers

TIMELINES = "perfetto", "chrome", "csv"
EXTENSIONS = {"perfetto": "pftrace", "chrome": "json"}

Span = namedtuple("Span", "pid tid kind name depth ending duration start end")


def export(nanospan, format, *options):
    path = nanospan.directory / f"out.{EXTENSIONS.get(format, format)}"
    result = nanospan.run("export", *options, "-o", path)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return path


def replayed_spans(nanospan, options):
    """Each thread's in the order that they began."""
    spans, stacks = [], defaultdict(list)
    for event in nanospan.json("replay", "--per-thread", *options)["events"]:
        kind, time, ids = event["kind"], event["time_ns"], (event["pid"], event["tid"])
        if kind == "leave":
            ending = "later" if "ends_later" in event else "unseen" * ("end_unseen" in event)
            at = stacks[ids].pop()
            spans[at] = spans[at]._replace(ending=ending, duration=event["duration_ns"], end=time)
            continue
        if kind == "enter":
            stacks[ids].append(len(spans))
        category = {"enter": "call", "count": "counted"}.get(kind, "sched")
        category = "resumed" if "earlier_ns" in event else category
        name, end = event.get("name", f"({kind})"), time + event.get("duration_ns", 0)
        spans.append(Span(*ids, category, name, event["depth"], "", None, time, end))
    return spans


def perfetto_spans(path):
    """The same, but for the ids and depths that Chrome's format has only in the names of rows."""
    args = "args" if path.suffix == ".json" else "debug"
    columns = f"""
        pid, tid, thread.name, thread_track.name, coalesce(nullif(category, ''), 'call'),
        slice.name, depth, extract_arg(slice.arg_set_id, '{args}.ends_later'),
        extract_arg(slice.arg_set_id, '{args}.end_unseen'),
        extract_arg(slice.arg_set_id, '{args}.duration_ns'), ts, dur"""
    tables = """from slice join thread_track on track_id = thread_track.id
        join thread using (utid) join process using (upid) order by slice.id"""
    rows, [[count]] = readers.perfetto(path, (columns, tables), ("count(*)", "from slice"))
    assert len(rows) == count
    spans = []
    for pid, tid, thread, row, kind, name, depth, later, unseen, duration, start, width in rows:
        if real := re.search(r"\(tid (\d+)", thread or ""):
            tid = int(real[1])
        if below := re.search(r"from depth (\d+)", f"{thread} {row}"):
            depth += int(below[1])
        assert width >= 0
        ending = "later" if later else "unseen" * bool(unseen)
        spans.append(Span(pid, tid, kind, name, depth, ending, duration, start, start + width))
    return spans


def csv_spans(path):
    rows = readers.duckdb(
        path,
        """select pid, tid, kind, name, depth, coalesce(ending, '') ending,
               if(kind = 'sched', null, duration_ns::bigint) duration,
               start_ns "start",
               coalesce(end_ns::bigint, start_ns::bigint) "end", calls from spans""",
    )
    assert all(row.pop("calls") == (row["kind"] in ("call", "counted")) for row in rows)
    return [Span(**row) for row in rows]


def by_thread(spans):
    threads = defaultdict(list)
    for span in spans:
        threads[span.pid, span.tid].append(span)
    return threads


def check_timeline(nanospan, format, *options):
    """Every row is as `replay` has it, and the calls add up to those of `report`."""
    path = export(nanospan, format, *options)
    spans = csv_spans(path) if format == "csv" else perfetto_spans(path)
    expected = replayed_spans(nanospan, options)
    if format == "chrome":
        check_shifted(spans, expected)
    else:
        assert Counter(spans) == Counter(expected)
    calls = Counter(span.name for span in spans if span.kind in ("call", "counted"))
    assert calls == reported(nanospan, options, "calls")
    return spans


def check_shifted(spans, expected):
    """Ties are moved apart, by 1 ns for each slice, and Perfetto rounds a width down."""
    threads = by_thread(spans)
    assert threads.keys() == by_thread(expected).keys()
    for ids, wanted in by_thread(expected).items():
        assert [span[:-2] for span in threads[ids]] == [span[:-2] for span in wanted]
        earliest = 0
        for span, exact in zip(threads[ids], wanted):
            assert span.start == max(exact.start, earliest)
            earliest = span.start + 1
        starts = [span.start for span in threads[ids]]
        moved = max(start - exact.start for start, exact in zip(starts, wanted))
        for span, exact in zip(threads[ids], wanted):
            assert exact.end - 1 <= span.end <= exact.end + moved + 1


def reported(nanospan, options, key):
    sums = Counter()
    for row in nanospan.json("report", *options)["functions"]:
        sums[row["name"]] += row[key] or 0
    return +sums


def tree_paths(nanospan, options):
    """Pairs of a path of names and its node."""
    paths = {None: ()}
    for node in nanospan.json("tree", *options)["nodes"]:
        paths[node["id"]] = (*paths[node["parent"]], node["name"])
        yield paths[node["id"]], node


def check_pprof(nanospan, *options):
    path = export(nanospan, "pprof", *options)
    selves, totals, counted = Counter(), Counter(), Counter()
    for names, node in tree_paths(nanospan, options):
        selves[names[-1]] += node["self_ns"] or 0
        totals.update(dict.fromkeys(names, node["self_ns"] or 0))
        counted[names[-1]] += node["calls"] * (node["self_ns"] is None)
    times = readers.pprof_top(path, "time")
    assert times == {name: (selves[name], total) for name, total in (+totals).items()}

    def flat_calls(*more):
        return +Counter(
            {name: n for name, (n, _) in readers.pprof_top(path, "calls", *more).items()}
        )

    assert flat_calls() == reported(nanospan, options, "calls")
    if +counted:
        assert flat_calls("-tagfocus=kind=counted") == +counted


def folded_weights(path):
    weights = Counter()
    for line in path.read_text().splitlines():
        stack, weight = line.rsplit(" ", 1)
        weights[tuple(stack.split(";"))] += int(weight)
    return weights


def check_folded(nanospan, *options):
    selves, calls, counted = Counter(), Counter(), set()
    for names, node in tree_paths(nanospan, options):
        selves[names] += node["self_ns"] or 0
        calls[names] += node["calls"]
        counted |= {names} if node["self_ns"] is None else set()
    assert folded_weights(export(nanospan, "folded", "--weight", "calls", *options)) == calls
    path = export(nanospan, "folded", *options)
    weights = folded_weights(path)
    assert weights == selves
    assert {names for names, weight in weights.items() if not weight} == counted

    widths = Counter()
    for names, weight in (+selves).items():
        widths.update({names[: depth + 1]: weight for depth in range(len(names))})
    expected = [("all", selves.total()), *((names[-1], ns) for names, ns in widths.items())]
    assert sorted(frame for frame in readers.flame_graph(path) if frame[1]) == sorted(expected)


def read_graph(path):
    """Its nodes by name, its edges by their ends' names, and the text of its drawing."""
    graph, lines = readers.graphviz(path)
    nodes = graph.get("objects", [])
    edges = {
        (nodes[edge["tail"]]["function"], nodes[edge["head"]]["function"], edge.get("style")): edge
        for edge in graph.get("edges", [])
    }
    return {node["function"]: node for node in nodes}, edges, lines


def check_dot(nanospan, *options):
    nodes, edges, _ = read_graph(export(nanospan, "dot", "--nodes", "0", *options))
    for key in "calls", "total_ns", "self_ns":
        figures = Counter({name: int(node.get(key) or 0) for name, node in nodes.items()})
        assert figures == reported(nanospan, options, key)
    calls = Counter()
    for names, node in tree_paths(nanospan, options):
        if len(names) > 1:
            calls[names[-2], names[-1], None] += node["calls"]
    assert {ends: int(edge["calls"]) for ends, edge in edges.items()} == dict(calls)


CHECKS = {"pprof": check_pprof, "folded": check_folded, "dot": check_dot}
FORMATS = (*TIMELINES, *CHECKS)

each_format = pytest.mark.parametrize("format", FORMATS)


def check_export(nanospan, format, *options):
    if format in TIMELINES:
        check_timeline(nanospan, format, *options)
    else:
        CHECKS[format](nanospan, *options)


def notices_in(path, format):
    """All that the file itself says about the trace, as its reader shows it."""
    if format == "perfetto":
        (rows,) = readers.perfetto(path, ("str_value", "from metadata where name like 'cr-nano%'"))
        return " ".join(text for (text,) in rows)
    if format == "chrome":
        notices = json.loads(path.read_text())["metadata"]["notices"]
        return " ".join(notice["message"] for notice in notices)
    if format == "pprof":
        return readers.pprof(path, "-comments")
    return " ".join(" ".join(readers.graphviz(path)[1]).split())
