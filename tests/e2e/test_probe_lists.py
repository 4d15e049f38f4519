"""`list --probes`, and the file that it writes for `record --config`."""

import random

import pytest

from building import PROGRAMS
from probing import line_of


@pytest.fixture
def program(build):
    return build("probes.c", "-DLOADS")


def record_with(nanospan, text, *command):
    (nanospan.directory / "set.ini").write_bytes(text if isinstance(text, bytes) else text.encode())
    return nanospan.run("record", "--config", "set.ini", *command)


def test_list_gives_each_probe_its_place(nanospan, program):
    probes = nanospan.json("list", "--probes", program)["probes"]
    assert [probe["function"] for probe in probes if probe["name"] == "inlined"] == ["handle"] * 2
    (resume,) = (probe for probe in probes if probe["name"] == "job:resume")
    line = line_of("NSP_TXN_RESUME")
    assert (resume["file"], resume["line"]) == (str(PROGRAMS / "probes.c"), line)
    assert (resume["function"], resume["transaction"], resume["data"]) == ("resume", "job", ["job"])
    rows = [row.split() for row in nanospan.view("list", "--probes", program).splitlines()]
    assert ["job:resume", f"probes.c:{line}", "resume", "job"] in rows


def test_other_probes_get_their_lines_from_debug_information(nanospan, build):
    program = build("usdt.S", "-g", "gcc")
    probes = nanospan.json("list", "--probes", program)["probes"]
    (guarded,) = (probe for probe in probes if probe["semaphore"])
    assert (guarded["name"], guarded["file"]) == ("test:guarded", str(PROGRAMS / "usdt.S"))
    trace = nanospan.record(program, options=f"--probes usdt.S:{guarded['line']}")
    assert "test:guarded" in trace.calls


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("--probes --loops /bin/sh", 2, "takes only a binary"),
        ("--probes", 2, "name a program"),
        ("--probes --json --config /bin/sh", 2, "choose one"),
        ("--probes missing", 1, "cannot open missing"),
        (f"--probes {__file__}", 1, "ELF"),
    ],
)
def test_list_refuses(nanospan, arguments, status, message):
    result = nanospan.run("list", *arguments.split())
    assert result.returncode == status and message in result.stderr


def test_the_written_file_turns_every_probe_on_until_it_is_edited(nanospan, program):
    everything = nanospan.record(program, options="--probes *").calls
    text = nanospan.view("list", "--probes", "--config", program)
    assert record_with(nanospan, text, "--", program).returncode == 0
    assert nanospan.load().calls == everything
    text = text.replace("probes = late", "; probes = late").replace(
        "; txn = FUNCTION", "txn = main"
    )
    assert record_with(nanospan, text, "--", program).returncode == 0
    del everything["late"]
    assert dict(nanospan.load().calls) == dict(everything, main=1)


@pytest.mark.parametrize("seed", range(10))
def test_any_way_of_writing_it_means_the_same(nanospan, program, seed):
    choose = random.Random(seed).choice
    options = [("probes", "order:end"), ("probes", "pars*"), ("function", "handle")]
    options += [("output", "my trace"), ("quiet", choose(["yes", "True", "1"])), ("profile", "off")]
    options.append(("max-size", "1M"))
    lines = [choose(["[record]", "[Record] ; the only one", ""])]
    for name, value in options:
        name = choose([name, name.upper(), f"--{name}", name.replace("-", "_")])
        quote, comment = choose(["", "'", '"']), choose(["", " ; why", "\t# why", "  "])
        lines.append(choose(["", "  ", "\t"]) + name + choose(["=", " = ", ": "]))
        lines[-1] += f"{quote}{value}{quote}{comment}"
        lines += choose([[], [""], ["# probes = late"], ["  ; probes = late"]])
    text = choose(["", "\ufeff"]) + choose(["\n", "\r\n", "\r"]).join(lines)
    result = record_with(nanospan, text, "--probes", "once", "--", program)
    assert (result.returncode, result.stderr) == (0, "")
    expected = {"order:end": 3, "parsed": 3, "handle": 3, "once": 1}
    assert dict(nanospan.load("my trace").calls) == expected


@pytest.mark.parametrize(
    "text, message",
    [
        (
            "; a\n\nprobs = x\n",
            "set.ini:3: 'probs' is not an option of record; did you mean 'probes'",
        ),
        ("quiet = yes\r\nparsed\r\n", "set.ini:2: expected 'OPTION = VALUE'"),
        ("[record\n", "set.ini:1: expected"),
        ("[counters]\nprobes = x\n", "set.ini:2: it is under [counters]"),
        ("quiet = maybe", "set.ini:1: quiet: 'maybe' is neither yes nor no"),
        ("probes =\n", "set.ini:1: probes: it needs a value"),
        ("probes = a, b\n", "set.ini:1: probes: 'a, b' is a list"),
        ("function = a,\n", "set.ini:1: function: 'a,' ends in a separator"),
        ("probes = 'a\n", "set.ini:1: probes: 'a lacks its closing quote"),
        ("probes = a\u00a0\n", "no-break space"),
        ("\nlast = soon\n", "set.ini:2: last: "),
        ("config = set.ini\n", "set.ini:1: one file cannot name another"),
        pytest.param("\nprobes = " + "a" * 20000, "set.ini:2: the line is too long", id="long"),
        ("probes = a".encode("utf-16"), "set.ini:1: NUL bytes"),
        (b"probes = caf\xe9", "is not UTF-8"),
        ("[record]\n; probes = a\n", "set.ini sets no option"),
    ],
)
def test_a_bad_line_is_refused_before_the_program_starts(nanospan, text, message):
    result = record_with(nanospan, text, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr
