"""`record --counters`, against the kernel's own sums, `perf stat` and a made-up CPU."""

import csv
import io
import json
import shutil

import pytest
from attaching import Resident

JOBS, PAGES = 20, 100


@pytest.fixture
def offered(nanospan):
    return {row["name"]: row for row in nanospan.json("list", "--counters")["counters"]}


@pytest.fixture
def record(nanospan, build, offered):
    if not offered["software"]["available"]:
        pytest.skip(offered["software"]["reason"])

    def run(scenario, options, under=()):
        arguments = ("record", *options.split(), "--", build("counted.c"), scenario)
        result = nanospan.execute(*under, nanospan.executable, *arguments)
        assert result.returncode == 0, result.stderr
        return [int(word) for word in result.stdout.split()]

    return run


@pytest.fixture
def mock_pmu(nanospan, build):
    command = (build("mock_pmu.c"), "4")
    if nanospan.execute(*command, "/bin/true").returncode:
        pytest.skip("the kernel has no seccomp notifications")
    return command


def kind(nanospan, *options):
    (only,) = nanospan.json("txn", *options)["transactions"]
    return only


def totals(figures):
    return {counter["name"]: counter["total"] for counter in figures["counters"]}


def column(nanospan, name):
    rows = csv.DictReader(io.StringIO(nanospan.view("export", "--transactions")))
    return [row[name] for row in rows]


def perf_stat(nanospan, event, *command):
    if not shutil.which("perf"):
        pytest.skip("needs perf")
    result = nanospan.execute("perf", "stat", "-x,", "-e", event, *command)
    count = result.stderr.split(",")[0]
    if not count.isdigit():
        pytest.skip(f"perf cannot count {event}")
    return int(count)


@pytest.mark.parametrize(
    "options", ["--probes *", "--txn fault_and_sleep", "--probes * -f fault* -t 10s"]
)
def test_software_counters_agree_with_getrusage(nanospan, record, options):
    faults, switches = record("jobs", f"{options} --counters software --counters minor-faults")
    job = kind(nanospan, "--skip", "1")
    counts = totals(job)
    assert counts["page-faults"] == counts["minor-faults"] == JOBS * PAGES
    assert 0 <= faults - JOBS * PAGES < 10  # The kernel's sum has the tracer's too.
    assert JOBS <= counts["context-switches"] <= switches
    assert counts["cpu-migrations"] == job["migrations"]
    on_cpu = kind(nanospan, "--skip", "1", "--raw")["total_ns"] - job["off_cpu_ns"]
    assert counts["task-clock"] == pytest.approx(on_cpu, rel=0.02)
    if "--probes" in options:
        assert [totals(segment)["page-faults"] for segment in job["segments"]] == [JOBS * PAGES, 0]


def test_page_faults_agree_with_perf_stat(nanospan, record, build):
    record("long_gap", "--probes * --counters faults")
    assert column(nanospan, "page-faults")[1] == "5000"
    at_start = perf_stat(nanospan, "page-faults", build("counted.c"), "storm")
    in_all = perf_stat(nanospan, "page-faults", build("counted.c"), "long_gap")
    assert totals(kind(nanospan))["page-faults"] == pytest.approx(in_all - at_start, abs=20)


def test_the_tracer_s_own_faults_are_not_the_program_s(nanospan, record):
    record("storm", "--probes * --counters page-faults")
    assert totals(kind(nanospan, "--skip", "1")) == {"page-faults": 0}


def test_samples_are_not_shown_as_counts(nanospan, record):
    record("jobs", "--probes *")
    assert kind(nanospan)["counters"] == []


def test_any_traced_function_has_counts_afterwards(nanospan, build, record):
    result = nanospan.run("record", "--counters=page-faults", "--", build("counted.c"), "jobs")
    assert "txn --txn FUNCTION" in result.stderr
    job = kind(nanospan, "--txn", "fault_and_sleep", "--skip", "1")
    assert totals(job) == {"page-faults": JOBS * PAGES}


def test_a_window_keeps_its_counters(nanospan, record):
    record("jobs", "--probes * --counters page-faults --last 10s")
    assert totals(kind(nanospan, "--skip", "1")) == {"page-faults": JOBS * PAGES}


@pytest.mark.parametrize("scenario, known", [("overflow", [True, False]), ("confined", [False])])
def test_faults_that_were_not_seen_are_unknown(nanospan, record, scenario, known):
    record(scenario, "--probes * --counters page-faults")
    assert [bool(cell) for cell in column(nanospan, "page-faults")] == known
    assert "Counts are unknown" in nanospan.view("txn")


def test_threads_that_start_during_an_attach_never_count_zero(nanospan, build, record):
    resident = Resident(nanospan, build("counted.c"), "growing")
    recorder = resident.attach("--probes job --counters page-faults")
    resident.ask("")
    resident.detach(recorder)
    resident.end()
    known = [int(faults) for faults in column(nanospan, "page-faults") if faults]
    assert known and min(known) >= PAGES


