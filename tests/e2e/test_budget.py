"""--budget, top, and the events that an attached process drops instead of waiting."""

import csv
import json
import signal
import time

import pytest

from attaching import Resident, text_of


@pytest.fixture
def program(build):
    return build("resident.c")


def unpatched(trace):
    return {row["name"] for row in trace.report["functions"] if row["unpatched_ns"] is not None}


def test_an_attach_with_no_selection_gives_up_the_hot_functions(nanospan, program):
    server = Resident(nanospan, program, "hot")
    text = text_of(server.pid)
    recorder = server.attach()
    assert "unpatched for the budget of 2%" in recorder.stderr.readline()
    trace = server.detach(recorder)
    assert unpatched(trace) == {"handle", "step"} and "unpatched" in trace.notices
    assert "unpatched at" in nanospan.view("report", "--skipped")
    assert text_of(server.pid) == text


def test_a_server_that_forks_for_each_request(nanospan, program):
    server = Resident(nanospan, program, "forking")
    text = text_of(server.pid)
    recorder = server.attach()
    assert "unpatched for the budget of 2%" in recorder.stderr.readline()
    assert {"handle", "step"} <= unpatched(server.detach(recorder))
    assert text_of(server.pid) == text
    server.end()


def test_what_is_kept_of_a_launched_program_stays_exact(nanospan, program):
    command = (nanospan.executable, "record", "--budget", "5%", "--", program, "serve")
    server = Resident(nanospan, *command)
    for _ in range(40):
        server.ask("work 1000000")
    server.end()
    trace = nanospan.load()
    trace.check_sound()
    assert unpatched(trace) == {"handle", "step"} and trace.calls["handle"] < 40_000_000
    trace.check_calls(rare=40, serve=1, main=1)


def test_explain_and_diff_take_no_cut_for_a_change(nanospan, program):
    command = (nanospan.executable, "record", "--budget", "2%", "--", program, "serve")
    for _ in range(2):
        server = Resident(nanospan, *command)
        for _ in range(300):
            server.ask("batch 100000")
        server.end()
    assert unpatched(nanospan.load()) == {"handle", "step"}
    for options in ((), ("--from", "1ns")):
        causes = nanospan.json("explain", "batch", "--above", "p50", *options)["causes"]
        assert not {"handle", "step"} & {cause["name"] for cause in causes}
    rows = nanospan.json("diff", "nanospan.data.old", "nanospan.data")["functions"]
    assert {row["name"] for row in rows if row["change"] == "unmatched"} == {"handle", "step"}


def test_a_quiet_program_loses_nothing(nanospan, program):
    server = Resident(nanospan, program, "serve")
    recorder = server.attach()
    server.ask("work 1000")
    trace = server.detach(recorder)
    assert not unpatched(trace) and trace.calls["handle"] == 1000


def test_a_transaction_is_never_given_up(nanospan, program):
    server = Resident(nanospan, program, "hot")
    recorder = server.attach("--budget 1% --txn handle -f step")
    assert "exceeded by what it cannot unpatch" in recorder.stderr.readline()
    assert unpatched(server.detach(recorder)) == {"step"}


def starve(server, recorder, lines):
    """Each is done while the recorder stands still, and then a little more while it runs."""
    server.ask("work 0")  # So that the pool does not end just between two requests.
    for line in lines:
        recorder.send_signal(signal.SIGSTOP)
        server.ask(line)
        recorder.send_signal(signal.SIGCONT)
        for _ in range(50):
            server.ask("work 100")
            time.sleep(0.005)


@pytest.mark.parametrize("verb", ["work", "thread"])
def test_drops_are_counted_exactly(nanospan, program, verb):
    server = Resident(nanospan, program, "serve")
    recorder = server.attach("--probes first --no-sched")
    starve(server, recorder, [f"{verb} 3000000"] * 2)
    trace = server.detach(recorder)
    assert trace.report["lost_events"] > 0 and "lost_events" in trace.notices
    assert trace.calls["first"] + trace.report["lost_events"] == 2 * (3000000 + 5000)


def test_transactions_that_a_loss_cuts_are_incomplete(nanospan, program):
    server = Resident(nanospan, program, "serve")
    recorder = server.attach("--probes * -f handle -f rare --no-sched")
    starve(server, recorder, ["work 1000001", "work 1000003", "work 1000002"])
    assert server.detach(recorder).report["lost_events"] > 0
    nanospan.view("export", "--transactions", "-o", "all.csv")
    with open(nanospan.directory / "all.csv") as file:
        numbers = [(row["first.number"], row["second.number"]) for row in csv.DictReader(file)]
    assert numbers and all(first == second != "" for first, second in numbers)
    assert nanospan.json("txn")["incomplete"] > 0


def test_top_shows_each_interval(nanospan, program):
    server = Resident(nanospan, program, "serve")
    text = text_of(server.pid)
    command = ("top", "-p", str(server.pid), "--interval", "20ms", "-f", "handle", "-f", "step")
    top = nanospan.start(nanospan.executable, *command, "--json")
    assert json.loads(top.stdout.readline())["functions"] == []
    server.ask("work 500")
    calls = {"handle": 0, "step": 0}
    while calls["step"] < 1001:
        for row in json.loads(top.stdout.readline())["functions"]:
            calls[row["name"]] += row["calls"]
            assert row["p50_ns"] is None or row["p50_ns"] <= row["p99_ns"] <= row["max_ns"]
    assert calls == {"handle": 500, "step": 1001}
    top.send_signal(signal.SIGINT)
    assert nanospan.finish(top).returncode == 0
    assert text_of(server.pid) == text and not list(nanospan.directory.iterdir())


def test_top_prints_tables(nanospan, program):
    server = Resident(nanospan, program, "hot")
    text = nanospan.view("top", "-p", str(server.pid), "-f", "rare", "--duration", "300ms")
    assert "calls/s" in text and "rare" in text


def test_top_ends_quietly_with_its_reader(nanospan, program):
    server = Resident(nanospan, program, "serve")
    text = text_of(server.pid)
    top = nanospan.start(nanospan.executable, "top", "-p", str(server.pid), "--interval", "10ms")
    top.stdout.close()
    assert top.stderr.read() == "" and top.wait() == 0
    assert text_of(server.pid) == text
