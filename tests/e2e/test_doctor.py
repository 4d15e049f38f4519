"""doctor's findings, against what record then does, where things are allowed and refused."""

import json
import os
import resource
import shutil
from pathlib import Path

import pytest

# For each check, options of record that fail, or else say this, unless it is ok.
USES = {
    "ptrace": ("", None),
    "perf-events": ("--sample", None),
    "kernel-frames": ("--sample", "kernel was not sampled"),
    "hardware-counters": ("--txn main --counters cycles,instructions", None),
}


def examine(tool, *before, **popen):
    result = tool.execute(*before, tool.executable, "doctor", "--json", **popen)
    report = json.loads(result.stdout)
    assert (result.returncode, result.stderr) == (int(not report["can_record"]), "")
    return {check["name"]: check for check in report["checks"]}, report["can_record"]


def check_against_record(tool, checks, program, *before, **popen):
    for name, (options, caveat) in USES.items():
        command = (tool.executable, "record", *options.split(), "--", program, "rows")
        works = tool.execute(*before, *command, **popen).returncode == 0
        if works and caveat:
            works = caveat not in tool.view("info", "--all")
        assert works == (checks[name]["status"] != "no"), checks[name]


def test_it_agrees_with_record_and_leaves_nothing(nanospan, pipeline):
    checks, can_record = examine(nanospan)
    assert can_record and not list(nanospan.directory.iterdir())
    check_against_record(nanospan, checks, pipeline)
    assert nanospan.run("record", "--", pipeline, "rows").returncode == 0
    adapters = nanospan.executable.parents[1] / "lib/nanospan"
    for name in ("jvm", "python", "openmpi", "mpich", "gomp", "ompt", "cuda", "extrae"):
        is_built = (adapters / f"libnanospan-{name}.so").exists()
        assert (checks[f"adapter-{name}"]["status"] == "ok") == is_built
    has_page = nanospan.run("html", "-o", "page.html").returncode == 0
    assert (checks["page"]["status"] == "ok") == has_page
    with open("/proc/cpuinfo") as cpus:
        assert (checks["tsc"]["status"] == "ok") == ("nonstop_tsc" in cpus.read())


def test_the_text_has_every_finding(nanospan):
    checks, _ = examine(nanospan)
    text = nanospan.view("doctor")
    assert [line.split()[:2] for line in text.split("\n\n")[0].splitlines()] == [
        [check["status"], name] for name, check in checks.items()
    ]
    assert all(check["detail"] in text for check in checks.values() if check["status"] == "no")


def test_as_an_ordinary_user_with_no_adapters(unprivileged, pipeline):
    tool, user = unprivileged
    checks, can_record = examine(tool, **user)
    assert can_record
    check_against_record(tool, checks, shutil.copy(pipeline, tool.directory), **user)
    assert "install libopenmpi-dev" in checks["adapter-openmpi"]["detail"]
    assert "install a JDK" in checks["adapter-jvm"]["detail"]


def test_without_ptrace(nanospan, build):
    # LeakSanitizer needs ptrace too.
    checks, can_record = examine(
        nanospan, build("forbidding.c"), "ptrace", env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert not can_record and "a container that allows ptrace" in checks["ptrace"]["detail"]
    assert checks["attach"]["status"] == "no" and checks["tsc"]["status"] != "no"


@pytest.mark.parametrize("how, advice", [("perf", "CAP_PERFMON"), ("perf-fatally", "SIGSYS")])
def test_without_perf_events(nanospan, build, pipeline, how, advice):
    checks, can_record = examine(nanospan, build("forbidding.c"), how)
    assert can_record
    for name in ("perf-events", "kernel-frames", "locked-memory", "hardware-counters"):
        assert checks[name]["status"] == "no" and advice in checks[name]["detail"]
    if how == "perf":
        check_against_record(nanospan, checks, pipeline, build("forbidding.c"), how)


def setting(name):
    return int(Path(f"/proc/sys/kernel/perf_event_{name}").read_text())


def test_without_locked_memory(unprivileged):
    tool, user = unprivileged
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))}
    checks, can_record = examine(tool, **user, **limit)
    assert can_record
    # A user may lock this much for each CPU of the machine, whatever the limit.
    allowed_kb = setting("mlock_kb") * os.cpu_count() / len(os.sched_getaffinity(0))
    if allowed_kb > 1024 or setting("max_sample_rate") < 999 or setting("paranoid") < 0:
        pytest.skip("the kernel's settings allow enough")
    assert checks["locked-memory"]["status"] != "ok"
    if checks["perf-events"]["status"] == "ok":
        assert "ulimit -l" in checks["locked-memory"]["detail"]


def test_every_library_that_does_not_load_is_named_with_its_package(nanospan, tmp_path):
    for name in "libipt.so.2", "libpfm.so.4":
        (tmp_path / name).write_text("no library")
    checks, can_record = examine(nanospan, env={**os.environ, "LD_LIBRARY_PATH": str(tmp_path)})
    assert can_record and checks["libraries"]["status"] == "no"
    assert {"libipt2", "libpfm4"} <= set(checks["libraries"]["detail"].split("install")[1].split())
