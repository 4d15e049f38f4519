"""record -p: what it records of a running process, and what it refuses."""

import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from attaching import (
    Resident,
    await_attach,
    mapped_size,
    mappings,
    read_memory,
    text_of,
    wait_until,
)
from building import require, run_tool, symbol_addresses

ALL = "--budget none"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture
def program(build):
    return build("resident.c")


@pytest.fixture
def server(nanospan, program):
    return Resident(nanospan, program, "serve")


def trace_work(server, options=ALL, line="work 100"):
    recorder = server.attach(options)
    server.ask(line)
    return server.detach(recorder)


@pytest.mark.parametrize("flags", ["", "-no-pie", "-static", "-O0 -fcf-protection"])
def test_counts_what_runs_while_attached_and_restores_the_code(nanospan, build, flags):
    server = Resident(nanospan, build("resident.c", flags), "serve")
    server.ask("work 7")
    text = text_of(server.pid)
    recorder = server.attach(ALL)
    assert text_of(server.pid) != text
    server.ask("work 100")
    server.ask("thread 10")
    trace = server.detach(recorder)
    assert text_of(server.pid) == text
    trace.check_sound()
    trace.check_calls(handle=110, rare=2, serve=0)
    trace.check_callers(step={"handle": 220, "rare": 2})
    assert "attached" in trace.notices and trace.info["command"][1:] == ["serve"]
    server.end()


def test_probes_transactions_arguments_and_library_calls(nanospan, server):
    trace = trace_work(server, f"{ALL} --probes * --txn rare --args handle --libcalls")
    assert trace.calls["first"] == 100 and trace.function("strtok")["module"] == "libc.so.6"
    counts = {kind["name"]: kind["count"] for kind in nanospan.json("txn")["transactions"]}
    assert counts == {"request": 100, "rare": 1}
    assert "handle(number=99)" in nanospan.view("replay").replace(" = ", "=")


def test_a_call_that_is_open_at_the_detach_is_not_a_whole_one(nanospan, server):
    trace = trace_work(server, "--libcalls --txn fgets")
    assert trace.calls["fgets"] <= 1 and trace.report["lost_events"] == 0
    assert not any(kind["count"] for kind in nanospan.json("txn")["transactions"])


def test_threads_that_were_there_have_their_time_off_the_cpu(nanospan, program):
    server = Resident(nanospan, program, "blocked", "0")
    recorder = server.attach("--libcalls -f fgets")
    for line in ("work 1", "work 1", "work 1"):
        server.ask(line)
        subprocess.run(["sleep", "0.02"])
    trace = server.detach(recorder)
    if "Off-CPU time was not recorded" in trace.notes:
        pytest.skip("perf events are not allowed")
    row = trace.function("fgets")
    assert row["off_cpu_ns"] > 0.5 * row["total_ns"] > 0


@pytest.mark.parametrize("way", range(9))
def test_no_blocked_system_call_notices(nanospan, program, way):
    server = Resident(nanospan, program, "blocked", str(way))
    for options in ("--duration 1ms", "--duration 1ms --lib libc.so"):
        server.visit(options)
    server.ask("work 1")
    server.end()


def test_semaphores_go_up_and_down(nanospan):
    python = "/usr/bin/python3"
    note = re.search(r"gc__start\n.*Semaphore: (\w+)", run_tool("readelf", "-n", python))
    if not note:
        pytest.skip("Python was built without probes")
    script = "import gc, sys\nprint('ready')\nfor _ in sys.stdin: print(gc.collect())"
    server = Resident(nanospan, python, "-Su", "-c", script)
    is_fixed = Path(python).read_bytes()[16] == 2
    semaphore = int(note[1], 16) + (0 if is_fixed else next(mappings(server.pid))[0])
    killed = server.attach("--probes gc__start")
    killed.kill()
    nanospan.finish(killed)
    recorder = server.attach("--probes gc__start")
    assert read_memory(server.pid, semaphore, 2) == b"\1\0"
    server.ask("")
    assert server.detach(recorder).calls["python:gc__start"] == 1
    assert read_memory(server.pid, semaphore, 2) == b"\0\0"


def test_a_forked_child_is_traced_and_restored(server):
    text = text_of(server.pid)
    recorder = server.attach(ALL)
    child = int(server.ask("fork"))
    server.ask("work 5")
    server.ask("system")
    trace = server.detach(recorder)
    assert text_of(child) == text == text_of(server.pid)
    assert trace.calls["handle"] == 5 and "programs that it started" in trace.notes
    server.end()


def test_names_the_children_that_it_had_already(server):
    child = server.ask("fork")
    recorder = server.attach(ALL)
    server.ask("work 5")
    trace = server.detach(recorder)
    assert f"had already are not traced: {child};" in trace.notes