def test_no_root_is_needed(unprivileged, build, record):
    tool, user = unprivileged
    program = shutil.copy(build("counted.c"), tool.directory)
    result = tool.run("record", "--probes=*", "--counters=software", "--", program, "jobs", **user)
    if "perf_event_paranoid is" in result.stderr:
        pytest.skip("perf events need root here")
    assert totals(kind(tool, "--skip", "1"))["page-faults"] == JOBS * PAGES


@pytest.mark.parametrize(
    "options, reason",
    [
        ("--counters=cylces", "did you mean 'cycles'"),
        ("--counters=ipc,", "name is empty"),
        ("--counters=cycles:nonsense", "libpfm4 refuses it"),
        ("--counters=cgroup-switches", "without a system call"),
        ("--counters=cs:u", "drop its modifier"),
        ("--counters=software --no-sched", "take no --no-sched"),
        ("--counters=ipc -p 4194305", "only software ones"),
        ("--counters=software --profile", "keeps no timeline"),
        ("--counters=" + ",".join(f"r{code}" for code in range(1, 14)), "12 hardware counters"),
    ],
)
def test_bad_counters_are_refused_before_the_command_starts(nanospan, options, reason):
    result = nanospan.run("record", *options.split(), "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (2, "")
    assert reason in result.stderr


def test_what_is_listed_as_missing_is_refused_for_that_reason(nanospan, offered):
    missing = [row for row in offered.values() if not row["available"]]
    if not missing:
        pytest.skip("this machine has every counter")
    result = nanospan.run("record", "--counters", missing[0]["name"], "--", "echo", "ran")
    assert result.returncode and not result.stdout
    assert missing[0]["reason"] in result.stderr
    assert missing[0]["name"] in nanospan.view("list", "--counters")


def test_a_file_of_options_offers_counters(nanospan, build, record):
    listed = nanospan.view("list", "--probes", "--config", build("counted.c"))
    edited = listed.replace("; counters = page-faults", "counters = page-faults")
    (nanospan.directory / "job.ini").write_text(edited)
    record("jobs", "--config job.ini")
    assert totals(kind(nanospan, "--skip", "1")) == {"page-faults": JOBS * PAGES}


def test_hardware_counters_agree_with_perf_stat(nanospan, record, build, offered):
    if not offered["ipc"]["available"]:
        pytest.skip(offered["ipc"]["reason"])
    record("spin", "--probes * --counters ipc")
    job = kind(nanospan)
    assert totals(job)["instructions"] == pytest.approx(400_000_000, rel=0.001)
    assert job["metrics"]["ipc"] > 0
    counted = perf_stat(nanospan, "instructions:u", build("counted.c"), "spin")
    assert totals(job)["instructions"] == pytest.approx(counted, rel=0.01)


@pytest.mark.parametrize(
    "options", ["--probes *", "--txn emulated_job", "--txn emulated_job --args emulated_job"]
)
def test_hooks_read_counters_in_each_thread_and_process(nanospan, record, mock_pmu, options):
    record("emulated_family", f"{options} --counters ipc", mock_pmu)
    job = kind(nanospan)
    assert job["count"] == 6 * JOBS
    assert totals(job) == {"instructions": 350 * job["count"], "cycles": 300 * job["count"]}
    if "--probes" in options:
        assert [segment["metrics"]["ipc"] for segment in job["segments"]] == [3, 0.25]


def test_a_reading_is_retried_or_unknown(nanospan, record, mock_pmu):
    record("emulated_troubles", "--probes * --counters ipc", mock_pmu)
    assert column(nanospan, "instructions") == ["350", "350", "", "", "350", ""]


def test_threads_that_end_leave_few_counters_behind(record, mock_pmu):
    (pages,) = record("emulated_threads", "--probes * --counters ipc", mock_pmu)
    assert 2 <= pages < 100


def test_more_counters_than_the_cpu_has_are_refused(nanospan, mock_pmu):
    arguments = ("record", "--counters", "ipc,cache,branches", "--", "echo", "ran")
    result = nanospan.execute(*mock_pmu, nanospan.executable, *arguments)
    assert result.returncode and not result.stdout
    assert "cannot count branch-instructions: the CPU has too few counters" in result.stderr


def test_a_cpu_s_own_events_are_listed_and_counted(nanospan, record, mock_pmu):
    under = (shutil.which("env"), "LIBPFM_FORCE_PMU=skl", *mock_pmu)
    listing = nanospan.execute(*under, nanospan.executable, "list", "--counters", "--json")
    names = {row["name"] for row in json.loads(listing.stdout)["counters"] if row["available"]}
    assert "UOPS_ISSUED:ANY" in names
    record("emulated_family", "--probes * --counters UOPS_ISSUED:ANY", under)
    assert totals(kind(nanospan)) == {"UOPS_ISSUED:ANY": 350 * 6 * JOBS}
