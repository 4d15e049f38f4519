"""The committed traces of each format version open whole, without the programs that they are of.
The figures come from those programs' sources, which make_traces.py beside the traces names."""

import re
from collections import Counter
from pathlib import Path

import pytest
from trace_anatomy import chunks, record_tags
from traces import MS, slept

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"

PROFILE_VIEWS = ["report", "tree --inverted", "diff {}", "html -o page.html"]
PROFILE_VIEWS += [f"export -o out.{kind}" for kind in ("pprof", "folded", "svg", "dot")]
SAMPLE_VIEWS = PROFILE_VIEWS + ["report --from 1ns --by line", "annotate *"]
SAMPLE_VIEWS += [f"export -o out.{kind}" for kind in ("pftrace", "json", "csv")]
CALL_VIEWS = PROFILE_VIEWS + ["replay", "report --from 1ns", "tree --per-thread"]
CALL_VIEWS += [f"export -o out.{kind}" for kind in ("pftrace", "json", "csv", "otf2", "prv")]
INSTRUCTION_VIEWS = CALL_VIEWS + ["dump -a", "dump --calls", "report --by line", "annotate step"]
PARALLEL_VIEWS = CALL_VIEWS + ["report --parallel", "merge -o merged.data"]
TRANSACTION_VIEWS = CALL_VIEWS + ["txn --routes", "explain order", "export --transactions -o t.csv"]


def orders(count):
    return dict(order=count, pack=count, tax=count)


DAY = dict(orders(100), serve=3, waiter=2, rest=2, give_up=1, cook=1, descend=10)
BARE = dict(_start=1, step=20)
RANKS = {"pass": 8, "MPI_Send": 4, "MPI_Wait": 4, "MPI_Allreduce": 2, "MPI_Comm_dup": 2}

# For each: its views, the calls of some functions, and what it must say of itself.
TRACES = {
    "calls": (CALL_VIEWS + ["explain order"], DAY, "skipped"),
    "processes": (CALL_VIEWS, dict(orders(14), main=2, fork=1), ""),
    "profile": (PROFILE_VIEWS, dict(descend=600), "profile"),
    "thinned": (CALL_VIEWS, dict(orders(60), waiter=2, day=0), "min_time under"),
    "stopped": (PROFILE_VIEWS + ["replay -d 3"], orders(100_000), "timeline_stopped"),
    "crash": (CALL_VIEWS, dict(orders(56), spill=1), "deaths"),
    "flight": (CALL_VIEWS, dict(orders(6), spill=1), "window deaths"),
    "cut_off": (CALL_VIEWS, dict(order=25, pack=25), "cut_off attached"),
    "values": (CALL_VIEWS, dict(orders(10), setvbuf=1), ""),
    "loops": (CALL_VIEWS, {"pack:loop_1": 10, "pack:loop_1.1": 30, "pack:bb_1": 10}, ""),
    "transactions": (TRANSACTION_VIEWS, dict(parsed=40, checked=36, fill=72), ""),
    "attached": (CALL_VIEWS, {}, "attached lost_events"),
    "budget": (PROFILE_VIEWS, dict(serve=30), "unpatched"),
    "instructions": (INSTRUCTION_VIEWS, BARE, ""),
    "intel_pt": (INSTRUCTION_VIEWS, BARE, ""),
    "samples": (SAMPLE_VIEWS, {}, "sampling"),
    "lost_samples": (SAMPLE_VIEWS, {}, "lost_samples"),
    "perf_samples": (SAMPLE_VIEWS, {}, "sampling"),
    "jit": (SAMPLE_VIEWS, {}, "sampling incomplete"),
    "java": (SAMPLE_VIEWS, {}, "sampling"),
    "mpi": (PARALLEL_VIEWS, RANKS, ""),
    "merged": (PARALLEL_VIEWS, RANKS, ""),
    "openmp": (PARALLEL_VIEWS, {"omp:parallel": 5, "omp:critical": 10, "enter": 10}, ""),
    "cuda": (PARALLEL_VIEWS, {"first:launch": 1, "first:kernel": 1, "pass_time": 4}, ""),
}


def fixture(name):
    return FIXTURES / f"v1/{name}.data"


def rows(nanospan, name, *options):
    report = nanospan.json("report", fixture(name), *options)
    return {row["name"]: row for row in report["functions"]}


def test_every_trace_is_checked():
    assert set(FIXTURES.glob("*/*.data")) == set(map(fixture, TRACES))


def test_every_kind_of_chunk_and_record_is_in_one():
    def documented(heading):
        table = (ROOT / "docs/trace-format.md").read_text().split(heading)[1].split("\n\n")[0]
        return set(map(int, re.findall(r"^\| (\d+) ", table, re.M)))

    paths = [*FIXTURES.glob("*/*.data"), *FIXTURES.glob("*/*.data/rank-*")]
    files = [path.read_bytes() for path in paths if path.is_file()]
    assert {kind for file in files for kind, _ in chunks(file)} == documented("| type | name |")
    assert set().union(*map(record_tags, files)) == documented("| tag | record |")


@pytest.mark.parametrize("name", TRACES)
def test_it_opens_whole(nanospan, name):
    views, calls, notices = TRACES[name]
    info = nanospan.json("info", fixture(name))
    assert info["format_version"] == 1 and info["complete"] == (name != "cut_off")
    assert set(notices.split()) <= {notice["kind"] for notice in info["notices"]}
    if calls:
        nanospan.load(fixture(name)).check_calls(calls)
    for view in views:
        result = nanospan.run(*(word.format(fixture(name)) for word in view.split()), fixture(name))
        assert result.returncode == 0, (view, result.stderr)
        assert not re.search("damage|corrupt", result.stdout + result.stderr), view


