"""Importing what `perf record` has sampled, beside perf's own reading of it."""

import random
import re
import shutil
from collections import Counter

import pytest
from building import require
from jit import SOURCES, check_thirds, line_counts, perf_map, stacks, totals

CLOCK = "-e cpu-clock:u -F 1000"


def perf_record(nanospan, options, *command, **popen):
    require("perf")
    words = "perf", "record", "-N", "-q", "-o", "perf.data", *options.split()
    result = nanospan.execute(*words, "--", *command, **popen)
    if result.returncode:
        pytest.skip(f"perf cannot record that here: {result.stderr}")
    return result


def imported(nanospan, *arguments):
    result = nanospan.run("import", *(arguments or ["perf.data"]))
    assert result.returncode == 0, result.stderr
    return result


def perf_script(nanospan, fields, *options):
    return nanospan.execute("perf", "script", "-F", fields, *options).stdout


@pytest.fixture
def nested(build):
    return build("jit/nested.c", "-O0")


@pytest.mark.parametrize("options", ["", "-g", "--call-graph dwarf", "--call-graph dwarf -z"])
def test_counts_and_callers_are_perfs(nanospan, nested, options):
    perf_record(nanospan, f"{CLOCK} {options}", nested)
    imported(nanospan)
    leaves = Counter(
        line.split()[-1] for line in perf_script(nanospan, "ip,sym", "-G").splitlines()
    )
    ours = Counter()
    for stack, count in stacks(nanospan):
        ours[stack[-1]] += count
    assert ours.total() == leaves.total()
    assert ours["light"] == leaves["light"] > 20 and ours["heavy"] == leaves["heavy"] > 20
    if options:
        chains = perf_script(nanospan, "ip,sym", "--no-inline")
        called = sum(n for stack, n in stacks(nanospan) if stack[-2:] == ["middle", "heavy"])
        assert called == len(re.findall(r" heavy\n.* middle$", chains, re.M)) > 20


def test_a_pipe_is_read_too(nanospan, nested):
    with open(nanospan.directory / "piped", "wb") as piped:
        perf_record(nanospan, f"{CLOCK} -g -o -", nested, stdout=piped)
    imported(nanospan, "piped")
    info = nanospan.json("info")
    assert info["imported"] and info["started"] is None and info["status"] is None
    count = len(perf_script(nanospan, "tid", "-G", "-i", "piped").split())
    assert sum(count for _, count in stacks(nanospan)) == count > 50


def test_one_of_several_events_is_chosen(nanospan, nested):
    perf_record(nanospan, "-e page-faults/period=1/u -e cpu-clock/freq=1000/u", nested)
    events = Counter(name.split("/")[0] for name in perf_script(nanospan, "event").split())
    assert f"{events['page-faults']} samples of page-faults" in imported(nanospan).stderr
    assert sum(count for _, count in stacks(nanospan)) == events["cpu-clock"]
    imported(nanospan, "--event", "page-faults", "perf.data")
    assert sum(count for _, count in stacks(nanospan)) == events["page-faults"]
    result = nanospan.run("import", "--event", "cycles", "perf.data")
    assert result.returncode == 1 and "no event 'cycles', only page-faults" in result.stderr


def test_a_rebuilt_binary_gives_no_names(nanospan, nested, toy_jit):
    program = shutil.copy(nested, nanospan.directory)
    perf_record(nanospan, CLOCK, program)
    shutil.copy(toy_jit, program)
    assert "has build id" in imported(nanospan).stderr
    assert not {"heavy", "main", "run"} & totals(nanospan).keys()


def test_lost_samples_are_counted(nanospan, nested):
    lost = (2).to_bytes(6, "little") + (88).to_bytes(2, "little")
    lost += bytes(8) + (1234).to_bytes(8, "little") + bytes(64)
    with open(nanospan.directory / "piped", "ab") as piped:
        perf_record(nanospan, f"{CLOCK} -o -", nested, stdout=piped)
        piped.write(lost)
    assert "with 1,234 lost" in imported(nanospan, "piped").stderr


@pytest.mark.parametrize("options", ["-g", "--call-graph dwarf,512 -z"])
def test_damage_never_crashes_it(nanospan, nested, options):
    perf_record(nanospan, f"{CLOCK} {options}", nested)
    whole = (nanospan.directory / "perf.data").read_bytes()
    damaged = nanospan.directory / "damaged"
    start, size = (int.from_bytes(whole[at : at + 8], "little") for at in (40, 48))
    damaged.write_bytes(whole[: start + size - 100])
    assert "ends at offset" in imported(nanospan, damaged).stderr
    chance = random.Random(7)
    for _ in range(8):
        data = bytearray(whole)
        for _ in range(12):
            data[chance.randrange(8, start + size)] = chance.choice((0, 255, chance.randrange(256)))
        damaged.write_bytes(data)
        assert nanospan.run("import", damaged).returncode in (0, 1)


@pytest.mark.parametrize("clock", ["", "-k mono"])
@pytest.mark.parametrize("words", ["", "tsc"])
def test_a_jitdump_needs_no_inject_on_any_clock(nanospan, toy_jit, clock, words):
    perf_record(nanospan, f"{CLOCK} {clock}", toy_jit, "450", *words.split())
    result = imported(nanospan)
    check_thirds(nanospan)
    assert "estimated" not in result.stderr or words or not clock


def test_a_dump_is_found_beside_a_recording_that_was_moved(nanospan, toy_jit):
    pid = int(perf_record(nanospan, f"{CLOCK} -k mono", toy_jit, "200").stdout)
    moved = nanospan.directory / "moved"
    moved.mkdir()
    shutil.move(nanospan.directory / "perf.data", moved)
    dump = shutil.move(nanospan.directory / f"jit-{pid}.dump", nanospan.directory / "hidden")
    assert f"jit-{pid}.dump: it cannot be opened" in imported(nanospan, moved).stderr
    shutil.move(dump, moved / f"jit-{pid}.dump")
    imported(nanospan, moved)
    assert "late" in totals(nanospan)


def test_a_perf_map_gives_perfs_counts(nanospan, toy_jit):
    pid = int(perf_record(nanospan, CLOCK, toy_jit, "200", "map").stdout)
    try:
        names = perf_script(nanospan, "ip,sym").split()
        perf_map(pid).write_text(perf_map(pid).read_text().rstrip())
        imported(nanospan)
    finally:
        perf_map(pid).unlink()
    assert [totals(nanospan)[name] for name in ("early", "late")] == [
        names.count("early"),
        names.count("late"),
    ]


def test_javascript_has_its_lines(nanospan):
    require("node")
    flags = "--perf-prof", "--no-concurrent-recompilation", "--no-baseline-batch-compilation"
    perf_record(nanospan, f"{CLOCK} -k mono -g", "node", *flags, SOURCES / "fractions.js", "0.6")
    imported(nanospan)
    counts = {key: n for key, n in line_counts(nanospan).items() if key[0].endswith(".js")}
    assert max(counts, key=counts.get) == ("fraction.js", 6, "refine")
