"""Writes the page of `nanospan html`, and reads its parts and its figures back."""

import base64
import gzip
import json
import re

import pytest

UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
MARKUP = "</script><img src=x onerror=alert(1)>&amp;]]><!--"


def write_page(nanospan, *options):
    path = nanospan.directory / "page.html"
    result = nanospan.run("html", *options, "-o", path)
    if "built without its page" in result.stderr:
        pytest.fail("the page was not built; `make test` installs npm for it")
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return path


def parts_of(path):
    found = re.findall(
        r'<script type="application/gzip" id="part-([\w-]+)">([^<]*)</script>', path.read_text()
    )
    return {
        name: json.loads(gzip.decompress(base64.b64decode(text, validate=True)))
        for name, text in found
    }


def record(nanospan, *words, to="nanospan.data"):
    result = nanospan.run("record", "-o", to, *words)
    assert "nanospan: wrote" in result.stderr, result.stderr


def shows(text, ns):
    """Whether a time on the page is `ns`, to its three digits."""
    if ns is None:
        return text == "–"
    number, unit = re.match(r"([\d.]+) (\w?s)", text).groups()
    return float(number) * UNITS[unit] == pytest.approx(ns, rel=0.00501)


def bounds(text, ns):
    """Whether an error bound on the page is `ns`, rounded up to two digits."""
    found = re.search(r"±([\d.]+)(\w?s)", text)
    return ns <= float(found[1]) * UNITS[found[2]] * 1.000001 <= 1.11 * ns if found else not ns
