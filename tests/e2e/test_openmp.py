"""OpenMP on both runtimes. The counts are those that tests/programs/openmp.c implies."""

import os
import shutil
import sys

import pytest
from adapting import data_of, named, require_adapter, spans
from building import run_tool
from mpi_jobs import Jobs
from traces import slept

RUNTIMES = {
    "libgomp": ("gomp", "gcc", "-O2 -fopenmp"),
    "libgomp, unoptimised": ("gomp", "gcc", "-O0 -fopenmp -fno-plt"),
    "libgomp.a": ("gomp", "gcc", "-O2 -fopenmp -l:libgomp.a"),
    "libomp": ("ompt", "clang", "-O2 -fopenmp"),
    "libomp, unoptimised": ("ompt", "clang", "-O0 -fopenmp"),
}

# Threads sleep when they wait, since the tests may have fewer CPUs than threads.
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if "OMP_" not in name},
    "OMP_WAIT_POLICY": "passive",
}


@pytest.fixture(params=RUNTIMES)
def record(request, build, nanospan):
    adapter, compiler, flags = RUNTIMES[request.param]
    require_adapter(nanospan, adapter)
    program = build("openmp.c", f"-g {flags}", compiler)

    def record(scenario, options="", **environment):
        return nanospan.record(program, scenario, options=options, env=ENVIRONMENT | environment)

    return record


def check(trace, **counts):
    trace.check_calls({f"omp:{name}": count for name, count in counts.items()})


def body_of(trace, function):
    return min(name for name in trace.calls if name.startswith(f"{function}:omp_line_"))


def test_regions_and_barriers(record, nanospan):
    trace = record("regions")
    assert "OpenMP, and wrapped" in trace.stderr
    check(trace, parallel=5, share=15, barrier=15, join=15)
    trace.check_callers({body_of(trace, "regions"): {"omp:share": 15}})
    assert trace.callers("omp:share") == {"omp:parallel": 5, None: 10}
    assert trace.callers("omp:parallel") == {"regions": 5}
    shares = sorted(tuple(data.values()) for data in data_of(spans(nanospan), "omp:share"))
    assert shares == [(region, thread, 3) for region in range(1, 6) for thread in range(3)]


def test_loops_and_sections(record, nanospan):
    trace = record("loops")
    check(trace, loop=12, sections=3, ordered=60, ordered_wait=60, barrier=9, join=6)
    assert trace.callers("omp:loop").keys().isdisjoint({"omp:loop", "omp:barrier"})
    assert data_of(spans(nanospan), "omp:loop") == [{"iterations": 60}] * 12


def test_critical_sections_and_locks(record, nanospan):
    trace = record("exclusion")
    check(trace, critical=30, critical_wait=30, lock_wait=45, unlock=45, lock_test=15)
    assert trace.callers("work")["omp:critical"] == 30
    events = spans(nanospan)
    assert len({data["lock"] for data in data_of(events, "omp:lock_wait")}) == 2
    assert {data["taken"] for data in data_of(events, "omp:lock_test")} == {0}


def test_tasks(record):
    trace = record("tasks")
    calls = 177  # Of fibonacci(10), of which 88 make two tasks. One more is in a group.
    trace.check_calls(fibonacci=calls)
    check(trace, task=calls, spawn=calls, taskwait=88, taskgroup_wait=1)
    assert trace.callers(body_of(trace, "fibonacci")) == {"omp:task": 88}


def test_reductions_keep_their_data(record):
    trace = record("reductions")
    assert trace.stdout == f"{3 * 7 + sum(range(60))}\n"
    check(trace, task=3 + 6, share=6)


def test_nested_regions(record):
    trace = record("nesting")
    check(trace, parallel=11, share=22, join=22)
    assert trace.callers("omp:share") == {"omp:parallel": 11, None: 11}


def test_teams_leave_no_span_open(record):
    trace = record("teams")
    assert trace.callers("omp:idle").keys() == {None}
    assert trace.callers("omp:share").keys() == {None, "omp:parallel"}


def test_a_cancelled_region_ends(record):
    check(record("cancelling", OMP_CANCELLATION="true"), parallel=6, share=18)


def test_waiting_for_a_late_thread_is_told_from_idling(record, nanospan):
    record("imbalance")
    events = spans(nanospan)
    first, second = named(events, "omp:parallel")
    (late,) = (e for e in named(events, "omp:share") if list(e["data"].values())[:2] == [1, 1])
    joins = [join for join in named(events, "omp:join") if join["time_ns"] < second["time_ns"]]
    assert len(joins) == 3 and late["end_ns"] - late["time_ns"] >= slept(100)
    assert all(late["end_ns"] <= join["end_ns"] <= first["end_ns"] + 1000 for join in joins)
    idles = named(events, "omp:idle")
    assert len(idles) == 4
    assert all(idle["end_ns"] - idle["time_ns"] >= slept(200) for idle in idles)


