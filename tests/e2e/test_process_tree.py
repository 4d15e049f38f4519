"""fork, exec, wait and system as calls, and the process tree of `info`."""

import re

import pytest


def roles(trace):
    rows = re.findall(r"^process (\w+) (\d+) (\d+)$", trace.stderr, re.M)
    return {role: (int(pid), int(parent)) for role, pid, parent in rows}


@pytest.mark.parametrize("flags", ["", "-fno-plt", "-static"])
def test_tree_agrees_with_what_the_processes_say(build, nanospan, flags):
    program = build("family.c", flags)
    trace = nanospan.record(program)
    root, child, execed, victim, spawned, shell = trace.info["processes"]
    said = roles(trace)
    assert (root["pid"], root["parent"]) == (said["root"][0], None)
    for row, role in (child, "child"), (execed, "execed"), (victim, "victim"):
        assert (row["pid"], row["parent"]) == said[role]
    assert spawned["parent"] == shell["parent"] == root["pid"]
    assert [row["status"] for row in (root, child, execed, spawned, shell)] == [0, 7, 6, 0, 3]
    assert victim["killed"] and not child["killed"]
    assert (child["command"], child["execs"]) == (str(program), [])
    assert execed["command"] == f"{program} 'two words'"
    assert re.fullmatch(r"sh -c (-- )?'exit 3'", shell["command"])
    assert child["start_ns"] < execed["start_ns"] < execed["execs"][0]["time_ns"]
    assert execed["execs"][0]["time_ns"] < execed["end_ns"] < child["end_ns"] < root["end_ns"]


def test_process_calls_lie_under_their_callers(build, nanospan):
    trace = nanospan.record(build("family.c"))
    trace.check_callers(
        execl={"be_child": 1}, waitpid={"reap": 4}, system={"main": 1}, posix_spawnp={"main": 1}
    )
    assert trace.callers("fork") == {"main": 2, "be_child": 1}
    assert trace.calls["printf"] == 0


@pytest.mark.parametrize("options, forks", [("-f reap", 0), ("-f fork", 3), ("-x fork", 0)])
def test_process_calls_are_chosen_like_functions(build, nanospan, options, forks):
    trace = nanospan.record(build("family.c"), options=options)
    trace.check_calls(fork=forks)
    assert len(trace.info["processes"]) == 6


def test_info_draws_the_tree(build, nanospan):
    nanospan.record(build("family.c"))
    text = nanospan.run("info", env={"LC_ALL": "C.UTF-8"}).stdout
    drawn = re.search(r"status +process\n(.*?)\n\n", text, re.S)[1].splitlines()
    ends = [
        "family",
        "7  ├─(fork)",
        "family 'two words'",
        "killed  ├─(fork)",
        "0  ├─true",
        "'exit 3'",
    ]
    assert len(drawn) == len(ends) and all(map(str.endswith, drawn, ends)), drawn
    assert "6  │ └─" in drawn[2]


def test_one_process_that_is_killed_after_an_exec(nanospan):
    trace = nanospan.record("sh", "-c", "exec sh -c 'kill -TERM $$'", status=143)
    (process,) = trace.info["processes"]
    assert (len(process["execs"]), process["status"], process["killed"]) == (2, 143, True)


def test_window_leaves_out_processes_that_had_ended(build, nanospan):
    script = f"{build('family.c')}; sleep 0.2; exit 0"
    nanospan.view("record", "--last", "1us", "--", "sh", "-c", script)
    assert not any("family" in row["command"] for row in nanospan.json("info")["processes"][1:])
