"""Reading real MPI and OpenMP jobs."""

import re
import shutil
from collections import Counter

import pytest
from adapting import require_adapter
from building import require
from mpi_jobs import Jobs
from parallel_exports import arrows, otf2, paraver
from test_openmp import ENVIRONMENT, RUNTIMES


@pytest.fixture
def jobs(nanospan, build):
    return Jobs("openmpi", nanospan, build)


def test_every_kind_of_message_is_matched_and_exported(jobs, nanospan, tmp_path):
    jobs.record(3, jobs.build("messages.c"))
    lines = [line.split() for n in range(3) for line in (tmp_path / f"ledger.{n}").open()]
    counted = Counter(tuple(map(int, line[1:])) for line in lines if line[0] == "sent")
    info = nanospan.json("info")
    assert (info["messages"], info["unmatched_sends"]) == (counted.total(), 0)
    assert [thread["rank"] for thread in info["threads"] if thread["tid"] == thread["pid"]] == [
        0,
        1,
        2,
    ]
    exported = paraver(nanospan)
    assert Counter(message[:4] for message in exported.messages) == counted
    assert exported.calls["MPI_Init"] + exported.calls["MPI_Init_thread"] == 3

    nanospan.view("export", "-o", "out.otf2")
    events = otf2(tmp_path / "out.otf2")
    ranks = {str(number): thread["rank"] for number, thread in enumerate(info["threads"])}
    received = Counter(
        (int(event["Sender"]), ranks[event["location"]], int(event["Tag"]), int(event["Length"]))
        for event in events["MPI_RECV"] + events["MPI_IRECV"]
    )
    assert received == counted
    assert len(events["MPI_COLLECTIVE_BEGIN"]) == len(events["MPI_COLLECTIVE_END"]) > 0
    assert len(arrows(nanospan, "out.pftrace")) == counted.total()


def check_blame(report, rank, function):
    first = report["late_senders"][0]
    assert first["rank"] == rank
    assert any(function in path["path"] for path in first["paths"])


@pytest.mark.parametrize("how", ["isend", "probe", "poll", "allreduce"])
def test_a_planted_slow_rank_is_first(jobs, nanospan, how):
    jobs.record(4, jobs.build("slow_rank.c"), 2, 8, how, options="--auto")
    check_blame(nanospan.json("report", "--parallel"), 2, "exchange")


@pytest.mark.parametrize(
    "how, call, words, operation",
    [
        ("persistent", "mpi:allreduce", (8, 8), "ALLREDUCE"),
        ("fence", "MPI_Win_fence", (0, 0), "DESTROY_HANDLE"),
        ("file", "MPI_File_write_at_all", (8, 0), "DESTROY_HANDLE"),
    ],
)
def test_collectives_of_requests_windows_and_files_blame_the_slow_rank(
    nanospan, build, tmp_path, how, call, words, operation
):
    jobs = Jobs("openmpi" if how == "fence" else "mpich", nanospan, build)
    jobs.record(2, jobs.build("slow_rank.c"), 1, 8, how, options="--auto")
    check_blame(nanospan.json("report", "--parallel"), 1, "exchange")
    parts = Counter(
        (data["comm"], data["sent"], data["received"])
        for rank in range(2)
        for name, data in jobs.actions(rank)
        if name == call
    )
    ((comm, *sizes),) = parts
    assert comm > 0 and tuple(sizes) == words and parts.total() % 16 == 0
    nanospan.view("export", "-o", "out.otf2")
    events = otf2(tmp_path / "out.otf2")
    ends = events["MPI_COLLECTIVE_END"] + events["NON_BLOCKING_COLLECTIVE_COMPLETE"]
    assert operation in {event["Operation"] for event in ends}


def test_a_loop_of_tests_is_no_computation(jobs, nanospan):
    jobs.record(1, jobs.build("polling.c"), options="--auto")
    tests = [
        event
        for event in nanospan.json("report", "--raw")["functions"]
        if event["name"] == "MPI_Test"
    ]
    report = nanospan.json("report", "--parallel")
    # Each gap holds at least a reading of the clock, so the waiting is 1 ns a test more than they.
    assert report["ranks"][0]["waiting_ns"] > tests[0]["total_ns"] + tests[0]["calls"]
    assert "Late senders explain only 0 ns" in nanospan.view("report", "--parallel")


def test_only_mpis_setup_and_its_callers_allow_for_its_delay(jobs, nanospan):
    jobs.record(2, jobs.build("slow_rank.c"), 1, 2)
    rows = {row["name"]: row for row in nanospan.json("report")["functions"]}
    assert rows["work"]["error_ns"] < rows["work"]["total_ns"] / 2
    assert rows["work"]["error_ns"] < min(rows[name]["error_ns"] for name in ("MPI_Init", "main"))


