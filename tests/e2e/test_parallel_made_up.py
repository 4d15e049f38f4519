"""Matching, clocks and blame, on jobs whose truth is known."""

import os
import random
import resource
import tarfile
from collections import Counter

import pytest
from made_up_jobs import Host, Job, ring, tangle
from parallel_exports import arrows, otf2, paraver

MS = 10**6


def notices(view, kind):
    return [notice["message"] for notice in view["notices"] if notice["kind"] == kind]


@pytest.mark.parametrize("seed", range(3))
def test_each_message_goes_to_the_receive_that_was_posted_for_it(nanospan, seed):
    job = tangle(3, 1000, seed)
    job.write(nanospan)
    info = nanospan.json("info")
    assert (info["messages"], info["unmatched_sends"], info["unmatched_receives"]) == (1000, 0, 0)
    assert sorted(paraver(nanospan).messages) == sorted(job.messages)


def test_messages_of_a_missing_rank_are_unmatched_and_said_to_be(nanospan, tmp_path):
    ring([Host()] * 4, 10, lambda _: MS).write(nanospan)
    (tmp_path / "nanospan.data/rank-2").unlink()
    info = nanospan.json("info")
    assert (info["messages"], info["unmatched_sends"], info["unmatched_receives"]) == (20, 10, 10)
    warning = "10 sends and 10 receives have no partner in the trace."
    assert warning in nanospan.view("report", "--parallel")
    for output in "out.otf2", "out.prv", "out.pftrace":
        said = nanospan.run("export", "-o", output).stderr
        assert "The file of rank 2 is missing" in said and (warning in said or "otf2" in output)
    assert len(otf2(tmp_path / "out.otf2")["MPI_SEND"]) == 30


def test_two_launches_are_matched_apart(nanospan):
    for folder, rounds in ("old", 3), ("new", 5):
        ring([Host()] * 3, rounds, lambda _: MS).write(nanospan, folder)
    nanospan.view("merge", "old", "new", "-o", "both")
    info = nanospan.json("info", "both")
    assert (info["messages"], info["unmatched_sends"], info["complete"]) == (24, 0, True)
    matrix = nanospan.json("report", "--parallel", "both")["matrix"]
    assert [cell["messages"] for cell in matrix] == [3 + 5] * 3
    for form in [], ["--json"]:
        shown = " ".join(nanospan.view("report", "--parallel", *form, "both").split())
        assert "while its own launch is not running" in shown


def hosts(count, each=2, **more):
    """Off by up to a second and 200 ppm, and with unlike steps."""
    offsets, drifts = [0, 1e9, -3e8, 4e4, -7e6, 2e5], [0, 2e-4, -1e-4, 3e-5, 0, -2e-4]
    kinds = [Host(f"node{n}", offsets[n], drifts[n], step=(10, 1, 3)[n % 3]) for n in range(count)]
    for name, value in more.items():
        setattr(kinds[1], name, value)
    return [host for host in kinds for _ in range(each)]


def check_times(job, found, most_ns):
    """No message comes before it left, and each time is near the true one."""
    pairs = list(zip(sorted(job.messages), sorted(found), strict=True))
    origin = pairs[0][1][4] - pairs[0][0][4]
    for true, got in pairs:
        assert got[:4] == true[:4] and got[4] < got[5]
        assert all(abs(got[n] - origin - true[n]) <= most_ns for n in (4, 5)), (true, got)


