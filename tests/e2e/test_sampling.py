"""record --sample, on programs whose stacks are known from their source."""

import errno
import os
import re
import shutil
import signal
from collections import Counter
from pathlib import Path
from subprocess import PIPE

import pytest

from attaching import Resident, text_of, wait_until
from building import PROGRAMS, require
from readers import pprof
from traces import MS
from sample_rights import PARANOIA, skip_if_forbidden

MISSING = "(missing callers)"
UNCERTAIN = "(uncertain callers)"


def is_own(node):
    """Whether it is a function of the program's, out of line."""
    foreign = node["module"].startswith(("lib", "ld-", "[")) or node["name"].endswith("@plt")
    is_mark = node["name"] in (MISSING, UNCERTAIN)
    return is_mark or not (foreign or node["inlined"] or node["name"] == "_start")


class Profile:
    """Self samples and blocked time by stack. A stack has only the programs' own functions."""

    def __init__(self, nanospan, recording):
        skip_if_forbidden(recording.stderr)
        assert recording.returncode == 0, recording.stderr
        self.recording = recording
        self.tree = nanospan.json("tree", "--samples")
        self.notes = "\n".join(notice["message"] for notice in self.tree["notices"])
        self.total = self.tree["samples"]
        self.samples, self.blocked_ns, self.modules = Counter(), Counter(), Counter()
        paths = {None: ()}
        for node in self.tree["nodes"]:
            path = paths[node["id"]] = paths[node["parent"]] + (node["name"],) * is_own(node)
            self.samples[" ".join(path)] += node["self_samples"]
            self.blocked_ns[" ".join(path)] += node["self_off_cpu_ns"] or 0
            self.modules[node["module"]] += node["self_samples"]

    def under(self, prefix):
        return sum(n for stack, n in self.samples.items() if f"{stack} ".startswith(prefix + " "))

    def check_has(self, *stacks):
        """Each stands for 60 ms or more. A busy recorder may lose some samples, and says so."""
        for stack in stacks:
            assert self.samples[stack] + self.tree["lost_samples"] >= 10, (stack, self.samples)


@pytest.fixture
def program(build):
    return build("sampled.c", "-fomit-frame-pointer")


def sample(nanospan, *command, options="", **popen):
    arguments = ("record", "--sample", *options.split(), "--", *command)
    return Profile(nanospan, nanospan.run(*arguments, **popen))


def attach(resident, options="", **popen):
    nanospan = resident.nanospan
    words = ("record", "--sample", "-p", str(resident.pid), *options.split())
    recorder = nanospan.start(nanospan.executable, *words, **popen)
    skip_if_forbidden(said := recorder.stderr.readline())
    assert "sampling process" in said
    return recorder


def detach(nanospan, recorder):
    recorder.send_signal(signal.SIGINT)
    return Profile(nanospan, nanospan.finish(recorder))


def wait_for_name(nanospan, recorder, name):
    """Until the recorder has read the file, which may be out of reach once its process has gone."""
    words = {name, "Lost"}
    wait_until(
        lambda: recorder.poll() or words & set(nanospan.run("report", "--all").stdout.split())
    )


def plugin(build, name):
    return build("sampled_plugin.c", f"-shared -fPIC -DINNER={name}", name=f"{name}.so")


def test_samples_split_as_the_work_does_and_fall_on_its_line(nanospan, program):
    profile = sample(nanospan, program, "shares")
    one, two = (profile.samples[f"main shares {f} spin"] for f in ("one_third", "two_thirds"))
    assert one + two >= 0.9 * profile.total - 30 and profile.total >= 200
    assert abs(one - (one + two) / 3) <= 6 * (2 / 9 * (one + two)) ** 0.5

    source = (PROGRAMS / "sampled.c").read_text().splitlines()
    hot = nanospan.json("report", "--by", "line")["lines"][0]
    assert "the hot line" in source[hot["line"] - 1] and hot["function"] == "churn"
    assert hot["self_samples"] >= 0.8 * (one + two)
    assert "imul" in nanospan.view("annotate", "spin")
    assert nanospan.json("report")["calls"] is None


