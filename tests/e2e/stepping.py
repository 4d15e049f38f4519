"""Reads instruction traces, and compares them with what a single-stepper sees."""

import struct
from collections import namedtuple

from building import symbol_addresses
from running import shell_status

FIXED_LAYOUT = ("setarch", "--addr-no-randomize")
REGISTERS = "r8 r9 r10 r11 r12 r13 r14 r15 rdi rsi rbp rbx rdx rax rcx rsp rip".split()
Context = namedtuple("Context", REGISTERS)
Step = namedtuple("Step", REGISTERS + ["is_repeated"])


def read_records(path, kind):
    words = struct.Struct(f"{len(kind._fields)}Q")
    return [kind._make(values) for values in words.iter_unpack(path.read_bytes())]


def dump(nanospan, *options):
    return nanospan.json("dump", "--raw", *map(str, options))


def addresses(items):
    return [int(item["loadAddress"], 16) for item in items if "loadAddress" in item]


def gaps(items):
    return [item["error"] for item in items if "error" in item]


def single_step(build, nanospan, *command, start="main"):
    """Returns the finished process and its steps, from a function or else the loader's start."""
    if start != "loader":
        symbols = symbol_addresses(command[0])
        start = str(symbols[start] - symbols["_start"])
    stepper = build("single_step.c", "-lZydis")
    result = nanospan.execute(*FIXED_LAYOUT, stepper, "flow", start, *command)
    return result, read_records(nanospan.directory / "flow.registers", Step)


def record(nanospan, *command, status=0, options=""):
    """Traces a command, which must behave as it does alone."""
    native = nanospan.execute(*command)
    assert shell_status(native.returncode) == status, f"fails untraced: {native.stderr}"
    traced = nanospan.run("record", "--instructions", *options.split(), "--", *command)
    assert (traced.returncode, traced.stdout) == (status, native.stdout), traced.stderr
    return nanospan.load(recording=traced)


def record_in_fixed_layout(nanospan, *command, options=""):
    return nanospan.execute(
        *FIXED_LAYOUT,
        nanospan.executable,
        "record",
        "--instructions",
        *options.split(),
        "--",
        *command,
    )


def renumber_pages(flow):
    """In the order of their first use, since the recorder's mappings move the libraries."""
    pages = {}
    return [(pages.setdefault(address >> 12, len(pages)), address & 0xFFF) for address in flow]


def check_against_stepper(build, nanospan, *command, start="main", status=0, moves=True):
    """The trace must hold just the steps. `moves` allows for code that is mapped elsewhere."""
    native, steps = single_step(build, nanospan, *command, start=start)
    traced = record_in_fixed_layout(nanospan, *command)
    assert native.returncode == status, native.stderr
    assert (traced.returncode, traced.stdout) == (status, native.stdout), traced.stderr
    items = dump(nanospan, "--forwards", "--all")
    assert not gaps(items)
    expected, flow = [step.rip for step in steps], addresses(items)
    (thread,) = nanospan.json("info")["threads"]
    assert thread["instructions"] == len(flow)
    if start != "loader":
        flow = flow[flow.index(expected[0]) :]
    pairs = zip(*map(renumber_pages if moves else list, (expected, flow)))
    at = next((at for at, (left, right) in enumerate(pairs) if left != right), None)
    assert at is None, f"after {expected[at - 1]:#x}: {flow[at]:#x}, not {expected[at]:#x}"
    assert len(flow) == len(expected)
