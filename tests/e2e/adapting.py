"""What the tests of the adapters share."""

import pytest


def require_adapter(nanospan, name):
    path = nanospan.executable.parents[1] / f"lib/nanospan/libnanospan-{name}.so"
    if not path.exists():
        pytest.skip(f"the adapter {name} is not built")
    return path


def spans(nanospan):
    """Each call and probe as it began, with its `data` by name and, for a call, its `end_ns`."""
    found, open_calls = [], {}
    for event in nanospan.json("replay")["events"]:
        if event["kind"] in ("enter", "probe"):
            data = {word["name"]: word["value"] for word in event.get("arguments", [])}
            found.append({**event, "data": data})
            open_calls[event["tid"], event["depth"]] = found[-1]
        elif event["kind"] == "leave":
            open_calls[event["tid"], event["depth"]]["end_ns"] = event["time_ns"]
    return found


def named(events, name):
    return [event for event in events if event["name"] == name]


def data_of(events, name):
    return [event["data"] for event in named(events, name)]