@pytest.mark.parametrize("flags, places", [("-g", 2), ("-g0", 1)])
def test_a_functions_calls_have_their_own_frames_only_with_lines(nanospan, build, flags, places):
    sample(nanospan, build("sampled.c", flags), "shares").check_has("main shares one_third spin")
    nanospan.view("export", "--format", "pprof", "-o", "out.pb.gz")
    stacks = pprof(nanospan.directory / "out.pb.gz", "-traces", "-addresses")
    assert len(set(re.findall(r"_thirds?\b.*\n +([0-9a-f]+) shares\b", stacks))) == places


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -O2 -pthread -fomit-frame-pointer",
        "gcc -O0 -pthread",
        "gcc -O2 -g -gz -pthread -fno-asynchronous-unwind-tables",  # Only .debug_frame.
        "clang -O2 -pthread",
    ],
)
def test_stacks_are_whole_through_every_kind_of_frame(nanospan, build, compiler):
    profile = sample(nanospan, build("sampled.c", compiler=compiler), "frames")
    profile.check_has(
        "main frames with_alloca burn spin",
        "main frames realigned burn spin",
        "main frames signalled on_signal burn spin",
        "main frames sorting compare burn spin",
        "main frames in_vdso",
        "coroutine burn spin",
    )
    assert profile.under(MISSING) <= 0.05 * profile.total
    if "Time in the kernel was not sampled" not in profile.notes:
        profile.check_has("main frames in_kernel")
        assert profile.modules["[kernel]"]


@pytest.mark.parametrize("flags", ["", "-ldflags=-w", "-ldflags=-s", "-ldflags=-s -buildmode=pie"])
def test_go_is_unwound_and_named_however_it_is_stripped(nanospan, build, flags):
    program = build("sampled.go", compiler=f"go build {flags}")
    profile = sample(nanospan, program)
    assert "untraced" not in profile.recording.stderr
    rows = {row["name"]: row["samples"] for row in nanospan.json("report")["functions"]}
    assert rows["main.burn"] >= 0.9 * rows["main.spin"] >= 20
    assert profile.tree["truncated_stacks"] <= profile.total - 0.8 * rows["main.spin"]


@pytest.mark.parametrize("options", ["", "--no-follow", "--exe copy"])
def test_threads_children_and_their_programs_are_followed(nanospan, program, tmp_path, options):
    profile = sample(
        nanospan, program, "family", shutil.copy(program, tmp_path / "copy"), options=options
    )
    stacks = ["in_thread burn spin", "main family in_child burn spin", "main after_exec burn spin"]
    wanted = {"": stacks, "--no-follow": stacks[:1], "--exe copy": stacks[2:]}[options]
    profile.check_has(*wanted)
    assert [stack for stack in stacks if profile.samples[stack]] == wanted
    if not options:
        assert {"worker", "copy"} <= {thread["name"] for thread in nanospan.json("info")["threads"]}


def test_an_ordinary_user_needs_no_more(unprivileged, program):
    tool, user = unprivileged
    copy = shutil.copy(program, tool.directory)
    profile = sample(tool, copy, "family", copy, options="--off-cpu", **user)
    profile.check_has("in_thread burn spin", "main after_exec burn spin")
    assert sum(profile.blocked_ns.values()) >= 80 * MS
    if PARANOIA == 2:
        assert "Time in the kernel was not sampled" in profile.notes
        assert not profile.modules["[kernel]"]


def test_a_stack_deeper_than_its_copy_is_completed_or_marked(nanospan, program):
    profile = sample(nanospan, program, "deep")
    whole = f"{UNCERTAIN} main deep " + "descend " * 100 + "burn spin"
    for stack, count in profile.samples.items():
        if count and stack.endswith("burn spin") and stack != whole:
            assert set(stack.removeprefix(MISSING).split()) == {"descend", "burn", "spin"}
    assert profile.samples[whole] and "outermost callers" in profile.notes


