"""The JDKs that are tested, the programs in tests/programs/java, and the stacks of their traces."""

import re
import shutil
from collections import Counter, namedtuple
from pathlib import Path

import pytest
from adapting import require_adapter
from building import PROGRAMS, require, run_tool
from readers import FETCHED, needed, pprof

SOURCES = PROGRAMS / "java"

Frame = namedtuple("Frame", "name file line inlined")


@pytest.fixture(params=["system", "current"])
def jdk(request):
    """The folder of a JDK's programs."""
    if request.param == "system":
        return system_jdk()
    return Path(needed(shutil.which("java", path=FETCHED / "jdk/bin"), "a current JDK")).parent


def system_jdk():
    require("javac")
    return Path(shutil.which("javac")).resolve().parent


@pytest.fixture(scope="session")
def java_classes(tmp_path_factory, build):
    """The options by which a JVM finds the programs."""
    folder = tmp_path_factory.mktemp("classes")
    run_tool("javac", "--release", "11", "-d", folder, *SOURCES.glob("*/*.java"))
    library = build("java/chains/cross.c", "-shared -fPIC", name="cross.so")
    return ["-cp", folder, f"-Dlibrary={library}"]


def agent_of(nanospan):
    return require_adapter(nanospan, "jvm")


def marked_line(file, mark):
    lines = (SOURCES / file).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))
    return number


HOT_LINE = marked_line("hot/Mixer.java", "HOT")


def ends_at_hot_line(stack):
    """Of hot.Main, in fully inlined code."""
    return list(stack[-3:]) == [
        ("hot.Main.batch", "hot/Main.java", marked_line("hot/Main.java", "CALLS scramble"), False),
        ("hot.Main.scramble", "hot/Main.java", marked_line("hot/Main.java", "CALLS mix"), True),
        ("hot.Mixer.mix", "hot/Mixer.java", HOT_LINE, True),
    ]


def stacks_of(nanospan):
    """How many samples each stack has, outermost frame first, as pprof reads them."""
    nanospan.view("export", "--format", "pprof", "-o", "stacks.pb.gz")
    text = pprof(nanospan.directory / "stacks.pb.gz", "-raw", "-symbolize=none")
    samples, locations = re.split(r"^(?:Samples:|Locations|Mappings)$", text, flags=re.M)[1:3]
    chains = {}
    for number, body in re.findall(
        r"^ *(\d+): \S+ (?:M=\d+ )?(.*\n(?: {9,}.*\n)*)", locations, re.M
    ):
        levels = re.findall(r"^ *(.*?) (\S*?):(\d+)(?::\d+)? s=", body, re.M)
        chains[number] = [
            Frame(name, file, int(line), index + 1 < len(levels))
            for index, (name, file, line) in enumerate(levels)
        ]
    stacks = Counter()
    for count, numbers in re.findall(r"^ *(\d+)[ \d]*: ([\d ]+)$", samples, re.M):
        frames = [frame for number in numbers.split() for frame in chains[number]]
        stacks[tuple(reversed(frames))] += int(count)
    return stacks


def share(stacks, test):
    return sum(count for stack, count in stacks.items() if test(stack)) / stacks.total()


def having(stacks, name):
    return Counter({s: count for s, count in stacks.items() if any(f.name == name for f in s)})


def is_complete(stack):
    return stack[0].name != "(missing callers)"
