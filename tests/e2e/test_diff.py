"""Comparing real builds and runs. Only calls are asserted, since times vary."""

import pytest


def record(nanospan, file, *command):
    nanospan.run("record", "-o", file, "--", *command)


@pytest.mark.parametrize("flags", ["-O3 -flto", "-O1 -g0 -no-pie"])
def test_functions_are_matched_across_builds(nanospan, build, flags):
    record(nanospan, "old", build("calculator.c"))
    record(nanospan, "new", build("calculator.c", flags, name="renamed"))
    diff = nanospan.json("diff", "old", "new")
    assert diff["comparable"]
    parsers = [row for row in diff["functions"] if row["name"].startswith("parse_")]
    assert parsers
    for row in parsers:
        assert row["old"]["calls"] == row["new"]["calls"] > 0


def test_extra_calls_are_exact(nanospan, build):
    stages = build("stages.c")
    record(nanospan, "old", stages)
    record(nanospan, "new", stages, "search", "0", "1")
    for arguments, rows in (((), "functions"), (("--by", "path"), "paths")):
        diff = nanospan.json("diff", *arguments, "old", "new")
        changed = {row["name"]: row for row in diff[rows] if row["delta_calls"]}
        assert list(changed) == ["search"]
        assert changed["search"]["delta_calls"] == 20
        assert changed["search"]["significant"]


def test_stripped_build_cannot_pass(nanospan, build):
    record(nanospan, "old", build("stages.c"))
    record(nanospan, "new", build("stages.c", "-s -O1"))
    result = nanospan.run("diff", "--fail-above", "5%", "old", "new")
    assert result.returncode == 1
    assert "stripped" in result.stderr
