"""Programs behave under --instructions as they do alone, and the trace says what it lacks."""

import signal
from subprocess import PIPE

import pytest

from building import PROGRAMS, symbol_addresses
from stepping import addresses, dump, record


def check_whole(trace):
    assert trace.info["complete"]
    assert "missing" not in trace.notes + trace.stderr


@pytest.mark.parametrize(
    "source, scenario",
    [
        ("signals.c", "stack_above_thread"),
        ("signals.c", "timer_on_signal_stack"),
        ("signals.c", "survive_stack_overflow"),
        ("threads.c", "outrun_the_recorder"),
        ("threads.c", "key_destructors"),
        ("threads.c", "main_thread_ends_first"),
        ("threads.c", "raw_clone_thread"),
        ("threads.c", "raw_clone_sharing_memory"),
        ("coroutines.c", "between_threads"),
    ],
)
def test_functions_run_as_often_as_the_program_counts(build, nanospan, source, scenario):
    trace = record(nanospan, build(source), scenario)
    check_whole(trace)
    tallies = [line.split() for line in trace.stderr.splitlines() if line.startswith("tally ")]
    assert tallies
    for name in {callee for _, _, callee, _ in tallies}:
        assert trace.calls[name] == sum(int(n) for _, _, callee, n in tallies if callee == name)


@pytest.mark.parametrize(
    "scenario, forked, execed",
    [
        ("plain_fork", 1000, 0),
        ("fork_by_clone3", 1000, 0),
        ("fork_from_generated_code", 1000, 0),
        ("daemonize", 1000, 0),
        ("vfork_and_exit", 1000, 0),
        ("vfork_and_exec", 0, 7),
        ("spawn_after_failure", 0, 7),
        ("exec_after_failures", 0, 7),
        ("exec_from_thread", 0, 7),
        ("exec_from_memory", 0, 7),
        ("exec_with_signals_blocked", 0, 7),
    ],
)
def test_descendants_are_followed(build, nanospan, scenario, forked, execed):
    trace = record(nanospan, build("processes.c"), scenario)
    if scenario != "exec_from_thread":  # That may end the first thread while it runs.
        check_whole(trace)
    trace.check_calls(parent_work=10, child_work=forked, execed_work=execed)


@pytest.mark.parametrize(
    "sources, arguments",
    [
        ("machine_state.c machine_state.S", ""),
        ("live_state.c live_state.S", ""),
        ("faults.c", "skipped"),
        ("faults.c", "calls_to_nowhere"),
        ("faults.c", "breakpoints"),
        ("changing_code.c", "checking_alignment"),
        ("changing_code.c", "under_another_thread"),
    ],
)
def test_program_finds_its_own_state(build, nanospan, sources, arguments):
    flags = f"-I{PROGRAMS}" if ".S" in sources else ""
    check_whole(record(nanospan, build(sources, flags), *arguments.split()))


def test_children_run_their_own_code_after_the_parent_has_moved_on(build, nanospan):
    trace = record(nanospan, build("late_children.c"))
    check_whole(trace)
    trace.check_calls(child_work=20, run_nops=61)
    nops = []
    for child in range(20):  # The recorder has forgotten what the first ones inherited.
        items = nanospan.json("dump", "--all", "--thread", f"#{child + 2}")
        generated = [item["mnemonic"] for item in items if item.get("module", "") is None]
        nops.append(generated.count("nop"))
    # Threads are numbered as they first run, which need not be as they were forked.
    assert sorted(nops) == [2 * (child + 2) for child in range(20)]


def test_go_runtime(build, nanospan):
    assert "untraced" not in record(nanospan, build("goroutines.go")).notes


def test_restartable_sequences_lose_nothing(build, nanospan):
    program = build("per_cpu.c")
    if nanospan.execute(program).returncode == 77:
        pytest.skip("the C library registers no restartable sequences")
    check_whole(record(nanospan, program))


@pytest.mark.parametrize(
    "scenario, number, options",
    [
        ("bad_store", signal.SIGSEGV, ""),
        ("bad_store", signal.SIGSEGV, "--last 1s"),
        ("bad_instruction", signal.SIGILL, ""),
        ("bad_call", signal.SIGSEGV, ""),
        ("smashed_stack", signal.SIGSEGV, ""),
        ("breakpoint", signal.SIGTRAP, ""),
        ("after_one_shot_handler", signal.SIGSEGV, ""),
        ("after_default_is_restored", signal.SIGSEGV, ""),
    ],
)
def test_crash_ends_at_its_instruction(build, nanospan, scenario, number, options):
    program = build("faults.c", "-no-pie")
    result = nanospan.run("record", "--instructions", *options.split(), "--", program, scenario)
    assert result.returncode == 128 + number, result.stderr
    items = dump(nanospan, "--count", 1)
    assert addresses(items) == [symbol_addresses(program)[f"at_{scenario}"]]
    assert len(items) == 1


@pytest.mark.parametrize(
    "source, scenario, status, reason",
    [
        ("confined.c", "thread_under_filter", 0, "seccomp"),
        ("confined.c", "exec_under_hostile_filter", 0, "seccomp"),
        ("confined.c", "strict_mode", 0, "seccomp"),
        ("confined.c", "no_clock", 0, "clock"),
        ("confined.c", "own_gs_base", 0, "GS base"),
        ("signals.c", "every_instruction", 0, "trap flag"),
        ("threads.c", "crowd", 0, "threads were alive"),
        ("untranslatable.c", "gs_base", 0, "uses GS"),
        ("untranslatable.c", "far_return", 0, "far"),
        ("untranslatable.c", "alignment_check", 0, "alignment"),
        ("changing_code.c", "through_proc", 0, "change unseen"),
        ("changing_code.c", "under_unreadable_view", 0, "change unseen"),
        ("faults.c", "while_ignored", 128 + signal.SIGSEGV, "ended here"),
        ("faults.c", "without_stack", 128 + signal.SIGSEGV, "ended here"),
    ],
)
def test_what_cannot_be_traced_is_a_gap(build, nanospan, source, scenario, status, reason):
    assert reason in record(nanospan, build(source), scenario, status=status).notes
    assert reason in dump(nanospan, "--thread", "#1", "--count", 1)[0]["error"]


def test_program_outlives_a_killed_recorder(build, nanospan):
    command = [nanospan.executable, "record", "--instructions", "--", build("fate.c"), "serve"]
    recorder = nanospan.start(*command, stdin=PIPE)
    assert recorder.stdout.readline().startswith("ready")
    recorder.kill()
    recorder.wait()
    assert nanospan.finish(recorder, "\n").stdout == "finished\n"
    assert not nanospan.json("info")["complete"]