def test_auto_traces_bodies_and_the_functions_that_start_regions(record):
    trace = record("tasks", "--auto")
    trace.check_calls({body_of(trace, "fibonacci"): 88}, tasks=1, fibonacci=0, work=0, main=0)
    check(trace, task=177)


def test_spans_can_be_left_out(record):
    check(record("regions", "-x omp:idle -x omp:barrier"), idle=0, barrier=0, join=15, share=15)


def test_fortran(build, nanospan):
    require_adapter(nanospan, "gomp")
    trace = nanospan.record(build("openmp.f90", "-fopenmp"), env=ENVIRONMENT)
    check(trace, loop=3, lock_wait=60, unlock=60, critical=3, barrier=3)
    trace.check_callers({"solver::relax:omp_line_8": {"omp:share": 3}})


@pytest.mark.parametrize("adapter, compiler", [("gomp", "gcc"), ("ompt", "clang")])
def test_a_library_that_is_opened_later(build, nanospan, adapter, compiler):
    require_adapter(nanospan, adapter)
    library = build("openmp.c", "-g -O2 -fopenmp -shared -fPIC", compiler, "libsolver.so")
    script = f"import ctypes; ctypes.CDLL('{library}').regions()"
    trace = nanospan.record(sys.executable, "-c", script, options="--auto", env=ENVIRONMENT)
    check(trace, parallel=5, share=15, barrier=15)
    trace.check_callers({body_of(trace, "regions"): {"omp:share": 15}})


def test_beside_mpi(build, nanospan):
    jobs = Jobs("openmpi", nanospan, build)
    jobs.environment = ENVIRONMENT | {k: v for k, v in jobs.environment.items() if "OMP_" not in k}
    jobs.record(2, jobs.build("hybrid.c", "-fopenmp"), options="--auto")
    for rank in range(2):
        trace = jobs.load(rank)
        check(trace, parallel=1, share=2, critical=2)
        trace.check_callers(MPI_Barrier={"omp:critical": 2})


def test_gccs_code_on_llvms_runtime(build, nanospan, tmp_path):
    require_adapter(nanospan, "ompt")
    libraries = run_tool("ldd", build("openmp.c", "-g -O2 -fopenmp", "clang")).split()
    (tmp_path / "libgomp.so.1").symlink_to(libraries[libraries.index("libomp.so.5") + 2])
    environment = ENVIRONMENT | {"LD_LIBRARY_PATH": str(tmp_path)}
    trace = nanospan.record(build("openmp.c", "-g -O2 -fopenmp", "gcc"), "regions", env=environment)
    assert "LLVM's OpenMP" in trace.stderr
    check(trace, parallel=5, share=15, barrier=15, join=15)


@pytest.mark.parametrize("setting", [{"OMP_TOOL": "disabled"}, {"OMP_TOOL_LIBRARIES": "other.so"}])
def test_what_keeps_the_tool_out_is_said(build, nanospan, setting):
    require_adapter(nanospan, "ompt")
    program = build("openmp.c", "-g -O2 -fopenmp", "clang")
    trace = nanospan.record(program, "exclusion", env=ENVIRONMENT | setting)
    check(trace, parallel=0, lock_wait=45)
    assert "only locks are recorded" in trace.notes


def test_a_program_from_debian_gives_the_same_result(nanospan, tmp_path):
    """msgmerge looks for each message's nearest match in a parallel loop."""
    require_adapter(nanospan, "gomp")
    if not shutil.which("msgmerge"):
        pytest.skip("gettext is not installed")
    header = 'msgid ""\nmsgstr ""\n\n'
    entry = 'msgid "{} number {}"\nmsgstr "{}"\n\n'
    (tmp_path / "old.po").write_text("".join(entry.format("Message", i, i) for i in range(70)))
    (tmp_path / "new.po").write_text(
        header + "".join(entry.format("A message", i, "") for i in range(50))
    )
    environment = ENVIRONMENT | {"OMP_NUM_THREADS": "4"}
    trace = nanospan.record("msgmerge", "old.po", "new.po", options="--auto", env=environment)
    assert trace.stdout.count("fuzzy") == 50
    check(trace, parallel=1, share=4, loop=4)
    assert data_of(spans(nanospan), "omp:loop") == [{"iterations": 1 + 50}] * 4
    (body,) = (name for name in trace.calls if name.endswith(":omp_1"))
    assert trace.calls[body] == 4
