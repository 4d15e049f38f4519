"""txn, its CSV and its diff, on a program whose transactions cross threads."""

import shlex

import pytest
import readers

ORDERS, SLEEPER, SLEEP_NS = 600, 301, 30_000_000


@pytest.fixture
def record(nanospan, build):
    program = build("exchange.c")

    def run(*options, orders=ORDERS, extra_ns=0):
        nanospan.view("record", *options, "--", program, str(orders), str(extra_ns))

    return run


def test_segments_routes_and_groups(nanospan, record):
    record("--probes", "*")
    result = nanospan.json("txn", "--by", "side", "--raw")
    (order,) = result["transactions"]
    assert (order["name"], order["count"], result["incomplete"]) == ("order", ORDERS, 1)
    assert {(s["from"], s["to"]): s["count"] for s in order["segments"]} == {
        ("order:begin", "parsed"): 600,
        ("parsed", "order:end"): 60,
        ("parsed", "checked"): 540,
        ("checked", "order:suspend"): 540,
        ("order:suspend", "order:resume"): 540,
        ("order:resume", "fill"): 540,
        ("fill", "fill"): 360,
        ("fill", "order:end"): 540,
    }
    assert sum(segment["total_ns"] for segment in order["segments"]) == order["total_ns"]
    assert [route["count"] for route in order["routes"]] == [360, 180, 60]
    assert [(group["value"], group["count"]) for group in order["groups"]] == [
        ("0", 450),
        ("1", 150),
    ]


def test_the_command_of_one_that_is_shown_replays_its_calls(nanospan, record):
    record("--probes", "*", "-f", "match")
    (order,) = nanospan.json("txn", "--where", f"number={SLEEPER}", "--show", "1")["transactions"]
    steps = order["shown"]["steps"]
    assert steps[1]["data"] == f"number={SLEEPER}, side=0"
    assert steps[-1]["duration_ns"] > 0.9 * SLEEP_NS
    events = nanospan.json(*shlex.split(order["shown"]["replay"])[1:])["events"]
    assert [event["name"] for event in events if event["kind"] == "enter"] == ["match"]


@pytest.mark.parametrize(
    "options, name",
    [
        ("--probes *", "order"),
        ("-f match", "order"),
        ("--begin order:resume --end order:end", "order:resume..order:end"),
    ],
)
def test_a_slow_transaction_saves_the_window(nanospan, record, options, name):
    record(*options.split(), "--last", "10s", "--trigger", f"{name[:-1]}?>25ms")
    windows = [path.name for path in nanospan.directory.glob("nanospan.data.[0-9]*")]
    (slow,) = nanospan.json("txn", "-t", "25ms")["transactions"]
    assert len(windows) == slow["count"] > 0
    for window in windows:
        result = nanospan.json("txn", window)
        (kind,) = result["transactions"]
        assert kind["name"] == name and kind["max_ns"] > 25e6
        assert f"when {name} took" in nanospan.view("txn", window)


def test_a_misspelt_trigger_is_offered_the_transaction(nanospan, build):
    options = "--last", "1s", "--trigger", "ordr>1s"
    result = nanospan.run("record", *options, "--", build("exchange.c"), "10")
    assert "matched no traced function or transaction" in result.stderr and "order" in result.stderr


def test_under_refuses_a_transaction(nanospan, build):
    result = nanospan.run("record", "--probes", "*", "--under", "order", "--", build("exchange.c"))
    assert result.returncode and "'order' is a probe or a transaction" in result.stderr
    assert not (nanospan.directory / "nanospan.data").exists()


def test_a_function_serves_when_recording_or_reading(nanospan, record):
    record("--txn", "match")
    (recorded,) = nanospan.json("txn")["transactions"]
    record("-f", "match")
    (chosen,) = nanospan.json("txn", "--txn", "match")["transactions"]
    assert recorded["count"] == chosen["count"] == 540
    (row,) = nanospan.json("report")["functions"]
    assert chosen["max_ns"] == pytest.approx(row["max_ns"], abs=20)


