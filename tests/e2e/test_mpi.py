"""What the adapters record of each kind of MPI call, on Open MPI and MPICH."""

from collections import Counter, defaultdict

import pytest
from mpi_jobs import IMPLEMENTATIONS, Jobs

ANY, NOBODY = -1, -2


@pytest.fixture(params=IMPLEMENTATIONS)
def jobs(request, nanospan, build):
    return Jobs(request.param, nanospan, build)


def split_exchanges(actions):
    for name, words in actions:
        yield name, words
        if "source" in words:
            yield name, {"from": words["source"], "request": 0}


def follow(rank, actions):
    """The rank's sends, and its receives in the order of posting. Every request must end once."""
    sends, posts, is_open = [], [], {}
    for name, words in split_exchanges(actions):
        request = words.get("request", words.get("completed", words.get("cancelled")))
        if NOBODY in (words.get("to"), words.get("from")):
            continue
        if "to" in words or ("from" in words and name != "mpi:receive") or "root" in words:
            assert not request or request not in is_open
            is_open[request] = slot = [(rank, words["to"], words)] if "to" in words else []
            (sends if "to" in words else posts).append(slot)
        elif name == "mpi:receive":
            is_open.pop(request).append((words["from"], rank, words))
        elif name == "mpi:cancel":
            is_open.pop(request).clear()
        else:
            del is_open[request]
    assert set(is_open) <= {0}
    return sum(sends, []), sum(posts, [])


def match_messages(jobs, ranks):
    """Checks that the receives on each channel have the sizes of its sends, in their order."""
    sent, got = defaultdict(list), defaultdict(list)
    for rank in range(ranks):
        for channels, messages in zip((sent, got), follow(rank, jobs.actions(rank))):
            for source, target, words in messages:
                channels[source, target, words["tag"], words["comm"]].append(words["bytes"])
    assert sent == got
    return sent


def test_messages_are_those_that_the_program_counts(jobs, tmp_path):
    jobs.record(3, jobs.build("messages.c"))
    channels = match_messages(jobs, 3)
    traced = Counter((*key[:3], size) for key, sizes in channels.items() for size in sizes)
    lines = [line.split() for n in range(3) for line in (tmp_path / f"ledger.{n}").open()]
    for side in "sent", "got":
        assert traced == Counter(tuple(map(int, line[1:])) for line in lines if line[0] == side)
    assert {comm for _, _, tag, comm in channels if tag < 60} == {0}
    assert len({comm for _, _, tag, comm in channels if tag >= 60} - {0}) == 2 + 2 + 3


def test_collectives_have_their_roots_and_sizes(jobs):
    jobs.record(3, jobs.build("collectives.c"))
    parts, communicators = defaultdict(list), defaultdict(set)
    for rank in range(3):
        for name, words in jobs.actions(rank):
            if "root" in words and name not in ("MPI_Comm_split", "MPI_Intercomm_create"):
                parts[name[4:]].append((words["root"], words["sent"], words["received"]))
                communicators[name[4:]].add(words["comm"])
    assert parts == {
        "Bcast": [(2, 0, 8), (2, 0, 8), (2, 8, 0)],
        "Reduce": [(2, 12, 0), (2, 12, 0), (2, 12, 12)],
        "Iallreduce": [(ANY, 16, 16)] * 3,
        "Gather": [(2, 8, 0), (2, 8, 0), (2, 8, 24)],
        "Gatherv": [(2, 12, 0), (2, 8, 0), (2, 4, 24)],
        "Scatterv": [(2, 0, 12), (2, 0, 8), (2, 24, 4)],
        "Allgatherv": [(ANY, 12, 24), (ANY, 8, 24), (ANY, 4, 24)],
        "Alltoall": [(ANY, 24, 24)] * 3,
        "Alltoallw": [(ANY, 11, 9), (ANY, 11, 12), (ANY, 11, 12)],
        "Reduce_scatter": [(ANY, 24, 12), (ANY, 24, 8), (ANY, 24, 4)],
        "Cart_create": [(ANY, 0, 0)] * 3,
        "Neighbor_allgather": [(ANY, 4, 8)] * 3,
        "Scatter": [(NOBODY, 0, 0), (2, 0, 20), (2, 20, 0)],
    }
    assert all(len(ids) == 1 for ids in communicators.values())
    assert len(set().union(*communicators.values())) == 4


def test_threads_call_at_once(jobs):
    jobs.record(2, jobs.build("threads.c", "-pthread"))
    assert sorted(match_messages(jobs, 2).values()) == [
        list(range(thread, thread + 50)) * 10 for thread in (0, 0, 1, 1, 2, 2)
    ]


@pytest.mark.parametrize("interface", ["HEADER", "MODULE", "F08"])
def test_fortran_calls_count_once_under_their_c_names(jobs, interface):
    result = jobs.record(2, jobs.build("ring.F90", f"-D{interface}"), options="--auto")
    assert result.stdout == "pair T 2 18\n"
    names = "Init Comm_rank Comm_dup Comm_set_name Comm_get_name Comm_get_attr Irecv Isend Waitall"
    names += " Allreduce Allgatherv Wtime Finalize"
    trace = jobs.load(1)
    assert {edge: n for edge, n in trace.edges.items() if edge[1].startswith("MPI_")} == {
        ("MAIN__", f"MPI_{name}"): 1 for name in names.split()
    }
    assert sorted(match_messages(jobs, 2).values()) == [[8], [12]]
    assert dict(jobs.actions(0))["MPI_Allgatherv"]["received"] == 24


def test_calls_from_callbacks_and_after_an_escape(nanospan, build):
    jobs = Jobs("openmpi", nanospan, build)
    jobs.record(1, jobs.build("escape.c"), options="-f main -f call_back")
    jobs.load(0).check_callers(
        MPI_Send={"main": 1},
        MPI_Barrier={"main": 1},
        call_back={"MPI_Comm_delete_attr": 1},
        MPI_Comm_size={},
        MPI_Finalize={"main": 1},
    )
