"""Calls of Extrae's API, with a stand-in for its library."""

import pytest
from adapting import data_of, require_adapter, spans


@pytest.fixture(params=["libseqtrace.so", "libanything.so", "linked in"])
def record(request, build, nanospan):
    require_adapter(nanospan, "extrae")
    if request.param == "linked in":
        extrae = build("extrae_stub.c", "-c", name="stub.o")
    else:
        extrae = build("extrae_stub.c", "-shared -fPIC", name=request.param)
    return lambda source, options="": nanospan.record(build(source, str(extrae)), options=options)


def events_of(nanospan):
    return [(data["type"], data["value"]) for data in data_of(spans(nanospan), "Extrae_event")]


@pytest.mark.parametrize("options", ["", "--libcalls"])
def test_events_become_probes(record, nanospan, options):
    trace = record("extrae_user.c", options)
    assert "Extrae was not called" in trace.stderr
    expected = [(1000, 1), (1000, 2**63), (4000000000, 0), (1, 10), (2, 20), (3, 30)]
    assert events_of(nanospan) == expected
    assert data_of(spans(nanospan), "Extrae_user_function") == [{"enter": n} for n in (1, 0, 2)]
    sent, received = (data_of(spans(nanospan), f"Extrae_user_{way}") for way in ("send", "recv"))
    assert sent == [{"partner": 3, "tag": 7, "bytes": 64, "id": 1}]
    assert received == [{"partner": -1, "tag": 8, "bytes": 32, "id": -2}]
    nanospan.view("export", "-o", "out.prv")
    records = (line.split(":") for line in (nanospan.directory / "out.prv").read_text().split("\n"))
    exported = [(int(fields[6]), int(fields[7])) for fields in records if fields[0] == "2"]
    assert [event for event in exported if event[0] not in (60000019, 95000002)] == expected
    assert trace.callers("Extrae_event").keys() <= {"phase", "MPItrace_event"}
    assert "type 1000 is 'Phase', with the values 0 'End', 1 'Solve'" in trace.notes
    blocks = (nanospan.directory / "out.pcf").read_text().split("EVENT_TYPE\n")
    assert [block.strip().split("\n") for block in blocks[-2:]] == [
        ["0    1000    Phase", "VALUES", "0    End", "1    Solve", "2    two\\x0alines"]
        + [f"{2**63}    it's', 3 'ours'"],
        ["0    4000000000    No values"],
    ]


def test_fortran(record, nanospan):
    trace = record("extrae_user.f90")
    assert events_of(nanospan) == [(1000, 5000000000), (1, 10), (2, 20)]
    trace.check_calls(Extrae_user_function=1)