def test_arguments_group_the_calls_of_a_function(nanospan, record):
    record("--txn", "spin", "--args", "spin")
    (spin,) = nanospan.json("txn", "--by", "ns", "--where", "ns>500", "--show", "1")["transactions"]
    assert {group["value"]: group["count"] for group in spin["groups"]} == {
        "1000": 600,
        "2000": 540,
    }
    assert [bool(step["data"]) for step in spin["shown"]["steps"]] == [True, False]


def test_begins_that_miss_their_ends_do_not_stop_a_check(nanospan, record):
    record("--begin", "parsed", "--end", "checked", orders=3000)
    result = nanospan.json("txn")
    assert (result["transactions"][0]["count"], result["incomplete"]) == (2700, 300)
    nanospan.view("diff", "--fail-above", "5%", "nanospan.data", "nanospan.data")


def test_duckdb_finds_the_figures_of_txn_in_the_csv(nanospan, record):
    record("--probes", "*")
    (order,) = nanospan.json("txn", "--where", "side=1")["transactions"]
    nanospan.view("export", "--transactions", "-o", "orders.csv")
    query = """select count(*) n, sum(duration_ns)::bigint total, max(duration_ns) slowest,
                      sum("order:begin > parsed")::bigint parsing,
                      count(*) filter (tid != end_tid) moved
               from spans where "parsed.side" = 1"""
    assert readers.duckdb(nanospan.directory / "orders.csv", query) == [
        {
            "n": order["count"],
            "total": order["total_ns"],
            "slowest": order["max_ns"],
            "parsing": order["segments"][0]["total_ns"],
            "moved": 120,
        }
    ]


def test_diff_fails_on_the_segment_that_was_slowed(nanospan, record):
    record("--probes", "*", "-o", "old")
    record("--probes", "*", "-o", "new", extra_ns=200_000)
    result = nanospan.run("diff", "--fail-above", "10%", "old", "new", "--width", "0")
    assert result.returncode == 3
    assert "checked p50" in result.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    "function",
    [
        "throws",
        "throws_past_a_destructor",
        "jumps_back",
        "leaves_for_library",
        "leaves_when_pointed_to",
    ],
)
def test_a_call_ends_where_its_untraced_caller_goes_on(nanospan, build, function):
    nanospan.view("record", "--txn", function, "--", build("abrupt_ends.cpp"))
    result = nanospan.json("txn")
    (kind,) = result["transactions"]
    assert (kind["count"], result["incomplete"]) == (4, 0)
    # The program's two sleeps, of 300 ms, lie outside of every call.
    assert nanospan.json("report")["duration_ns"] - kind["max_ns"] >= 600e6


def test_a_call_through_a_pointer_is_whole_in_a_timed_caller(nanospan, build):
    options = ("--txn", "leaves_when_pointed_to", "-f", "*")
    nanospan.view("record", *options, "--", build("abrupt_ends.cpp"))
    result = nanospan.json("txn")
    assert (result["transactions"][0]["count"], result["incomplete"]) == (4, 0)


def test_the_slow_calls_that_min_time_keeps_do_not_pass_for_all(nanospan, record):
    record("--txn", "match", "-o", "all")
    record("--txn", "match", "--min-time", "1ms", "-o", "slow")
    assert "thinned" in {notice["kind"] for notice in nanospan.json("txn", "slow")["notices"]}
    result = nanospan.run("diff", "--by", "transaction", "--fail-above", "5%", "all", "slow")
    assert "cannot judge" in result.stderr


def test_diff_does_not_judge_traces_that_kept_different_calls(nanospan, record):
    record("--txn", "match", "-o", "all")
    record("--txn", "match", "--depth", "9", "-o", "shallow")
    result = nanospan.run("diff", "--by", "transaction", "--fail-above", "5%", "all", "shallow")
    assert "cannot judge" in result.stderr


def test_a_filter_that_hides_no_probe_keeps_the_time_off_the_cpu(nanospan, record):
    record("--probes", "*")
    assert nanospan.json("txn", "-d", "9")["transactions"] == nanospan.json("txn")["transactions"]
