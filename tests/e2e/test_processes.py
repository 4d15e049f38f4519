"""Following forks and execs, and programs that confine themselves."""

import shutil

import pytest

FORKED = {"parent_work": 10, "child_work": 1000, "execed_work": 0}
EXECED = {"parent_work": 10, "child_work": 0, "execed_work": 7}

SCENARIOS = {
    "plain_fork": FORKED,
    "fork_by_syscall_function": FORKED,
    "fork_by_instruction": FORKED,
    "fork_by_clone3": FORKED,
    "fork_from_generated_code": FORKED,
    "fork_and_leave_at_once": FORKED,
    "fork_among_threads": FORKED,
    "fork_tree": {"child_work": 64, "split": 127, "main": 1},
    "daemonize": FORKED,
    "daemon_that_execs": EXECED,
    "vfork_and_exit": FORKED,
    "vfork_and_exec": EXECED,
    "fork_and_exec": EXECED,
    "spawn_after_failure": EXECED,
    "spawn_from_many_threads": {"execed_work": 140, "main": 21},
    "through_shell": EXECED,
    "exec_after_failures": EXECED,
    "exec_from_thread": EXECED,
    "exec_after_main_thread_ended": EXECED,
    "exec_descriptor": EXECED,
    "exec_from_memory": EXECED,
    "exec_with_signals_blocked": EXECED,
    "stop_and_continue": EXECED,
}


@pytest.mark.parametrize(
    "compiler, options",
    [("gcc", ""), ("gcc", "--lib libc.so*"), ("gcc -static", ""), ("musl-gcc", "")],
)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_descendants_are_followed(build, nanospan, scenario, compiler, options):
    program = build("processes.c", "-O2 -pthread", compiler)
    trace = nanospan.record(program, scenario, options=options)
    trace.check_calls(SCENARIOS[scenario])
    assert set(trace.callers("parent_work")) <= {"be_parent"}


def test_child_has_its_own_pid(build, nanospan):
    trace = nanospan.record(build("processes.c"), "plain_fork")
    assert len({thread["pid"] for thread in trace.info["threads"]}) == 2


def test_fork_from_a_handler_inside_a_hook(build, nanospan):
    trace = nanospan.record(build("processes.c"), "fork_inside_hooks")
    children = trace.calls["be_child"]
    assert children > 10
    trace.check_callers(child_work={"be_child": 1000 * children}, parent_work={"be_parent": 10})


@pytest.mark.parametrize(
    "scenario",
    ["call 1", "call 3 far", "probe 2", "next_block 7", "new_thread 11", "request 5"],
)
def test_a_handlers_child_leaves_its_parents_records_alone(build, nanospan, scenario):
    program = build("forking_handlers.c")
    result = nanospan.run(
        "record", "-f", "traced_*", "--probes", "traced_*", "--", program, *scenario.split()
    )
    assert result.returncode == 0 and "damaged" not in result.stderr, result.stderr
    trace = nanospan.load(recording=result)
    trace.check_sound()
    children, fillers = map(int, result.stdout.split())
    assert children > 10
    trace.check_calls(traced_child=children, traced_filler=fillers)


def test_pid_namespace(build, nanospan):
    program = build("processes.c")
    if nanospan.execute(program, "new_pid_namespace").returncode:
        pytest.skip("the kernel allows no new namespaces")
    trace = nanospan.record(program, "new_pid_namespace")
    trace.check_calls(parent_work=10, child_work=1000, execed_work=7)


@pytest.mark.parametrize("scenario", ["plain_fork", "vfork_and_exit", "fork_and_exec"])
def test_no_follow_leaves_children_out(build, nanospan, scenario):
    trace = nanospan.record(build("processes.c"), scenario, options="--no-follow")
    trace.check_calls(parent_work=10, child_work=0, execed_work=0)


def test_no_follow_keeps_threads_and_execs(build, nanospan):
    trace = nanospan.record(build("processes.c"), "exec_from_thread", options="--no-follow")
    trace.check_calls(EXECED)


def test_exe_finds_a_program_below_untraced_ones(build, nanospan):
    launch = [build("processes.c"), "launch"]
    command = [*launch, "/bin/sh", "-c", '"$@"; "$@"', "sh", *launch, build("pipeline.c"), "rows"]
    trace = nanospan.record(*command, options="--exe pipe*")
    assert trace.modules_run() == {"pipeline"}
    trace.check_calls(parse_row=40)


def test_program_rebuilt_at_the_same_path(build, nanospan, tmp_path):
    for name, flags in ("first", "-O0"), ("second", "-O2"):
        shutil.copy(build("pipeline.c", flags), tmp_path / name)
    script = "for build in first second; do cp $build program; ./program rows; done"
    nanospan.record("sh", "-c", script, options="--exe program").check_calls(parse_row=40)


@pytest.mark.parametrize("flags", ["", "-static"])
@pytest.mark.parametrize(
    "scenario, calls",
    [
        ("only_write", 2000000),
        ("thread_under_filter", 5000),
        ("fork_under_filter", 5000),
        ("exec_under_filter", 5000),
        ("undumpable", 5000),
        ("exec_with_few_descriptors", 5000),
    ],
)
def test_confined_program_is_traced(build, nanospan, scenario, calls, flags):
    trace = nanospan.record(build("confined.c", flags), scenario)
    if flags == "-static" and scenario == "exec_under_filter":
        # With no loader to show which system calls the filter allows, none is risked.
        assert "static program under a seccomp filter" in trace.stderr
        calls = 0
    trace.check_calls(before=1, after=calls)


@pytest.mark.parametrize(
    "scenario",
    [
        "strict_mode",
        "no_clock",
        "own_gs_base",
        "exec_under_hostile_filter",
        "exec_with_little_memory",
    ],
)
def test_program_that_defeats_tracing_runs_on_and_the_trace_says_so(build, nanospan, scenario):
    trace = nanospan.record(build("confined.c"), scenario)
    trace.check_calls(before=1)
    assert trace.calls["after"] == 5000 or "untraced" in trace.notes
