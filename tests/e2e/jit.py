"""The runtimes that are tested, and the programs in tests/programs/jit."""

import shutil
from pathlib import Path

import pytest
from building import PROGRAMS, require
from readers import FETCHED, needed
from sample_rights import skip_if_forbidden

SOURCES = PROGRAMS / "jit"


def fetched(folder, program):
    return needed(shutil.which(program, path=FETCHED / folder / "bin"), folder)


@pytest.fixture(params=["system", "current"])
def node(request):
    if request.param == "current":
        return fetched("node", "node")
    require("node")
    return "node"


@pytest.fixture(params=["python3.12", "python3.13"])
def python(request):
    return fetched(request.param, request.param)


@pytest.fixture
def toy_jit(build):
    return build("jit/toy_jit.c")


def sample(nanospan, *command, status=0, warns=False, **options):
    result = nanospan.run("record", "--sample", "--", *command, **options)
    skip_if_forbidden(result.stderr)
    assert result.returncode == status, result.stderr
    assert ("generated code" in result.stderr) == warns, result.stderr
    return result


def totals(nanospan):
    """The samples in each function and what it called."""
    counts = {}
    for row in nanospan.json("report")["functions"]:
        counts[row["name"]] = counts.get(row["name"], 0) + row["samples"]
    return counts


def line_counts(nanospan):
    """The samples of each line, by its file's name, its number and its function."""
    rows = nanospan.json("report", "--by", "line")["lines"]
    return {
        (Path(row["file"]).name, row["line"], row["function"]): row["self_samples"]
        for row in rows
        if row["file"] and row["line"]
    }


def stacks(nanospan):
    """Each stack, outermost first, with its samples."""
    folded = nanospan.view("export", "--format", "folded", "-o", "/dev/stdout")
    rows = (line.rsplit(" ", 1) for line in folded.splitlines())
    return [(stack.split(";"), int(count)) for stack, count in rows]


def check_thirds(nanospan):
    """Five standard deviations of 450 independent samples are 0.11."""
    counts = line_counts(nanospan)
    early, late = counts["toy.src", 11, "early"], counts["toy.src", 21, "late"]
    assert early + late > 100 and abs(early / (early + late) - 1 / 3) < 0.12


def litter(nanospan):
    return [p.name for p in nanospan.directory.iterdir() if not p.name.startswith("nanospan.data")]


def perf_map(pid):
    return Path(f"/tmp/perf-{pid}.map")