def test_the_report_says_how_it_counts_waits_without_partners(jobs, nanospan, tmp_path):
    program = jobs.build("slow_rank.c")
    jobs.record(2, program, 1, 1)
    (tmp_path / "nanospan.data/rank-1").unlink()
    assert "not in the trace counts as communication" in nanospan.view("report", "--parallel")
    jobs.record(2, program, 1, 1, options="--under exchange")
    assert "not kept as computation" in nanospan.view("report", "--parallel")


def test_an_abort_names_its_rank(jobs, nanospan):
    command = [nanospan.executable, "record", "--", jobs.build("crash.c"), "abort"]
    assert nanospan.execute(jobs.launcher, "-n", "2", *command, env=jobs.environment).returncode
    text = nanospan.view("report", "--parallel")
    assert "rank 1: the program called MPI_Abort" in text and " after MPI_Init:" in text


def test_ranks_in_time_namespaces_are_aligned(jobs, nanospan):
    elsewhere = ["unshare", "--user", "--map-root-user", "--time", "--monotonic", "5000"]
    if not shutil.which("unshare") or nanospan.execute(*elsewhere, "true").returncode:
        pytest.skip("time namespaces are not allowed here")
    rank = [nanospan.executable, "record", "--auto", "--", jobs.build("slow_rank.c"), 1, 8]
    jobs.launch("-n", 2, *rank, ":", "-n", 1, *elsewhere, *rank)
    report = nanospan.json("report", "--parallel")
    own, other = report["clocks"]
    assert (own["ranks"], own["shift_ns"], other["ranks"]) == ([0, 1], 0, [2])
    assert other["aligned"] and other["error_ns"] is not None
    assert report["messages"] >= 24 and not report["unmatched_sends"]
    assert report["duration_ns"] < 1000e9
    assert all(sent < received for *_, sent, received in paraver(nanospan).messages)
    check_blame(report, 1, "exchange")


def test_every_message_of_hpcc_is_matched(jobs, nanospan, tmp_path):
    require("hpcc")
    settings = [
        "",
        "",
        "out",
        8,
        1,
        64,
        1,
        16,
        0,
        1,
        1,
        2,
        16.0,
        1,
        2,
        1,
        4,
        1,
        2,
        1,
        1,
        1,
        1,
        1,
        1,
    ]
    settings += [2, 64, 0, 0, 1, 8, "", 0, 64, 0, 16]
    (tmp_path / "hpccinf.txt").write_text("".join(f"{value}\n" for value in settings))
    jobs.record(2, "hpcc", options="--auto")
    assert "Success=1" in (tmp_path / "hpccoutf.txt").read_text()
    info = nanospan.json("info")
    calls = {row["name"]: row["calls"] for row in nanospan.json("report")["functions"]}
    assert info["messages"] == calls["mpi:receive"] > 0
    assert (info["unmatched_sends"], info["unmatched_receives"]) == (0, 0)


@pytest.mark.parametrize("is_one_file", [False, True])
def test_a_crashed_rank_is_named(jobs, nanospan, is_one_file):
    starters = [[jobs.launcher, "-n", "2"], [nanospan.executable, "record", "--"]]
    first, second = reversed(starters) if is_one_file else starters
    assert nanospan.execute(*first, *second, jobs.build("crash.c"), env=jobs.environment).returncode
    for view in ["report"], ["report", "--parallel"], ["tree"], ["replay"], ["info"]:
        warnings = [n["message"] for n in nanospan.json(*view)["notices"] if n["warning"]]
        assert any(
            re.match(r"In ranks? (0-)?1: The program .*was killed", text) for text in warnings
        )


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_planted_slow_thread_is_first(nanospan, build, runtime, tmp_path):
    adapter, compiler, flags = RUNTIMES[runtime]
    require_adapter(nanospan, adapter)
    trace = nanospan.record(build("slow_thread.c", f"-g {flags}", compiler), env=ENVIRONMENT)
    report = nanospan.json("report", "--parallel")
    busiest = max(report["threads"], key=lambda thread: thread["computation_ns"])
    first = report["late_senders"][0]
    assert len(report["threads"]) == 3 and not report["ranks"]
    assert first["tid"] == busiest["tid"] and f"slow {first['tid']}\n" in trace.stderr
    assert any("omp:share" in path["path"] for path in first["paths"])
    nanospan.view("export", "-o", "out.otf2")
    entered = Counter(event["Region"] for event in otf2(tmp_path / "out.otf2")["ENTER"])
    assert entered["omp:share"] == paraver(nanospan).calls["omp:share"] == trace.calls["omp:share"]


def test_a_serial_program_has_no_parallel_report(nanospan):
    nanospan.record("true")
    result = nanospan.run("report", "--parallel")
    assert result.returncode == 1 and "no calls of MPI, OpenMP or CUDA" in result.stderr
