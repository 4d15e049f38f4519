"""A folder of src/ includes only those that the build links it to, directly or not."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The public headers and the runtime's layouts, which have no code to link.
OPEN_TO_ALL = {"nanospan", "runtime"}


def test_no_include_goes_against_the_layers():
    allowed = {}
    for name, links in re.findall(
        r"^nsp_layer\((\w+)(.*)", (ROOT / "CMakeLists.txt").read_text(), re.M
    ):
        allowed[name] = {name}.union(*(allowed[used] for used in re.findall(r"nsp_(\w+)", links)))
    allowed |= {"runtime": set(), "control": {"base"}}
    assert set(allowed) == {folder.name for folder in (ROOT / "src").iterdir()}
    strays = [
        (str(source.relative_to(ROOT)), used)
        for name in allowed
        for source in (ROOT / "src" / name).rglob("*.[chS]")
        for used in re.findall(r'^#include "(\w+)/', source.read_text(), re.M)
        if used not in allowed[name] | OPEN_TO_ALL
    ]
    assert strays == []