@pytest.mark.parametrize("strides, reduce_every", [((2, -2), 0), ((1,), 10), ((1, 5, -3), 50)])
def test_offsets_and_drifts_are_found_within_their_bounds(nanospan, strides, reduce_every):
    job = ring(hosts(6), 200, lambda _: MS // 2, strides, reduce_every)
    job.write(nanospan)
    info = nanospan.json("info")
    assert [clock["ranks"] for clock in info["clocks"]] == [[n, n + 1] for n in range(0, 12, 2)]
    for host, clock in zip(job.hosts[::2], info["clocks"]):
        assert abs(clock["shift_ns"] + host.offset) <= clock["error_ns"] < 10_000
        assert abs(clock["drift_ppm"] + host.drift * 1e6) < 40 and not clock["jumps"]
    assert "node1 (ranks 2-3) was moved 1.00 s back" in notices(info, "clock_shift")[0]
    check_times(job, paraver(nanospan).messages, max(c["error_ns"] for c in info["clocks"]))


def test_messages_that_go_only_one_way_round_are_put_in_order(nanospan):
    job = ring(hosts(5, each=1), 100, lambda rank: MS // (1 if rank == 2 else 2))
    job.write(nanospan)
    assert all(sent < received for *_, sent, received in paraver(nanospan).messages)


def test_a_clock_that_wanders_jumps_to_keep_messages_in_order(nanospan):
    job = ring(hosts(3, wave=30_000), 300, lambda _: MS // 2, (2, -2))
    job.write(nanospan)
    info = nanospan.json("info")
    assert notices(info, "clock_jumps") and not notices(info, "clock_order")
    assert info["clocks"][1]["error_ns"] > 15_000
    check_times(job, paraver(nanospan).messages, 200_000)


def test_ranks_on_one_clock_are_not_shifted(nanospan):
    job = ring([Host()] * 4, 20, lambda _: MS)
    job.write(nanospan)
    assert not notices(nanospan.json("info"), "clock_shift")
    assert sorted(paraver(nanospan).messages) == sorted(job.messages)


@pytest.mark.parametrize("strides, reduce_every", [((1,), 0), ((1, -1), 7), ((1, 3, 5), 1)])
@pytest.mark.parametrize("extra", [MS // 5, 5 * MS])
def test_the_slow_rank_is_blamed_through_all_others(nanospan, strides, reduce_every, extra):
    work = [MS + extra * (rank == 7) for rank in range(12)]
    ring(hosts(6), 100, work.__getitem__, strides, reduce_every).write(nanospan)
    report = nanospan.json("report", "--parallel")
    first, *others = report["late_senders"]
    assert first["rank"] == 7 and first["paths"][0]["path"][0] == "main"
    assert first["caused_ns"] > 10 * sum(other["caused_ns"] for other in others)
    assert report["load_balance"] == pytest.approx(sum(work) / 12 / max(work), rel=0.01)
    waited = sum(rank["waiting_ns"] - rank["idle_ns"] for rank in report["ranks"])
    caused = sum(late["caused_ns"] for late in report["late_senders"])
    assert caused == pytest.approx(waited, rel=0.001)


def test_times_are_those_worked_out_by_hand(nanospan):
    job = Job([Host()] * 3)
    job.call(0, 9000, 9100, "MPI_Send", 1, 0, 64, 0, 0)
    job.call(1, 1000, 9500, "MPI_Recv", 0, 0, 0, 0, probes=[("mpi:receive", 0, 0, 64, 0, 0)])
    job.call(1, 11500, 11600, "MPI_Send", 2, 0, 32, 0, 0)
    job.call(2, 900, 1000, "MPI_Irecv", 1, 0, 0, 1)
    job.call(2, 1000, 11000, "MPI_Test")
    job.call(2, 11000, 12000, "MPI_Test", probes=[("mpi:receive", 1, 0, 32, 0, 1)])
    job.write(nanospan)
    report = nanospan.json("report", "--parallel")
    keys = "computation_ns", "communication_ns", "waiting_ns", "idle_ns"
    times = [[9000, 100, 2900, 2900], [3000, 600, 8400, 400], [900, 600, 10500, 0]]
    assert [[rank[key] for key in keys] for rank in report["ranks"]] == times
    assert report["parallel_efficiency"] == pytest.approx(4300 / 12000)
    late = [(one["rank"], one["caused_ns"], one["directly_ns"]) for one in report["late_senders"]]
    assert late == [(0, 16000, 8000), (1, 2500, 2500)]
    assert report["matrix"][1] == {"from": 1, "to": 2, "messages": 1, "bytes": 32}
    part = nanospan.json("report", "--parallel", "--rank", "1", "--to", "5us")
    assert [[rank[key] for key in keys] for rank in part["ranks"]] == [[1000, 0, 4000, 0]]
    assert [(one["rank"], one["caused_ns"]) for one in part["late_senders"]] == [(0, 4000)]
    assert "its only filters" in nanospan.run("report", "--parallel", "-x", "main").stderr


@pytest.mark.parametrize("seed", range(int(os.environ.get("NSP_TEST_SEEDS", 4))))
def test_calls_that_make_no_sense_are_read_all_the_same(nanospan, seed):
    job, choose = Job(hosts(3)), random.Random(seed)
    calls = {"MPI_Send": 5, "MPI_Isend": 5, "MPI_Recv": 4, "MPI_Allreduce": 5, "MPI_Test": 0}
    probes = {"mpi:receive": 5, "mpi:complete": 1, "mpi:cancel": 1}

    def any_of(kinds):
        name = choose.choice(list(kinds))
        words = [0] * 20 + [1, 1, 1, 2, 3, 5, -1, -2, -3, 2**31 - 1, 2**40, -(2**63)]
        return name, *choose.choices(words, k=kinds[name] - (choose.random() < 0.05))

    for rank in range(6):
        for time in range(0, 300_000, 1000):
            inside = [any_of(probes) for _ in range(choose.randrange(3))]
            tid = choose.choice([100, 101])
            job.call(rank, time, time + 900, *any_of(calls), probes=inside, tid=tid)
    job.write(nanospan)
    report = nanospan.json("report", "--parallel")
    assert report["messages"] == len(paraver(nanospan).messages)
    nanospan.view("report", "--parallel", "--all")
    for output in "out.otf2", "out.pftrace":
        nanospan.view("export", "-o", output)


def test_more_ranks_than_open_files_fit_a_screen(nanospan):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    ring([Host()] * 1024, 4, lambda rank: MS * (2 if rank == 700 else 1), (1, 32)).write(nanospan)
    assert nanospan.run("merge", "-o", "one", preexec_fn=limit).returncode == 0
    text = nanospan.run("report", "--parallel", "--width", "80", "one", preexec_fn=limit).stdout
    assert len(text.splitlines()) < 100 and max(map(len, text.splitlines())) <= 80
    assert "4,096 messages" in text and "A cell sums 32 by 32 ranks" in text
    assert "rank 700" in text.split("late sender")[1].splitlines()[1]


@pytest.mark.parametrize("output", ["out.pftrace", "out.json"])
def test_perfetto_draws_each_message(nanospan, output):
    job = ring(hosts(3), 20, lambda _: MS, (2, -2))
    job.write(nanospan)
    found = arrows(nanospan, output)
    assert all(arrow[1] == "MPI_Send" and arrow[2] < arrow[5] for arrow in found)
    pairs = Counter((f"rank {a}: solver", f"rank {b}: solver") for a, b, *_ in job.messages)
    assert Counter((arrow[0], arrow[3]) for arrow in found) == pairs


def test_perfetto_forgives_an_arrow_whose_end_is_hidden(nanospan):
    job = ring([Host()] * 3, 4, lambda _: MS)
    job.call(0, 10 * MS, 11 * MS, "MPI_Isend", 1, 0, 8, 0, 5)
    job.call(1, 10 * MS, 12 * MS, "MPI_Recv", 0, 0, 0, 0, probes=[("mpi:receive", 0, 0, 8, 0, 0)])
    job.write(nanospan)
    assert len(arrows(nanospan, "out.pftrace", "--rank", "0,1", "-x", "MPI_Isend")) == 4


def test_otf2_goes_to_an_anchor_a_folder_or_a_pipe(nanospan, tmp_path):
    ring([Host()] * 3, 4, lambda _: MS, reduce_every=2).write(nanospan)
    for output in "out.otf2", "out.otf2", "folder", "folder/":
        nanospan.view("export", "--format", "otf2", "-o", output)
    with open(tmp_path / "out.tar", "wb") as file:
        assert nanospan.run("export", "--format", "otf2", stdout=file).returncode == 0
    with tarfile.open(tmp_path / "out.tar") as archive:
        archive.extractall(tmp_path / "piped")
    events = otf2(tmp_path / "out.otf2")
    assert events == otf2(tmp_path / "folder/traces.otf2") == otf2(tmp_path / "piped/traces.otf2")
    assert [event["Operation"] for event in events["MPI_COLLECTIVE_END"]] == ["ALLREDUCE"] * 6
    assert "is in the way" in nanospan.run("export", "-o", "nanospan.data.otf2").stderr
    assert nanospan.json("info")["complete"] and not list(tmp_path.glob("**/.nanospan-partial*"))


@pytest.mark.parametrize("output", ["out.otf2", "out.prv"])
def test_a_full_disk_leaves_nothing_behind(nanospan, tmp_path, output):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    ring([Host()] * 2, 200, lambda _: MS).write(nanospan)
    result = nanospan.run("export", "-o", output, preexec_fn=limit)
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["nanospan.data"]
