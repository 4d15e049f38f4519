"""record --last, and the stacks that replay shows after a crash."""

import signal
from subprocess import PIPE

import pytest

from traces import MS, slept


@pytest.fixture
def service(build):
    return build("service.c")


def saved(nanospan):
    return sorted(path.name for path in nanospan.directory.glob("nanospan.data.[0-9]*"))


def stacks(nanospan, file="nanospan.data"):
    deaths = nanospan.json("replay", "--crash", file)["deaths"]
    return sorted([call["name"] for call in death["stack"]][:3] for death in deaths)


CRASHED = [["poke", "corrupt", "crash"], ["wait_for_work", "idler"]]


def test_each_trigger_saves_what_led_up_to_it(nanospan, service):
    last = nanospan.record(service, "slow_twice", options="--last 450ms --trigger handle>150ms")
    assert saved(nanospan) == ["nanospan.data.1", "nanospan.data.2"]
    assert "handle took" in last.stderr and "saved nanospan.data.2" in last.stderr
    assert last.calls["warm_up"] == 0 and "when the recording ended" in last.notes
    for file in saved(nanospan):
        window = nanospan.load(file)
        window.check_sound()
        window.check_calls(warm_up=0, stall=1)
        assert window.function("handle")["max_ns"] > slept(200)
        assert "when handle took" in window.notes
        assert window.info["duration_ns"] == pytest.approx(450 * MS, rel=0.01)
        # The other thread had no event in the window, but was somewhere all the same.
        assert window.function("wait_for_work")["total_ns"] == pytest.approx(450 * MS, rel=0.01)
        assert window.function("wait_for_work")["off_cpu_ns"] in (
            None,
            pytest.approx(450 * MS, rel=0.01),
        )


def test_saves_stop_at_the_limit_and_overwrite_nothing(nanospan, service):
    (nanospan.directory / "nanospan.data.1").write_text("mine")
    trace = nanospan.record(
        service, "slow_twice", options="--last 10ms --trigger stall>1ms --max-saves 1 -t 1ms"
    )
    assert saved(nanospan) == ["nanospan.data.1", "nanospan.data.2"]
    assert (nanospan.directory / "nanospan.data.1").read_text() == "mine"
    assert "1 not saved" in trace.stderr
    assert nanospan.load("nanospan.data.2").function("stall")["max_ns"] > slept(200)


def test_sigusr2_saves_and_does_not_reach_the_program(nanospan, service):
    recorder = nanospan.start(
        nanospan.executable, "record", "--last", "1h", "--", service, "on_demand", stdin=PIPE
    )
    assert recorder.stdout.readline() == "ready\n"
    recorder.send_signal(signal.SIGUSR2)
    assert "saved nanospan.data.1" in recorder.stderr.readline()
    window = nanospan.load("nanospan.data.1")
    window.check_calls(warm_up=1, handle=1)
    assert "SIGUSR2" in window.notes and window.function("on_demand")["p50_ns"] is None
    assert nanospan.finish(recorder, "").returncode == 0


@pytest.mark.parametrize("options", ["", "--last 200ms", "--profile", "-t 1s", "--depth 1"])
def test_a_crash_leaves_the_stack_of_each_thread(nanospan, service, options):
    trace = nanospan.record(service, "crash", options=options, status=139)
    assert stacks(nanospan) == CRASHED
    assert "next: nanospan replay --crash" in trace.stderr
    assert "deaths" in trace.notices and not saved(nanospan)
    assert "#1   corrupt  (service.c:" in nanospan.view("replay", "--crash")


def test_a_call_keeps_its_arguments_though_it_began_before_the_window(nanospan, service):
    nanospan.record(
        service, "slow_twice", options="--last 1ms --trigger handle>150ms --args handle"
    )
    assert "... handle(milliseconds=200)" in nanospan.view("replay", "nanospan.data.1")


def test_a_window_has_its_share_of_a_loop_of_counted_leaves(nanospan, service):
    trace = nanospan.record(service, "spin", options="--last 20ms")
    assert 0 < trace.calls["tick"] < 30_000_000


def test_each_process_that_crashes_is_saved(nanospan, service):
    script = f"{service} crash & sleep 0.05; {service} crash; wait; sleep 0.5; {service} naps"
    nanospan.record("sh", "-c", f"exec 2>&-; {script}", options="--last 10ms")
    assert len(saved(nanospan)) == 2


def test_a_late_death_keeps_the_last_calls(nanospan, service):
    trace = nanospan.record(service, "slow_death", options="--last 100ms", status=137)
    trace.check_calls(handle=1, warm_up=0)
    assert "look_up()" in nanospan.view("replay", "--from", "-50ms")


def test_the_crash_of_a_child_is_saved_while_the_rest_runs_on(nanospan, service):
    last = nanospan.record(service, "child_crash", options="--last 300ms")
    assert saved(nanospan) == ["nanospan.data.1"]
    assert stacks(nanospan, "nanospan.data.1") == CRASHED
    assert not stacks(nanospan) and last.calls["corrupt"] == 0


@pytest.mark.parametrize("scenario, times", [("replace", 1), ("on_demand", 1), ("hasty", 40)])
def test_exec_and_exit_are_no_crashes(nanospan, service, scenario, times):
    nanospan.record("sh", "-c", f"{service} {scenario}; " * times + "true")
    assert not stacks(nanospan)


def test_a_window_that_outgrows_its_memory_says_so(nanospan, service):
    trace = nanospan.record(service, "busy", options="--last 1h --max-size 200k")
    assert 0 < trace.calls["handle"] < 4_000_000
    assert "did not fit in memory" in trace.notes
