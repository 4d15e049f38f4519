"""The real readers of the export formats. scripts/install-readers fetches two of them."""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest
from building import ROOT

FETCHED = Path(os.environ.get("NSP_TEST_READERS", ROOT / "build/readers"))

# Perfetto's engine expects to be a web worker. This joins its message port to stdin and stdout.
WORKER = """
const read = (name) => require("fs").readFileSync(`${process.argv[1]}/${name}`);
class XMLHttpRequest { open(_, name) { this.response = read(name); } send() {} }
Object.assign(globalThis, { self: globalThis, location: { href: "" }, XMLHttpRequest });
Object.assign(globalThis, { importScripts() {}, onmessage: null });
console.log = console.error;
require("vm").runInThisContext(read("engine_bundle.js").toString());
const port = { postMessage: (data) => process.stdout.write(data) };
onmessage({ data: port });
process.stdin.on("data", (data) => port.onmessage({ data }));
"""


def needed(found, name):
    if not found:
        could_have_it = os.environ.get("CI") and shutil.which("micromamba")
        (pytest.fail if could_have_it else pytest.skip)(
            f"{name} is not installed; `make test` installs it where it can"
        )
    return found


def program(name, folder=None):
    return needed(folder and shutil.which(name, path=folder) or shutil.which(name), name)


def read_with(*command, **options):
    """What a reader prints, which must have no complaint."""
    result = subprocess.run(command, capture_output=True, **options)
    assert (result.returncode, result.stderr.decode(errors="replace")) == (0, "")
    return result.stdout


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def take_varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def fields_of(message):
    """By number. Perfetto's replies have only integers and sized fields."""
    fields, at = defaultdict(list), 0
    while at < len(message):
        tag, at = take_varint(message, at)
        value, at = take_varint(message, at)
        if tag & 7 == 2:
            value, at = message[at : at + value], at + value
        fields[tag >> 3].append(value)
    return fields


def call_trace_processor(trace, queries):
    """Speaks protos/perfetto/trace_processor/trace_processor.proto. Returns all the text cells."""
    engine = needed(next(FETCHED.glob("perfetto/**/engine_bundle.js"), None), "Perfetto")
    append, finalize, query = 1, 2, 3
    pieces = (trace[at : at + 2**20] for at in range(0, len(trace), 2**20))
    requests = [field(2, append) + field(101, piece) for piece in pieces] + [field(2, finalize)]
    requests += [field(2, query) + field(103, field(1, sql.encode())) for sql in queries]
    stream = b"".join(field(1, field(1, n) + request) for n, request in enumerate(requests))
    result = subprocess.run(
        [program("node"), "-e", WORKER, engine.parent], input=stream, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()[-2000:]
    cells = []
    for reply in map(fields_of, fields_of(result.stdout)[1]):
        assert not reply[5], "a fatal error"
        for outcome in map(fields_of, reply[201] + reply[203]):
            assert not outcome[2], outcome[2]
        for rows in map(fields_of, reply[203]):
            cells += (text for batch in rows[3] for text in fields_of(batch)[5])
    return b"".join(cells).decode().split("\0")[:-1]


def perfetto(path, *queries):
    """The rows of each query, a pair of its columns and the rest from FROM on. Perfetto forgives
    errors, so its statistics must show none."""
    errors = "name, value", "from stats where value and severity != 'info'"
    wrapped = [
        f"select json_group_array(json(row)) from (select json_array({columns}) row {rest})"
        for columns, rest in (errors, *queries)
    ]
    errors, *tables = map(json.loads, call_trace_processor(path.read_bytes(), wrapped))
    assert errors == []
    assert len(tables) == len(queries)
    return tables


def duckdb(path, sql):
    """`sql` reads the table `spans`, whose dialect and types DuckDB guesses."""
    script = f"create table spans as from '{path}'; {sql}"
    command = program("duckdb", FETCHED / "duckdb/bin"), "-init", os.devnull, "-batch", "-bail"
    lines = read_with(*command, "-jsonlines", "-c", script).splitlines()
    return [json.loads(line) for line in lines if line != b"{"]  # It prints that for no rows.


def pprof(path, *options):
    return read_with(program("go"), "tool", "pprof", *options, path).decode()


def pprof_top(path, sample, *options):
    """From each name to its flat and cumulative values."""
    unit = "ns" if sample == "time" else "count"
    whole = "-nodefraction=0", "-nodecount=1000000", f"-unit={unit}", f"-sample_index={sample}"
    pattern = r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+%  (.*)$"
    rows = re.findall(pattern, pprof(path, "-top", *whole, *options), re.M)
    return {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}


def graphviz(path):
    """The graph as Graphviz laid it out, and the lines of text in its drawing."""
    drawing = ElementTree.fromstring(read_with(program("dot"), "-Tsvg", path))
    lines = [text.text for text in drawing.findall(".//{*}text")]
    return json.loads(read_with(program("dot"), "-Tdot_json", path)), lines


def flame_graph(path):
    """The frames that flamegraph.pl draws, as pairs of a name and a weight."""
    script = program("flamegraph.pl", "/usr/share/perl5/Devel/NYTProf")
    drawing = ElementTree.fromstring(read_with("perl", script, "--minwidth=0", path))
    titles = (title.text for title in drawing.findall(".//{*}title"))
    frames = (re.fullmatch(r"(.*) \(([\d,]+) samples, [\d.]+%\)", title) for title in titles)
    return [(frame[1], int(frame[2].replace(",", ""))) for frame in frames]