def test_callers_that_may_be_confused_are_marked(nanospan, program):
    profile = sample(nanospan, program, "twins")
    deep = [stack for stack in +profile.samples if "_leaf" in stack]
    assert deep and all(stack.startswith((MISSING, UNCERTAIN)) for stack in deep)
    assert (UNCERTAIN in profile.notes) == bool(profile.under(UNCERTAIN))


def test_a_sample_is_of_the_instruction_that_was_in_progress(nanospan, program):
    lost = sample(nanospan, program, "skidding").tree["lost_samples"]
    source = (PROGRAMS / "sampled.c").read_text().splitlines()
    counts = Counter()
    for row in nanospan.json("report", "--by", "line", "--all")["lines"]:
        if row["function"] in ("skidding", "divide") and row["line"]:
            counts[source[row["line"] - 1].partition("/*")[2]] += row["self_samples"]
    # Each loop has about 150 samples.
    assert min(counts[" slow line */"], counts[" rep line */"]) + lost >= 20, counts


def test_a_stale_stack_gives_no_false_callers(nanospan, program):
    profile = sample(nanospan, program, "alternating")
    deep = [stack for stack, count in profile.samples.items() if count and "descend" in stack]
    assert deep and not any("stays_shallow" in stack for stack in deep)


def test_a_sample_in_a_hook_is_of_the_patched_function(nanospan, program):
    profile = sample(nanospan, program, "hooked", options="--sample=4000 -f twice -f tiny")
    assert {"[anon]", "[nanospan]"}.isdisjoint(profile.modules)
    assert profile.under(MISSING) <= 0.02 * profile.total
    whole = {stack for stack in +profile.samples if not stack.startswith((MISSING, UNCERTAIN))}
    assert {stack for stack in whole if "twice" in stack or "tiny" in stack} == {
        "main hooked twice",
        "main hooked twice tiny",
    }
    # Nearly all the time is in hooks, of which `tiny` has four for each two of `twice`.
    tiny, twice = profile.samples["main hooked twice tiny"], profile.samples["main hooked twice"]
    assert tiny > twice > 2 * profile.samples["main hooked"]
    calls = {row["name"]: row["calls"] for row in nanospan.json("report")["functions"]}
    assert calls["tiny"] == 2 * calls["twice"] > 0


def test_samples_mix_with_transactions(nanospan, program):
    profile = sample(nanospan, program, "shares", options="--txn one_third")
    profile.check_has("main shares one_third spin", "main shares two_thirds spin")
    assert "one_third" in nanospan.view("txn")


def test_libraries_that_share_an_address_or_have_no_path_keep_their_names(nanospan, build, program):
    command = (program, "plugins", plugin(build, "first"), plugin(build, "second"))
    recorder = nanospan.start(nanospan.executable, "record", "--sample", *command, stdin=PIPE)
    recorder.stdout.readline()
    wait_for_name(nanospan, recorder, "second")
    profile = Profile(nanospan, nanospan.finish(recorder, "\n"))
    profile.check_has(
        *(f"main plugins call_library run_plugin {f} burn spin" for f in ("first", "second"))
    )


def test_a_containers_files_are_read_through_its_process(nanospan, program, tmp_path):
    require("unshare")
    (tmp_path / "inside").mkdir()
    script = f"mount -t tmpfs none inside && cp {program} inside && inside/{program.name} resident"
    container = ("unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork", "sh", "-c")
    if nanospan.execute(*container, script).returncode:
        pytest.skip("namespaces are not allowed")
    skip_if_forbidden(nanospan.run("record", "--sample", "-o", "/dev/null", "true").stderr)
    resident = Resident(nanospan, nanospan.executable, "record", "--sample", *container, script)
    resident.ask("work")
    wait_for_name(nanospan, resident.process, "spin")
    profile = Profile(nanospan, nanospan.finish(resident.process, ""))
    profile.check_has("old_thread burn spin", "in_thread burn spin")


