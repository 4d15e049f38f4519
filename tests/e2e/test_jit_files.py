"""Any runtime's jitdump and perf map, in samples and in instruction traces."""

import os
import pwd
from subprocess import PIPE

import pytest
from jit import check_thirds, line_counts, perf_map, sample, stacks, totals
from sample_rights import skip_if_forbidden


@pytest.mark.parametrize("words", ["", "tsc", "move", "hoard"])
def test_a_reused_address_is_split_by_time(nanospan, toy_jit, words):
    result = sample(nanospan, toy_jit, "450", *words.split())
    check_thirds(nanospan)
    assert (nanospan.directory / f"jit-{int(result.stdout)}.dump").exists()


def test_a_dumps_unwind_rules_and_code_are_used(nanospan, toy_jit):
    sample(nanospan, toy_jit, "300")
    inside = [(stack, count) for stack, count in stacks(nanospan) if stack[-1] == "late"]
    assert inside and all(stack[-3:-1] == ["main", "run"] for stack, _ in inside)
    listing = nanospan.view("annotate", "late")
    assert listing.index("toy.src:21") < listing.index("imulq") < listing.index("toy.src:22")


def test_what_a_killed_process_had_not_flushed_is_read(nanospan, toy_jit):
    """The recorder has seen it run `early` by the time that it is killed."""
    result = sample(nanospan, toy_jit, "1500", "stdio", status=137)
    assert (nanospan.directory / f"jit-{int(result.stdout)}.dump").stat().st_size == 40
    assert line_counts(nanospan)["toy.src", 11, "early"] > 50


def test_a_cut_off_dump_gives_what_is_whole_and_a_message(nanospan, toy_jit):
    result = sample(nanospan, toy_jit, "450", "cut", warns=True)
    check_thirds(nanospan)
    assert "cut off after byte" in result.stderr
    assert "cut off after byte" in nanospan.view("report").replace("\n", " ")


def test_a_perf_map_names_code_and_is_left_to_its_owner(nanospan, toy_jit):
    pid = int(sample(nanospan, toy_jit, "300", "map").stdout)
    perf_map(pid).unlink()
    counts = totals(nanospan)
    assert 30 < counts["early"] < counts["late"]


def attach(nanospan, toy_jit, *words, prepare=lambda pid: None):
    target = nanospan.start(toy_jit, "0", "wait", *words, stdin=PIPE)
    assert int(target.stdout.readline()) == target.pid
    try:
        prepare(target.pid)
        for seconds in (0.2, 1, 5, 25):  # Until it has had a turn on a CPU.
            result = nanospan.run(
                "record", "--sample", "-p", str(target.pid), "--duration", f"{seconds}s"
            )
            skip_if_forbidden(result.stderr)
            assert result.returncode == 0, result.stderr
            if sum(count for _, count in stacks(nanospan)) >= 20:
                return result
    finally:
        target.kill()
        nanospan.finish(target)
        perf_map(target.pid).unlink(missing_ok=True)


@pytest.mark.parametrize("words", ["tsc", "stdio", "map"])
def test_an_attached_process_has_names_for_its_earlier_code(nanospan, toy_jit, words):
    attach(nanospan, toy_jit, words)
    assert totals(nanospan)["early"] >= 10


def test_a_dump_that_was_removed_is_still_read(nanospan, toy_jit):
    attach(nanospan, toy_jit, prepare=lambda pid: (nanospan.directory / f"jit-{pid}.dump").unlink())
    assert totals(nanospan)["early"] >= 10


@pytest.mark.parametrize("kind", ["symbolic link", "hard link", "regular file", "belongs to user"])
def test_a_planted_perf_map_is_not_believed(nanospan, toy_jit, kind):
    if kind == "belongs to user" and os.geteuid():
        pytest.skip("only root can give a file away")
    spare = []

    def plant(pid):
        path = perf_map(pid)
        spare.append(path.with_suffix(".spare"))
        path.rename(spare[0])
        if kind == "symbolic link":
            path.symlink_to(spare[0])
        elif kind == "hard link":
            os.link(spare[0], path)
        elif kind == "regular file":
            os.mkfifo(path)
        else:
            os.chown(spare[0].rename(path), pwd.getpwnam("nobody").pw_uid, -1)

    try:
        result = attach(nanospan, toy_jit, "map", prepare=plant)
    finally:
        spare[0].unlink(missing_ok=True)
    assert kind in result.stderr and "early" not in totals(nanospan)


def test_an_earlier_processs_perf_map_is_not_believed(nanospan, toy_jit):
    attach(nanospan, toy_jit, "map", prepare=lambda pid: os.utime(perf_map(pid), (1, 1)))
    assert "early" not in totals(nanospan)
    assert "wrote no jitdump or perf map" in " ".join(nanospan.view("report").split())


@pytest.mark.parametrize("words", ["", "map"])
def test_instruction_traces_have_the_names_too(nanospan, toy_jit, words):
    result = nanospan.run("record", "--instructions", "--", toy_jit, "30", *words.split())
    assert result.returncode == 0, result.stderr
    perf_map(int(result.stdout)).unlink(missing_ok=True)
    rows = {row["name"]: row for row in nanospan.json("report")["functions"]}
    for name in ("early", "late"):
        assert rows[name]["self_instructions"] == rows[name]["calls"] * (3 * 200000 + 3) > 0
    if not words:
        lines = nanospan.json("report", "--by", "line")["lines"]
        hot = {(row["function"], row["line"]) for row in lines if row["file"] == "toy.src"}
        assert hot == {("early", 10 + i) for i in range(3)} | {("late", 20 + i) for i in range(3)}