@pytest.mark.parametrize("name", ["calls", "crash", "processes", "loops", "mpi", "instructions"])
def test_the_timeline_has_the_same_calls(nanospan, name):
    found = rows(nanospan, name, "--from", "1ns", "--to", "1h")
    expected = {function: n for function, n in TRACES[name][1].items() if function != "_start"}
    assert {function: found[function]["calls"] for function in expected} == expected


def test_threads_and_their_waits(nanospan):
    threads = nanospan.json("info", fixture("calls"))["threads"]
    assert sorted(thread["name"] for thread in threads) == ["shop", "waiter", "waiter"]
    rest = rows(nanospan, "calls")["rest"]
    assert rest["min_ns"] >= slept(20) and slept(40) <= rest["off_cpu_ns"] <= rest["total_ns"]


def test_processes(nanospan):
    parent, child = nanospan.json("info", fixture("processes"))["processes"]
    assert (child["parent"], child["command"], child["status"]) == (
        parent["pid"],
        "./shop lunch",
        0,
    )


@pytest.mark.parametrize("name", ["crash", "flight"])
def test_a_death(nanospan, name):
    (death,) = nanospan.json("replay", "--crash", fixture(name))["deaths"]
    assert [call["name"] for call in death["stack"]] == ["spill", "accident", "main", "_start"]
    assert nanospan.json("info", fixture(name))["status"] == 139


def test_values(nanospan):
    text = nanospan.view("replay", fixture("values"))
    for number in range(10):
        size = "LARGE" if number % 2 else "SMALL"
        assert f'order(number={number}, size={size}, dish="soup", price=1.25)' in text
    assert text.count("= 2.5") == 10


def test_loops_and_blocks(nanospan):
    found = rows(nanospan, "loops")
    # Five orders of one item and five of five, in four wraps each. A header runs once more.
    assert [found[f"pack:loop_{n}"]["iterations"] for n in ("1", "1.1")] == [30 + 10, 120 + 30]
    assert 120 in [row["calls"] for name, row in found.items() if name.startswith("pack:bb_")]


def test_transactions(nanospan):
    (order,) = nanospan.json("txn", fixture("transactions"))["transactions"]
    assert (order["count"], order["incomplete"], order["allocations"]) == (40, 1, 0)
    assert order["max_ns"] >= slept(30)
    counters = {counter["name"]: counter for counter in order["counters"]}
    assert counters["context-switches"]["known"] == 40 and counters["context-switches"]["total"]
    (sold,) = nanospan.json("txn", "--where", "side=1", fixture("transactions"))["transactions"]
    assert sold["count"] == 10


def test_dropped_events_make_up_the_rest(nanospan):
    report = nanospan.json("report", fixture("attached"))
    assert abs(2 * report["calls"] + report["lost_events"] - 2 * (4_000_020 + 3)) <= 2


@pytest.mark.parametrize("name, count", [("instructions", 155), ("intel_pt", 154)])
def test_instructions(nanospan, name, count):
    """Processor trace ends before the system call that ends the program."""
    items = nanospan.json("dump", "-f", "-a", fixture(name))
    found = Counter(item["mnemonic"] for item in items if "mnemonic" in item)
    assert (found.total(), found["retq"], found["incl"]) == (count, 20, 30)


def test_samples(nanospan):
    found = rows(nanospan, "samples")
    for name, milliseconds in ("bake", 150), ("burn", 200), ("rest", 100):
        assert found[name]["total_ns"] == pytest.approx(milliseconds * MS, rel=0.15)
    assert found["rest"]["off_cpu_ns"] == found["rest"]["total_ns"]


def test_lost_samples_make_up_the_rest(nanospan):
    report = nanospan.json("report", fixture("lost_samples"))
    assert report["samples"] + report["lost_samples"] == pytest.approx(4 * 1020, rel=0.1)


def test_imported_samples_are_those_that_perf_lists(nanospan):
    listed = Counter((FIXTURES / "v1/perf_samples.txt").read_text().split()[1::2])
    found = rows(nanospan, "perf_samples").values()
    assert {row["name"]: row["self_samples"] for row in found if row["self_samples"]} == listed


def test_imports_from_two_hosts_keep_their_threads_apart(nanospan, tmp_path):
    (tmp_path / "copy.data").write_bytes(fixture("perf_samples").read_bytes())
    nanospan.run("merge", fixture("perf_samples"), "copy.data", "-o", "merged.data")
    info = nanospan.json("info", "merged.data")
    first, second = ((thread["pid"], thread["tid"]) for thread in info["threads"])
    assert second == (first[0] + 10_000_000, first[1] + 10_000_000)
    assert info["imported"] and not info["started"]


def test_generated_code(nanospan):
    found = rows(nanospan, "jit")
    assert [found[name]["samples"] for name in ("early", "late")] == pytest.approx([50, 100], abs=9)
    report = nanospan.json("report", "--by", "line", fixture("java"))
    hottest = report["lines"][0]
    assert (hottest["function"], hottest["line"]) == ("hot.Mixer.mix", 9)
    assert hottest["self_samples"] > 0.7 * report["samples"]


@pytest.mark.parametrize("name", ["mpi", "merged"])
def test_messages(nanospan, name):
    report = nanospan.json("report", "--parallel", fixture(name))
    assert report["matrix"] == [{"from": 0, "to": 1, "messages": 4, "bytes": 96}]
    assert report["unmatched_sends"] == report["unmatched_receives"] == 0
    assert report["late_senders"][0]["rank"] == 0


def test_kernels(nanospan):
    threads = nanospan.json("info", fixture("cuda"))["threads"]
    assert sum(thread["calls"] for thread in threads if thread["tid"] >= 2**30) == 4
    assert rows(nanospan, "cuda")["third:kernel"]["total_ns"] >= slept(8)
