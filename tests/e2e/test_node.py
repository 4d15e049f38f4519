"""Node.js, which is switched on without its noticing."""

import os
import shutil

import pytest
from building import require
from jit import SOURCES, line_counts, litter, sample, stacks, totals
from sample_rights import skip_if_forbidden


def hot_line(file):
    lines = (SOURCES / file).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith("// HOT"))
    return number


@pytest.mark.parametrize(
    "program, file, function",
    [
        ("orbit.js", "orbit.js", "pull"),
        ("fractions.js", "fraction.js", "refine"),
        ("chase.js", "chase.js", "after"),
    ],
)
def test_an_inlined_hot_line_is_under_its_own_file_and_function(nanospan, program, file, function):
    require("node")
    # On a busy machine, the other thread may take longer to optimise than the test runs.
    sample(nanospan, "node", "--no-concurrent-recompilation", SOURCES / program, "0.8")
    counts = {key: n for key, n in line_counts(nanospan).items() if key[0].endswith(".js")}
    assert max(counts, key=counts.get) == (file, hot_line(file), function)
    assert not litter(nanospan)


def test_interpreted_functions_are_named_in_whole_stacks(nanospan, node):
    known = nanospan.execute(node, "--v8-options").stdout
    flags = [f"--no-{tier}" for tier in ("opt", "maglev", "sparkplug") if f"  --{tier} " in known]
    sample(nanospan, node, *flags, SOURCES / "orbit.js", "0.4")
    inside = [(stack, count) for stack, count in stacks(nanospan) if "pull" in stack]
    whole = [
        count
        for stack, count in inside
        if "node::Start" in stack
        and [name for name in stack if name in ("burn", "advance", "pull")]
        == ["burn", "advance", "pull"]
    ]
    assert sum(whole) > 0.8 * sum(count for _, count in inside) > 20


def test_the_program_its_workers_and_its_children_see_no_difference(nanospan, node):
    command = node, SOURCES / "observer.js"
    alone = nanospan.execute(*command)
    assert sample(nanospan, *command).stdout == alone.stdout
    assert alone.stdout.count("]\n") == 3 and not litter(nanospan)
    assert {"inWorker", "inChild"} <= totals(nanospan).keys()


def test_it_is_switched_on_through_a_shell_and_a_script(nanospan):
    require("node")
    script = nanospan.directory / "tool"
    script.write_text(f"#!/usr/bin/env node\nrequire('{SOURCES / 'orbit.js'}');\n")
    script.chmod(0o755)
    sample(nanospan, "sh", "-c", "./tool 0.4; true")
    assert "burn" in totals(nanospan) and litter(nanospan) == ["tool"]


def test_a_module_is_known_by_its_path_and_a_kill_leaves_nothing(nanospan, node):
    folder = nanospan.directory / "my app"
    folder.mkdir()
    (folder / "main.mjs").write_text(
        "function spin() { while (process.cpuUsage().user < 9e5) for (let i = 0; i < 1e5; i++); }\n"
        "spin(); process.kill(process.pid, 'SIGKILL');\n"
    )
    result = sample(nanospan, node, "my app/main.mjs", status=137)
    assert litter(nanospan) == ["my app"] and totals(nanospan)["spin"] > 100
    files = {row["file"] for row in nanospan.json("report", "--by", "line")["lines"]}
    assert str(folder / "main.mjs") in files, result.stderr


def test_it_needs_no_root_and_no_writable_folder(unprivileged):
    require("node")
    nanospan, user = unprivileged
    for name in ("orbit.js", "burn.js"):
        shutil.copy(SOURCES / name, nanospan.directory)
    command = "sh", "-c", f"cd / && exec node {nanospan.directory}/orbit.js 0.4"
    result = nanospan.run("record", "--sample", "--", *command, **user)
    skip_if_forbidden(result.stderr)
    if result.returncode in (126, 127):
        pytest.skip("that user may not run node")
    assert result.stdout == "done\n" and "burn" in totals(nanospan)


@pytest.mark.parametrize("how", ["argument", "variable"])
def test_a_dump_that_the_user_asked_for_stays(nanospan, how):
    require("node")
    flags = ["--perf-prof"] if how == "argument" else []
    environment = {**os.environ, "NODE_OPTIONS": "" if flags else "--perf_prof"}
    sample(nanospan, "node", *flags, SOURCES / "orbit.js", "0.4", env=environment)
    assert "burn" in totals(nanospan)
    assert [name[:4] for name in litter(nanospan)] == ["jit-"]


def test_a_process_that_never_starts_v8_leaves_nothing(nanospan, node):
    pid = sample(nanospan, "sh", "-c", 'echo $$; exec "$0" --version', node).stdout.split()[0]
    assert not os.path.exists(f"/tmp/jit-{pid}.dump")


def test_the_users_own_flags_still_work(nanospan):
    require("node")
    assert sample(nanospan, "node", "--jitless", "-p", "6 * 7").stdout == "42\n"
    assert sample(nanospan, "node", "-p", "6 * 7", "--", "--prof").stdout == "42\n"
    assert not litter(nanospan)
    sample(nanospan, "node", "--prof", "-e", "0")
    assert [name[-6:] for name in litter(nanospan)] == ["v8.log"]
