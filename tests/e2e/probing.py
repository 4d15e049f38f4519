"""What the tests of probes share."""

from building import PROGRAMS


def hits(nanospan):
    """Each probe that was hit, in order: its name, and its data's texts by their names."""
    return [
        (event["name"], {value["name"]: value["text"] for value in event.get("arguments", ())})
        for event in nanospan.json("replay")["events"]
        if event["kind"] == "probe"
    ]


def line_of(text):
    lines = (PROGRAMS / "probes.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)
