"""The flame graph of `export --format svg`, read as XML and held against `tree`."""

from xml.etree import ElementTree

import pytest

from exports import export
from pages import MARKUP, record

NAMESPACE = {"": "http://www.w3.org/2000/svg"}
WIDTH, ROW = 1168, 18


def frames_of(root):
    for group in root.iterfind("g/g", NAMESPACE):
        box = group.find("rect", NAMESPACE).attrib
        yield group.findtext("title", namespaces=NAMESPACE), *(
            float(box[key]) for key in ("x", "y", "width")
        )


def test_frames_are_as_wide_as_their_time_and_stand_on_their_callers(nanospan, build):
    record(nanospan, build("calculator.c", "-lm"))
    frames = list(frames_of(ElementTree.parse(export(nanospan, "svg", "--raw")).getroot()))
    nodes = nanospan.json("tree", "--raw")["nodes"]
    whole = sum(node["total_ns"] or 0 for node in nodes if node["parent"] is None)
    ground = max(y for _, _, y, _ in frames)
    for node in nodes:
        width = WIDTH * (node["total_ns"] or 0) / whole
        assert width < 3 or any(
            title.split("\n")[0] == node["name"]
            and y == ground - ROW * node["depth"]
            and drawn == pytest.approx(width, abs=1)
            for title, _, y, drawn in frames
        )
    for _, x, y, width in frames:
        beneath = [(left, left + wide) for _, left, level, wide in frames if level == y + ROW]
        assert y == ground or any(
            left - 0.1 < x and x + width < right + 0.7 for left, right in beneath
        )


def test_names_stay_text_and_notices_go_in(nanospan, build):
    record(nanospan, build("markup.c"), "300", MARKUP)
    root = ElementTree.parse(export(nanospan, "svg")).getroot()
    assert {element.tag.split("}")[1] for element in root.iter()} == {
        "svg",
        "rect",
        "g",
        "title",
        "text",
    }
    assert any(title.startswith(rf"{MARKUP}\xff\xef\xbf\xbf") for title, *_ in frames_of(root))
    text = " ".join(element.text for element in root.iterfind("text", NAMESPACE))
    assert "tracing overhead" in text


def test_empty_trace_says_so(nanospan, pipeline):
    record(nanospan, "-f", "nothing", pipeline, "rows")
    assert "no timed calls" in "".join(
        ElementTree.parse(export(nanospan, "svg")).getroot().itertext()
    )
