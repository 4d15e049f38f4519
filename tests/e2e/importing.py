"""What the tests of `import` share: a known flow, and what nanospan and its peers make of it."""

import json
import re
from pathlib import Path

from building import require, run_tool
from pt_packets import Flow

START_TSC = 40_000_000_000
GAP = None


def step(build, folder, *command):
    """The flow of a command."""
    prefix = Path(folder) / "flow"
    run_tool(build("single_step.c", "-lZydis"), prefix, "loader", *command)
    return Flow.load(prefix)


def addresses(steps):
    """Those that Encoder.run and Encoder.follow encode."""
    return [step.address for step in steps[:-1]]


def flow_of(items):
    """Addresses, with GAP for each error."""
    return [
        int(item["loadAddress"], 16) if "loadAddress" in item else GAP
        for item in items
        if "event" not in item
    ]


def errors_of(items):
    return [item["error"] for item in items if "error" in item]


def convert(nanospan, source, *options):
    """Returns the messages."""
    result = nanospan.run("import", source, *options)
    assert result.returncode == 0, result.stderr
    assert nanospan.json("info")["complete"]
    return result.stderr


def dump(nanospan, tid=7, *options):
    return nanospan.json("dump", "--thread", str(tid), "-f", "-a", "-r", *options)


def lldb_dump(bundle, thread=1):
    """Its items, events included."""
    require("lldb-22")
    commands = f"trace load {bundle}", f"thread trace dump instructions {thread} -f -a -r -e -j"
    output = run_tool("lldb-22", "-b", "-o", commands[0], "-o", commands[1])
    return json.loads(output[output.rindex("\n[") :])


def perf_flows(path):
    """By thread: the addresses that `perf script` finds."""
    output = run_tool("perf", "script", "-f", "-i", path, "--itrace=i1i", "-F", "tid,ip")
    flows = {}
    for tid, address in re.findall(r"^\s*(\d+)\s+([0-9a-f]+)\s*$", output, re.M):
        flows.setdefault(int(tid), []).append(int(address, 16))
    return flows
