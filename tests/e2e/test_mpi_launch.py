"""How MPI is found in a program, and how the ranks of a job share a folder."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest
from building import run_tool
from mpi_jobs import IMPLEMENTATIONS, Jobs

CALLS = {
    ("solve", "MPI_Init"): 1,
    ("solve", "MPI_Comm_rank"): 1,
    ("solve", "MPI_Comm_size"): 1,
    ("pass_on", "MPI_Sendrecv_replace"): 1,
    ("MPI_Sendrecv_replace", "mpi:receive"): 1,
    ("solve", "MPI_Finalize"): 1,
}
PRINTED = "2, ticks 1\n"


@pytest.fixture(params=IMPLEMENTATIONS)
def jobs(request, nanospan, build):
    return Jobs(request.param, nanospan, build)


@pytest.fixture
def mpich(nanospan, build):
    """For what does not depend on the MPI. This one starts sooner."""
    return Jobs("mpich", nanospan, build)


def mpi_edges(trace):
    return {edge: n for edge, n in trace.edges.items() if edge[1] in {name for _, name in CALLS}}


def test_one_rank_says_what_was_found(jobs):
    result = jobs.record(2, jobs.build("solver.c"))
    assert result.stdout == PRINTED
    (found,) = re.findall(r"found (.*), and wrapped \d{3} of its functions", result.stderr)
    assert found == IMPLEMENTATIONS[jobs.implementation]
    assert result.stderr.count("next: nanospan report") == 1
    assert mpi_edges(jobs.load(1)) == CALLS


@pytest.mark.parametrize("flags", ["-DDRIVER", "-DDRIVER -DOPENS"])
def test_auto_finds_callers_in_a_library(jobs, build, flags):
    library = jobs.build("solver.c", "-DLIBRARY -shared -fPIC", "libsolver.so")
    program = build("mpi/solver.c", flags if "OPENS" in flags else f"{flags} {library}")
    assert jobs.record(2, program, library, options="--auto").stdout == PRINTED
    assert jobs.load(1).edges == {**CALLS, (None, "solve"): 1, ("solve", "pass_on"): 1}


@pytest.mark.parametrize(
    "options, names",
    [
        ("--auto --no-callers", {name for _, name in CALLS}),
        (
            "-f compute -x MPI_[CS]* -x MPI_Finalize",
            {"compute", "MPI_Init", "mpi:receive"},
        ),
        ("--auto --no-adapters", {"solve", "pass_on"}),
        ("--auto --under MPI_Sendrecv*", {"MPI_Sendrecv_replace", "mpi:receive"}),
    ],
)
def test_options_choose_spans(mpich, options, names):
    result = mpich.record(2, mpich.build("solver.c"), options=options)
    assert "matched no" not in result.stderr
    assert set(mpich.load(1).calls) == names


@pytest.mark.parametrize(
    "flags, options",
    [("-Wl,-z,now -fno-plt", "--libcalls"), ("-fno-pie -no-pie", "--libcalls --lib libmpi.so")],
)
def test_library_calls_do_not_repeat_spans(nanospan, build, flags, options):
    jobs = Jobs("openmpi", nanospan, build)
    jobs.record(2, jobs.build("solver.c", flags), options=options)
    trace = jobs.load(1)
    assert mpi_edges(trace) == CALLS
    assert not trace.calls["PMPI_Sendrecv_replace"]


@pytest.mark.parametrize("is_shared", [False, True])
def test_another_tool_still_sees_each_call(jobs, is_shared):
    if is_shared:
        tool = jobs.build("tool.c", "-shared -fPIC", "libtool.so")
    program = jobs.build("solver.c", str(tool)) if is_shared else jobs.build("solver.c tool.c")
    result = jobs.record(2, program, options="--auto --no-callers")
    assert result.stdout.count("the tool saw 1\n") == 2
    trace = jobs.load(1)
    assert trace.calls == {name: 1 for _, name in CALLS}
    assert f"{(tool if is_shared else program).name} wraps functions of" in trace.notes


def test_a_linked_adapter_is_used_in_place_of_another(mpich, tmp_path):
    shutil.copy(mpich.adapter, tmp_path)
    copy = tmp_path / mpich.adapter.name
    program = mpich.build("solver.c", f"-Wl,--no-as-needed,-rpath,{tmp_path} {copy}")
    assert mpich.launch("-n", 2, program).stdout == mpich.record(2, program).stdout
    assert mpi_edges(mpich.load(1)) == CALLS


def test_a_missing_adapter_is_named_with_its_package(mpich, nanospan, tmp_path):
    (tmp_path / "bin").mkdir()
    moved = shutil.copy(nanospan.executable, tmp_path / "bin")
    result = mpich.launch("-n", 2, moved, "record", "--auto", "--", mpich.build("solver.c"))
    assert result.stdout == PRINTED
    assert result.stderr.count("install libmpich-dev") == 1 and "found no" not in result.stderr
    assert "adapter is missing" in mpich.load(1).notes


def test_the_installed_tree_finds_its_adapters(mpich, prefix):
    mpich.launch("-n", 2, prefix / "bin/nanospan", "record", "--", mpich.build("solver.c"))
    assert mpi_edges(mpich.load(1)) == CALLS


def test_recording_the_launcher_gives_one_trace(jobs, nanospan):
    command = [jobs.launcher, "-n", "2", jobs.build("solver.c")]
    result = nanospan.run("record", "--auto", "--", *command, env=jobs.environment)
    assert (result.returncode, result.stdout) == (0, PRINTED)
    assert mpi_edges(nanospan.load()) == {edge: 2 for edge in CALLS}


def traces_in(folder):
    return sorted(path.name for path in folder.glob("rank-*"))


def test_a_job_replaces_an_earlier_one_even_if_some_ranks_are_not_recorded(jobs, tmp_path):
    program = jobs.build("solver.c")
    jobs.record(2, "true")
    recorded = ["-n", 1, jobs.nanospan.executable, "record", "--", program]
    assert jobs.launch("-n", 1, program, ":", *recorded).stdout == PRINTED
    assert traces_in(tmp_path / "nanospan.data") == ["rank-1"]
    assert traces_in(tmp_path / "nanospan.data.old") == ["rank-0", "rank-1"]
    assert mpi_edges(jobs.load(1)) == CALLS


def run_step(nanospan, step, tasks, *options):
    """As srun would."""
    job = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": str(step), "SLURM_STEP_NUM_TASKS": str(tasks)}
    command = [nanospan.executable, "record", *options, "--", "true"]
    ranks = [
        nanospan.start(*command, env={**os.environ, **job, "SLURM_PROCID": str(rank)})
        for rank in range(tasks)
    ]
    results = [nanospan.finish(rank) for rank in ranks]
    assert [result.returncode for result in results] == [0] * tasks, results
    return sum("next:" in result.stderr for result in results)


def test_files_and_folders_take_one_anothers_place(nanospan, tmp_path):
    new, old = tmp_path / "nanospan.data", tmp_path / "nanospan.data.old"
    run_step(nanospan, 0, 1)
    assert new.is_file()
    assert run_step(nanospan, 1, 8) == 1
    assert (len(traces_in(new)), old.is_file()) == (8, True)
    assert run_step(nanospan, 2, 3, "-o", "nanospan.data/") == 1
    assert (len(traces_in(new)), len(traces_in(old))) == (3, 8)
    run_step(nanospan, 3, 1)
    assert (new.is_file(), len(traces_in(old))) == (True, 3)
    run_step(nanospan, 4, 1)
    assert sorted(path for path in tmp_path.iterdir() if path.is_file()) == [new, old]


def test_other_files_in_the_folder_stay(nanospan, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/rank-0.log").touch()
    for step in range(3):
        run_step(nanospan, step, 2, "-o", "out")
    assert traces_in(tmp_path / "out") == ["rank-0", "rank-0.log", "rank-1"]
    assert run_step(nanospan, 3, 2, "-o", "/dev/null") == 2


def test_traces_are_whole_when_hydra_kills_the_job(mpich, nanospan):
    command = [nanospan.executable, "record", "--", mpich.build("crash.c")]
    assert nanospan.execute(mpich.launcher, "-n", "2", *command, env=mpich.environment).returncode
    for rank in range(2):
        while not nanospan.json("info", f"nanospan.data/rank-{rank}")["complete"]:
            time.sleep(0.01)
    assert mpich.load(0).calls["MPI_Send"] == 1
    (death,) = nanospan.json("replay", "--crash", "nanospan.data/rank-1")["deaths"]
    assert [frame["name"] for frame in death["stack"]][:2] == ["fail", "main"]


def test_a_rank_under_hydra_gets_its_signals_and_gives_its_status(mpich, nanospan):
    stand_in = "$(cut -d ' ' -f 4 /proc/$PPID/stat)"
    script = f"trap 'exit 7' USR1; kill -USR1 {stand_in}; while :; do sleep 0.01; done"
    command = [nanospan.executable, "record", "--", "sh", "-c", script]
    result = nanospan.execute(mpich.launcher, "-n", "1", *command, env=mpich.environment)
    assert result.returncode == 7


def test_an_mpi_from_an_archive_is_wrapped_and_says_what_it_lacks(mpich):
    shared = Path(run_tool("gcc", "-print-file-name=libmpich.so").strip())
    needed = re.findall(r"=> (\S+)", run_tool("ldd", shared))
    flags = " ".join([str(shared.with_suffix(".a")), *needed, "-Wl,--as-needed"])
    result = mpich.record(2, mpich.build("solver.c", flags), options="--auto")
    assert result.stdout == PRINTED
    trace = mpich.load(1)
    assert trace.callers("MPI_Sendrecv_replace") == {"pass_on": 1}
    assert trace.calls["mpi:receive"] or "link its shared library" in trace.notes