def test_blocked_time_has_its_stack(nanospan, build):
    # Its functions need the frame pointer, which a blocked thread does not give.
    profile = sample(nanospan, build("sampled.c", compiler="gcc -O0"), "naps", options="--off-cpu")
    blocked = profile.blocked_ns
    if not profile.tree["lost_samples"]:
        assert sum(blocked.values()) >= 300 * MS
        assert blocked["main naps long_nap"] + blocked[MISSING] >= 200 * MS
    in_naps = blocked["main naps long_nap"] + blocked["main naps short_naps"]
    assert 0 < in_naps <= (int(profile.recording.stdout) + 2) * MS
    profile.check_has("main naps burn spin")


def test_attaching_samples_all_threads_and_changes_nothing(unprivileged, build, program):
    tool, user = unprivileged
    copies = [shutil.copy(file, tool.directory) for file in (program, plugin(build, "first"))]
    resident = Resident(tool, copies[0], "resident", copies[1], **user)
    for copy in copies:
        os.unlink(copy)  # As an upgrade does.
    text = text_of(resident.pid)
    recorder = attach(resident, **user)
    assert resident.ask("work") == "done" and text_of(resident.pid) == text
    profile = detach(tool, recorder)
    profile.check_has("old_thread burn spin", "in_thread burn spin")
    if "lack names" not in profile.notes:  # Under Yama, memory cannot be read.
        profile.check_has("main resident call_library run_plugin first burn spin")
    resident.end()


@pytest.mark.parametrize("options", ["", "--off-cpu"])
def test_lost_samples_are_counted(nanospan, program, options):
    if int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text()) < 8000:
        pytest.skip("the kernel would throttle the samples")
    resident = Resident(nanospan, program, "resident")
    recorder = attach(resident, f"--sample=4000 {options}")
    recorder.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, recorder.pid, os.WSTOPPED)
    rounds = 2 + os.cpu_count() // 2  # Enough to fill a ring, wherever the threads run.
    for _ in range(rounds):
        resident.ask("work")
    recorder.send_signal(signal.SIGCONT)
    resident.ask("work")  # Before Linux 6.0, only the next record tells of a loss.
    profile = detach(nanospan, recorder)
    lost = profile.tree["lost_samples"]
    assert lost and ("starts and ends of waits" in profile.notes) == bool(options)
    assert options or 0.5 <= (lost + profile.total) / ((rounds + 1) * 160 * 4) <= 2
    assert f"{lost:,} more lost" in profile.recording.stderr


def test_the_rate_can_come_from_a_file(nanospan, program, tmp_path):
    for line, period in (("sample = yes", 1_001_001), ("Sample = 200", 5_000_000)):
        (tmp_path / "options.ini").write_text(line + "\n")
        recording = nanospan.run("record", "--config", "options.ini", "--", "true")
        assert Profile(nanospan, recording).tree["sample_period_ns"] == period


@pytest.mark.parametrize(
    "words, advice",
    [
        ("--sample=0 true", "from 1 to 100k"),
        ("--sample=fast true", "fast"),
        ("--sample 100 true", "--sample=HZ"),
        ("--sample 4kHz true", "--sample=HZ"),
        ("--off-cpu true", "adds to --sample"),
        ("--sample --last 1s true", "no --last"),
        ("--sample --instructions true", "only one"),
        ("--sample -x main true", "traces no functions"),
    ],
)
def test_what_cannot_work_is_refused(nanospan, words, advice):
    result = nanospan.run("record", *words.split())
    assert result.returncode == 2 and advice in result.stderr, result.stderr


def test_a_refusal_of_perf_events_names_the_remedy(nanospan, build, tmp_path):
    command = (nanospan.executable, "record", "--sample", "--", "touch", "ran")
    result = nanospan.execute(build("scheduling.c"), "forbid_perf", str(errno.EPERM), *command)
    assert result.returncode == 1 and "cannot sample" in result.stderr
    assert "CAP_PERFMON" in result.stderr and not list(tmp_path.iterdir())
