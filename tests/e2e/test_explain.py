"""`explain` on programs with planted causes.

On a busy machine any call may be preempted for longer than what was planted. So the planted cause
must come first of those that are the program's own, and a test of running time records no
scheduling."""

import os
import shlex

import pytest

SCHEDULER = ("preempted", "migrated")


@pytest.fixture
def explain(nanospan, build):
    def run(scenario, options="", name="handle", needs_scheduling=True):
        program = build("tails.c")
        options += "" if needs_scheduling else " --no-sched"
        recording = nanospan.run("record", *options.split(), "--", program, scenario)
        assert recording.returncode == 0, recording.stderr
        if needs_scheduling and "Off-CPU time was not recorded" in recording.stderr:
            pytest.skip("perf events are refused here")
        return nanospan.json("explain", name)

    return run


def first_own(explanation):
    return next(cause for cause in explanation["causes"] if cause["kind"] not in SCHEDULER)


def identity(cause):
    return cause["name"], cause["kind"]


def test_a_callee_that_takes_longer_and_the_command_that_shows_it(explain, nanospan):
    explanation = explain("longer", needs_scheduling=False)
    cause = explanation["causes"][0]
    assert identity(cause) == ("checksum", "longer")
    assert cause["callers"] == "handle > verify_all > verify"
    assert explanation["instances"] == 500
    events = nanospan.json(*shlex.split(cause["worst"]["command"])[1:])["events"]
    calls = [event for event in events if (event["kind"], event["name"]) == ("leave", "handle")]
    longest = max(call["duration_ns"] for call in calls)  # A neighbour may touch the range.
    assert longest == pytest.approx(cause["worst"]["duration_ns"], rel=0.01)


def test_an_argument_that_goes_with_slowness(explain):
    cause = explain("longer", "--args verify", needs_scheduling=False)["causes"][0]
    assert identity(cause) == ("checksum", "value")
    assert (cause["value"]["parameter"], cause["value"]["text"]) == ("size", "100000000")


def test_a_callee_that_runs_more_often(explain):
    cause = first_own(explain("more_often"))
    assert identity(cause) == ("verify", "more_often")
    assert (cause["count"], cause["typical_count"]) == (5000, 1)


@pytest.mark.parametrize("options, name", [("", "fetch"), ("--libcalls", "nanosleep")])
def test_a_sleep(explain, options, name):
    assert identity(first_own(explain("sleeps", options))) == (name, "blocked")


@pytest.mark.parametrize("options", ["", "--counters page-faults"])
def test_page_faults(explain, options):
    causes = explain("faults", options)["causes"]
    (cause,) = (cause for cause in causes if cause["kind"] == "page_faults")
    assert (cause["name"], cause["callers"]) == ("fill", "handle > buffer")
    assert cause["count"] == pytest.approx(8000, rel=0.01)


def test_page_faults_in_a_segment(explain):
    causes = explain("order_faults", "--probes *", "order")["causes"]
    assert ("parsed -> order:end", "page_faults") in map(identity, causes)


@pytest.mark.parametrize("options", ["", "--counters page-faults"])
def test_page_faults_that_are_not_the_cause(explain, options):
    explanation = explain("faults_aside", options)
    assert identity(first_own(explanation)) == ("fill_and_verify", "longer")
    assert "page_faults" not in {cause["kind"] for cause in explanation["causes"]}


def test_a_lock_and_its_holder(explain):
    cause = first_own(explain("contends", "--libcalls --args *lock"))
    assert identity(cause) == ("pthread_mutex_lock", "blocked")
    holder = cause["lock"]["holder"]
    assert holder["tid"] != cause["worst"]["tid"]
    assert holder["released_in"] == "save_table"


def test_preemption(explain):
    assert explain("preempted")["causes"][0]["kind"] == "preempted"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_migration(explain):
    causes = explain("migrates", "--libcalls")["causes"]
    assert next(cause for cause in causes if cause["kind"] != "preempted")["kind"] == "migrated"


def test_a_steady_program_is_blamed_for_nothing_that_it_does(explain):
    explanation = explain("steady", "--args verify")
    # A stall of the host is real, and looks like running.
    assert {cause["kind"] for cause in explanation["causes"]} <= {*SCHEDULER, "longer"}
    assert explanation["values"] == []


def test_a_segment_and_its_probe_datum(explain):
    cause = explain("order_stages", "--probes *", "order", needs_scheduling=False)["causes"][0]
    assert identity(cause) == ("parsed -> priced", "value")
    assert (cause["value"]["name"], cause["value"]["parameter"]) == ("parsed", "items")


def test_a_transaction_that_waits_for_another_thread(explain):
    cause = first_own(explain("order_queue", "--probes *", "order"))
    assert identity(cause) == ("order:suspend -> order:resume", "suspended")
    assert cause["worst"]["command"].count("--thread") == 2


def test_a_function_as_a_transaction(explain):
    assert identity(first_own(explain("sleeps", "--txn handle -f fetch"))) == ("fetch", "blocked")
