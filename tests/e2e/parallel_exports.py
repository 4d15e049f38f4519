"""Reads the exports that have messages, and checks each against its format's rules."""

import re
from collections import Counter, defaultdict
from types import SimpleNamespace

from readers import perfetto, program, read_with


def paraver(nanospan, *options):
    """Its messages are from, to, tag, bytes, and the times at which they left and came."""
    nanospan.view("export", "-o", "out.prv", *options)
    prv, pcf, row = (
        (nanospan.directory / f"out.{end}").read_text() for end in ("prv", "pcf", "row")
    )
    header, *lines = prv.splitlines()
    shape = r"#Paraver \(\d\d/\d\d/\d{4} at \d\d:\d\d\):(\d+)_ns:1\((\d+)\):1:(\d+)\((.*)\),0"
    end, cpus, tasks, sizes = re.fullmatch(shape, header).groups()
    sizes = [int(task.split(":")[0]) for task in sizes.split(",")]
    assert (len(sizes), sum(sizes)) == (int(tasks), int(cpus))
    assert row.splitlines()[0] == f"LEVEL THREAD SIZE {cpus}" and row.count("\n") == int(cpus) + 1
    states, *blocks = pcf.split("STATES\n")[1].split("EVENT_TYPE\n")
    names = {
        int(block.split()[1]): dict(re.findall(r"^(\d+) +(.*)", block.split("VALUES")[1], re.M))
        for block in blocks
    }
    states = dict(re.findall(r"^(\d+) +(.*)", states, re.M))
    found = SimpleNamespace(messages=[], calls=Counter(), states=Counter())
    latest, state_ends, depths = 0, {}, Counter()
    for kind, _, _, task, thread, time, *rest in (map(int, line.split(":")) for line in lines):
        assert latest <= time <= int(end) and 1 <= thread <= sizes[task - 1]
        latest = time
        if kind == 1:
            assert state_ends.get((task, thread), time) == time < rest[0] <= int(end)
            state_ends[task, thread] = rest[0]
            found.states[task - 1, states[str(rest[1])]] += rest[0] - time
        elif kind == 2:
            found.calls[names[rest[0]][str(rest[1])]] += 1
            depths[task, thread, rest[0]] += 1 if rest[1] else -1
        else:
            sent, _, _, receiver, _, _, received, size, tag = rest
            found.messages.append((task - 1, receiver - 1, tag, size, sent, received))
    assert not any(depth for (_, _, kind), depth in depths.items() if names[kind]["0"] == "End")
    return found


def otf2(anchor):
    """The fields of each event, by its kind, as otf2-print has them."""
    printer = program("otf2-print")
    assert b"INVALID" not in read_with(printer, "-Werror", "-G", anchor)
    text = read_with(printer, "-Werror", anchor).decode()
    assert "INVALID" not in text
    events, stacks = defaultdict(list), defaultdict(list)
    for kind, location, rest in re.findall(r"^([A-Z_]+) +(\d+) +\d+ *(.*)", text, re.M):
        fields = dict(re.findall(r'(\w+): "?((?<=")[^"]*|\w+)', rest), location=location)
        events[kind].append(fields)
        if kind == "ENTER":
            stacks[location].append(rest)
        assert kind != "LEAVE" or stacks[location].pop() == rest
    assert not any(stacks.values())
    return events


def arrows(nanospan, output, *options):
    """The thread, name and time of each end, as Perfetto's trace processor has them."""
    nanospan.view("export", "-o", output, *options)
    ends = "(select s.id, s.ts, s.name, t.name thread from slice s"
    ends += " join thread_track k on s.track_id = k.id join thread t using (utid))"
    query = f"from flow join {ends} a on slice_out = a.id join {ends} b on slice_in = b.id"
    columns = "a.thread, a.name, a.ts, b.thread, b.name, b.ts"
    return perfetto(nanospan.directory / output, (columns, query))[0]
