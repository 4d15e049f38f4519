"""The JVM agent by itself, which writes a jitdump."""

import os
import re
import struct
import time
from collections import Counter, namedtuple

import pytest
from building import require
from java import HOT_LINE, agent_of, ends_at_hot_line, having, share, stacks_of, system_jdk

LOAD, DEBUG_INFO = 0, 2

Record = namedtuple("Record", "id time body")


def read_dump(path):
    """By perf's specification: its flags, and its records."""
    data = path.read_bytes()
    magic, version, at, machine, _, pid, _, flags = struct.unpack_from("<6I2Q", data)
    assert (magic, version, machine, path.name) == (0x4A695444, 1, 62, f"jit-{pid}.dump")
    records = []
    while at + 16 <= len(data):
        id, size, stamp = struct.unpack_from("<IIQ", data, at)
        if at + size > len(data):  # The JVM may end amid a write.
            break
        records.append(Record(id, stamp, data[at + 16 : at + size]))
        at += size
    return flags, records


def load_of(record):
    _, _, _, address, size, _ = struct.unpack_from("<2I4Q", record.body)
    name, code = record.body[40:].split(b"\0", 1)
    assert len(code) == size
    return name.decode(), address


def run_with_agent(nanospan, folder, *arguments, environment=None):
    agent = f"-agentpath:{agent_of(nanospan)}=dir={nanospan.directory}"
    result = nanospan.execute(folder / "java", agent, *arguments, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    (path,) = nanospan.directory.glob("jit-*.dump")
    return read_dump(path)


def record_with_perf(nanospan, jdk, java_classes):
    """Returns the words that start perf."""
    require("perf")
    perf = "perf", "--buildid-dir", nanospan.directory / "cache"
    java = (
        jdk / "java",
        f"-agentpath:{agent_of(nanospan)}",
        "-Xbatch",
        *java_classes,
        "hot.Main",
        "700",
    )
    environment = {**os.environ, "JITDUMPDIR": str(nanospan.directory)}
    options = "-q -N -e cpu-clock:u -F 1000 -k mono -o perf.data".split()
    if nanospan.execute(*perf, "record", *options, "true").returncode:
        pytest.skip("perf cannot record here")
    assert nanospan.execute(*perf, "record", *options, *java, env=environment).returncode == 0
    return perf


def test_perf_injects_the_dump_and_finds_the_hot_line_in_its_own_file(nanospan, jdk, java_classes):
    perf = record_with_perf(nanospan, jdk, java_classes)
    injected = nanospan.execute(*perf, "inject", "--jit", "-i", "perf.data", "-o", "jit.data")
    assert injected.returncode == 0 and "unknown" not in injected.stderr
    script = nanospan.execute(*perf, "script", "-i", "jit.data", "-F", "ip,sym,srcline").stdout
    lines = Counter(re.findall(r" hot\.\S+\n +(\S+)", script))
    assert lines.total() >= 200
    assert lines[f"Mixer.java:{HOT_LINE}"] > 0.5 * lines.total()


def test_stubs_are_named_and_unloading_comes_before_an_address_is_used_again(
    nanospan, jdk, java_classes
):
    began = time.monotonic_ns()
    flags, records = run_with_agent(nanospan, jdk, *java_classes, "-Xbatch", "churn.Main", "8")
    assert flags == 0 and all(began < record.time < time.monotonic_ns() for record in records)
    names = {load_of(record)[0] for record in records if record.id == LOAD}
    assert {"Interpreter", "call_stub", "churn.Main$Aaaa.run", "churn.Main$Bbbb.run"} <= names
    occupants, unloaded = {}, set()
    for record in records:
        if record.id == LOAD:
            name, address = load_of(record)
            assert not occupants.get(address, "").endswith(("Aaaa.run", "Bbbb.run"))
            occupants[address] = name
        elif record.id == DEBUG_INFO and record.body[8:] == bytes(8) + b"NSPU":
            unloaded.add(occupants.pop(struct.unpack_from("<Q", record.body)[0], None))
    assert {"churn.Main$Aaaa.run", "churn.Main$Bbbb.run"} <= unloaded


@pytest.mark.parametrize("setting, flags", [("1", 1), ("0", 0), ("", 0)])
def test_the_environment_chooses_the_clock(nanospan, build, setting, flags):
    clock = build("java/tsc.c")
    now = (lambda: int(nanospan.execute(clock).stdout)) if flags else time.monotonic_ns
    began = now()
    environment = {**os.environ, "JITDUMP_USE_ARCH_TIMESTAMP": setting}
    found, records = run_with_agent(nanospan, system_jdk(), "--version", environment=environment)
    ended = now()
    assert found == flags and records and all(began < record.time < ended for record in records)


@pytest.mark.parametrize(
    "option, message",
    [("dir=/nowhere", "cannot create /nowhere/jit-"), ("fast", "no option 'fast'; it takes dir=")],
)
def test_a_bad_option_is_explained(nanospan, option, message):
    agent = f"-agentpath:{agent_of(nanospan)}={option}"
    result = nanospan.execute(system_jdk() / "java", agent, "--version")
    assert result.returncode and message in result.stderr


def test_import_reads_the_inline_chains(nanospan, java_classes):
    record_with_perf(nanospan, system_jdk(), java_classes)
    nanospan.view("import", "perf.data")
    stacks = having(stacks_of(nanospan), "hot.Main.batch")
    assert stacks.total() > 200 and share(stacks, ends_at_hot_line) > 0.6
    rows = {row["name"]: row for row in nanospan.json("report")["functions"]}
    assert rows["hot.Mixer.mix"]["module"] == "[java]"