@as_root
def test_a_process_that_locks_its_memory_pins_little_more(server):
    def locked_kb():
        return int(re.search(r"VmLck:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])

    server.ask("lock")
    before = locked_kb()
    for _ in range(2):
        assert trace_work(server).calls["handle"] == 100
    assert locked_kb() - before < 1024
    server.end()


def is_patched(pid, path):
    """Whether that file's code differs in the process."""
    file = Path(path).read_bytes()
    return any(
        read_memory(pid, start, end - start)[: len(file) - offset] != file[offset:][: end - start]
        for start, end, permissions, offset, mapped in mappings(pid)
        if "x" in permissions and mapped == str(path)
    )


def test_a_library_is_patched_soon_after_each_load(server, build):
    library = build("codec.c", "-shared -fPIC", name="libcodec.so")
    recorder = server.attach("--lib libcodec.so -f encode -f rare")
    for _ in range(3):
        server.ask(f"load {library}")
        wait_until(lambda: is_patched(server.pid, library))
        server.ask("call 1")
    assert server.detach(recorder).calls["encode"] >= 3
    assert not is_patched(server.pid, library)
    server.end()


def test_follows_the_process_through_its_own_exec(server, program):
    recorder = server.attach(ALL)
    server.ask("work 1")
    assert server.ask("exec") == "ready"
    wait_until(lambda: is_patched(server.pid, program))
    server.ask("work 2")
    assert server.detach(recorder).calls["handle"] == 3
    assert not is_patched(server.pid, program)


def test_ends_with_the_process(nanospan, server):
    recorder = server.attach(ALL)
    server.ask("work 3")
    server.end()
    result = nanospan.finish(recorder)
    assert result.returncode == 0 and "has ended" in result.stderr
    assert nanospan.load().calls["handle"] == 3


def test_a_process_whose_first_thread_has_ended(nanospan, program):
    server = Resident(nanospan, program, "headless")
    wait_until(lambda: " Z " in Path(f"/proc/{server.pid}/stat").read_text())
    assert trace_work(server).calls["handle"] == 100
    server.end()


def test_a_stopped_process_stays_stopped(server):
    stat = Path(f"/proc/{server.pid}/stat")
    os.kill(server.pid, signal.SIGSTOP)
    wait_until(lambda: " T " in stat.read_text())
    server.visit()
    wait_until(lambda: " T " in stat.read_text())
    os.kill(server.pid, signal.SIGCONT)
    server.ask("work 1")
    server.end()


def test_a_program_that_was_replaced_on_disk_by_its_own_user(unprivileged, program):
    nanospan, user = unprivileged
    path = shutil.copy(program, nanospan.directory)
    server = Resident(nanospan, path, "serve", **user)
    os.remove(path)
    shutil.copy("/bin/true", path)
    recorder = server.attach(ALL, **user)
    server.ask("work 4")
    assert server.detach(recorder).calls["handle"] == 4
    server.end()


@as_root
def test_a_process_in_other_namespaces(nanospan, program):
    require("unshare")
    script = f"mount -t tmpfs none /mnt && cp {program} /mnt/inside && exec /mnt/inside serve"
    command = ["unshare", "--mount", "--pid", "--net", "--ipc", "--fork", "--mount-proc"]
    if nanospan.execute(*command, "true").returncode:
        pytest.skip("namespaces are not allowed")
    server = Resident(nanospan, *command, "sh", "-c", script)
    server.pid = int(nanospan.execute("pgrep", "-P", str(server.pid)).stdout)
    trace = trace_work(server)
    assert trace.calls["handle"] == 100 and trace.info["threads"][0]["tid"] == server.pid
    server.end()


@as_root
def test_a_process_under_seccomp_keeps_its_ids(nanospan, server):
    server.ask("confine")
    result = nanospan.run("record", "-p", str(server.pid), "--duration", "1ms")
    if "suspending its seccomp filter" in result.stderr:
        pytest.skip("this root may not suspend filters")
    trace = trace_work(server, line="work 2000")
    assert trace.calls["handle"] == 2000 and trace.info["threads"][0]["tid"] == server.pid
    server.end()


def test_takes_over_from_a_recorder_that_launched_it(nanospan, program):
    launcher = Resident(nanospan, nanospan.executable, "record", "--", program, "serve")
    launcher.pid = int(launcher.ask("work 1"))
    assert "records it already" in nanospan.run("record", "-p", str(launcher.pid)).stderr
    launcher.process.kill()
    wait_until(lambda: launcher.process.poll() is not None)
    assert trace_work(launcher).calls["handle"] == 100
    assert not is_patched(launcher.pid, program)


def test_duration_ends_the_trace_of_a_command_that_runs_on(nanospan, program):
    command = (nanospan.executable, "record", "--duration", "500ms", "--", program, "serve")
    launcher = Resident(nanospan, *command)
    pid = int(launcher.ask("work 3"))
    assert "--duration has passed" in launcher.process.stderr.readline()
    assert not is_patched(pid, program)
    launcher.ask("work 10")
    trace = nanospan.load()
    assert trace.info["complete"] and trace.calls["handle"] <= 3 and trace.calls["serve"] == 1
    launcher.end()


def check_refused(nanospan, pid, cause, options="", **popen):
    result = nanospan.run("record", "-p", str(pid), "-o", "refused", *options.split(), **popen)
    assert result.returncode == 1 and cause in result.stderr, result.stderr


def test_a_recorder_that_is_about_to_write_keeps_others_out(nanospan, build, server):
    """Or it would write the file's bytes over their patches."""
    stall = build("stall_at_write.c", "-shared -fPIC")
    variables = {"LD_PRELOAD": str(stall), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    recorder = server.start_recorder(ALL, env={**os.environ, **variables})
    stop = os.waitid(os.P_PID, recorder.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    assert stop.si_code == os.CLD_STOPPED
    check_refused(nanospan, server.pid, "another nanospan came first", "--duration 1ms")
    recorder.send_signal(signal.SIGCONT)
    await_attach(recorder)
    server.ask("work 100")
    assert server.detach(recorder).calls["handle"] == 100
    server.end()


def test_refusals_name_the_cause_and_change_nothing(nanospan, program):
    server = Resident(nanospan, program, "blocked", "0")
    before = text_of(server.pid), mapped_size(server.pid)
    check_refused(nanospan, 2**22 + 1, "no such process")
    thread = max(map(int, os.listdir(f"/proc/{server.pid}/task")), key=lambda id: id != server.pid)
    check_refused(nanospan, thread, f"name its process, {server.pid}")
    check_refused(nanospan, server.pid, "did you mean 'handle'", "-f handel")
    assert not (nanospan.directory / "refused").exists()
    assert (text_of(server.pid), mapped_size(server.pid)) == before
    recorder = server.attach()
    check_refused(nanospan, server.pid, f"as process {recorder.pid}")
    server.detach(recorder)
    server.end()


@pytest.mark.parametrize("names", [["refused"], ["refused", "refused.old"], ["refused.old"]])
def test_a_refusal_keeps_the_earlier_traces(nanospan, server, names):
    for name in names:
        nanospan.view("record", "-o", name, "--", "true")
    earlier = {name: (nanospan.directory / name).read_bytes() for name in names}
    check_refused(nanospan, server.pid, "nothing to trace", "-f handel")
    kept = {path.name: path.read_bytes() for path in nanospan.directory.glob("refused*")}
    assert kept == earlier
    server.visit("-o refused --duration 1ms")
    assert sorted(nanospan.directory.glob("refused*"))[-1].name == "refused.old"


@pytest.mark.parametrize(
    "kind, limit, remedy",
    [(resource.RLIMIT_NOFILE, 3, "--nofile"), (resource.RLIMIT_AS, 50 << 20, "ulimit -v")],
)
def test_names_the_limit_that_is_in_the_way(nanospan, server, kind, limit, remedy):
    resource.prlimit(server.pid, kind, (limit, limit))
    check_refused(nanospan, server.pid, remedy)
    server.ask("work 1")
    server.end()


def test_refuses_a_process_that_a_debugger_holds(nanospan, server):
    require("strace")
    tracer = nanospan.start("strace", "-p", str(server.pid))
    assert "attached" in tracer.stderr.readline()
    check_refused(nanospan, server.pid, f"process {tracer.pid} (strace) traces it")


@as_root
def test_refuses_another_users_process(unprivileged, program):
    nanospan, user = unprivileged
    check_refused(nanospan, Resident(nanospan, program, "serve").pid, "belongs to user 0", **user)


def test_refuses_a_filter_that_it_cannot_suspend(unprivileged, program):
    nanospan, user = unprivileged
    server = Resident(nanospan, shutil.copy(program, nanospan.directory), "serve", **user)
    server.ask("confine")
    check_refused(nanospan, server.pid, "seccomp filter", **user)
    server.ask("work 1")
    server.end()


def test_leaves_code_that_something_else_has_changed(nanospan, build):
    program = build("resident.c", "-no-pie")
    server = Resident(nanospan, program, "serve")
    with open(f"/proc/{server.pid}/mem", "wb", buffering=0) as memory:
        memory.seek(symbol_addresses(program)["block"])
        memory.write(b"\xcc")
    text = text_of(server.pid)
    check_refused(nanospan, server.pid, "differs from its file", "--duration 1ms")
    assert text_of(server.pid) == text
