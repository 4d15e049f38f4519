"""CUDA. The host's side needs only nvcc, and a stand-in for CUPTI tests the devices' tracks."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from adapting import data_of, named, require_adapter, spans
from pages import parts_of, write_page
from parallel_exports import arrows
from readers import perfetto
from traces import slept

NVCC = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
FIRST_DEVICE_TID = 0x40000000

pytestmark = pytest.mark.skipif(not NVCC, reason="nvcc is not installed")


def toolkit():
    """Asks nvcc, since the one on the PATH may be a script that starts the toolkit's."""
    steps = subprocess.getoutput(f"{NVCC} --dryrun -E -x cu /dev/null")
    return Path(re.search(r" _HERE_=(.*)", steps)[1]).parent


def has_gpu():
    return "GPU 0" in subprocess.getoutput("nvidia-smi -L")


needs_gpu = pytest.mark.skipif(not has_gpu(), reason="there is no GPU")


@pytest.fixture
def record(build, nanospan):
    require_adapter(nanospan, "cuda")

    def record(scenario, flags="", linking="", **more):
        code = build("cuda/kernels.cu", f"-c -O2 {flags}", NVCC, "kernels.o")
        libraries = toolkit() / "lib64"
        program = build(str(code), f"{linking} -Xlinker -rpath={libraries}", NVCC)
        return nanospan.record(program, scenario, **more)

    return record


def values(events, name):
    return [tuple(data.values())[:-1] for data in data_of(events, name)]


def on_device(events):
    return [event for event in events if event["tid"] >= FIRST_DEVICE_TID]


def stream_names(trace):
    return sorted(row["name"] for row in trace.info["threads"] if row["tid"] >= FIRST_DEVICE_TID)


@pytest.mark.parametrize(
    "flags, linking",
    [("", ""), ("", "-cudart shared"), ("", "-cudart shared -Xlinker -s")]
    + [("-default-stream per-thread", "")],
)
def test_launches_copies_and_waits(record, nanospan, flags, linking):
    trace = record("basics", flags, linking)
    assert "found CUDA" in trace.stderr
    events = spans(nanospan)
    assert values(events, "scale:launch") == [(32, 1, 1, 128, 0, "NULL")] * 5
    assert values(events, "maths::add<3>:launch") == [(64, 1, 1, 64, 256, "0x2")]
    assert values(events, "spin:launch") == [(2, 3, 4, 32, 0, "0x1"), (7, 1, 1, 32, 0, "NULL")]
    assert values(events, "cudaMemcpy") == [(16384, 1)]
    assert values(events, "cudaMemcpy2DAsync") == [(768, 2, "0x1")]
    assert values(events, "cudaMemset") == [(100,)]
    trace.check_calls(cudaDeviceSynchronize=1, cudaStreamSynchronize=1, cudaMalloc=1, cudaFree=1)
    assert not any(name.startswith("libcudart_static") for name in trace.calls)


@pytest.mark.parametrize("linking", ["", "-cudart shared"])
def test_auto_traces_the_functions_that_launch(record, linking):
    trace = record("basics", linking=linking, options="--auto")
    trace.check_calls({"scale:launch": 5}, compute=1, bystander=0, basics=0, cudaMemcpy=1)


def test_other_calls_are_spans_too(record):
    trace = record("threads", options="--auto --no-callers")
    trace.check_calls({"spin:launch": 12000}, cudaStreamCreateWithFlags=2, __cudaGetKernel=1)


@pytest.fixture
def record_mock(build, nanospan):
    require_adapter(nanospan, "cuda")
    headers = toolkit()
    version = re.search(r"release (\d+)", subprocess.getoutput(f"{NVCC} --version"))[1]
    flags = f"-I{headers}/include -I{headers}/extras/CUPTI/include"
    name = f"libcupti.so.{version}"
    mock = build("cuda/mock_cupti.c", f"{flags} -shared -fPIC -Wl,-soname,{name}", name=name)
    program = build("cuda/mock_user.c", f"{flags} {mock} -Wl,-rpath,{mock.parent}")
    return lambda *arguments, **more: nanospan.record(program, *arguments, **more)


def test_device_spans_have_their_own_times_streams_and_launches(record_mock, nanospan):
    trace = record_mock()
    events = spans(nanospan)
    calls = named(events, "pass_time")
    for name, first, last in ("first", 0, 1), ("k" * 999, 2, 3), ("third", 0, 2), ("fourth", 1, 3):
        (launch,), (kernel,) = named(events, f"{name}:launch"), named(events, f"{name}:kernel")
        assert values([launch], launch["name"]) == [(3, 2, 1, 64, 0, "NULL")]
        assert kernel["data"] == {"blocks": 6, "launch": launch["data"]["launch"]}
        for time, call in (kernel["time_ns"], calls[first]), (kernel["end_ns"], calls[last]):
            assert call["time_ns"] + slept(2) < time < call["end_ns"] - slept(2)
    row = trace.function("third:kernel")
    assert row["module"] == "[GPU]" and row["error_ns"] < 100  # No hook ran in it.
    assert stream_names(trace) == ["GPU 0 stream 7", "GPU 0 stream 9", "GPU 0 stream 9 (2)"]
    assert "1 kernels or copies had not ended" in trace.notes and "dropped 2" in trace.notes


@pytest.mark.parametrize("output", ["out.pftrace", "out.json"])
def test_an_arrow_leads_from_each_launch_to_its_kernel(record_mock, nanospan, output):
    record_mock()
    found = {(arrow[1], arrow[4]) for arrow in arrows(nanospan, output) if "k" * 9 not in arrow[1]}
    assert found >= {(f"{name}:launch", f"{name}:kernel") for name in ("first", "third", "fourth")}
    assert all(tail.split(":")[0] == head.split(":")[0] for tail, head in found if ":" in head)


def test_perfetto_has_an_arrow_from_each_launch_to_its_kernel(record_mock, nanospan, tmp_path):
    record_mock()
    nanospan.view("export", "--format", "perfetto", "-o", "out")
    ends = "flow join slice a on a.id = slice_out join slice b on b.id = slice_in"
    (arrows,) = perfetto(tmp_path / "out", ("a.name, b.name", f"from {ends} order by a.name"))
    names = "first", "fourth", "k" * 999, "third"
    assert [tuple(row) for row in arrows] == [(f"{n}:launch", f"{n}:kernel") for n in names]


def test_the_page_has_an_arrow_from_each_launch_to_its_kernel(record_mock, nanospan):
    record_mock()
    events, timeline = spans(nanospan), parts_of(write_page(nanospan))["timeline"]
    tids = {thread["id"]: thread["tid"] for thread in timeline["threads"]}
    found = [
        [(tids[arrow[f"{end}_thread"]], arrow[f"{end}_ns"]) for end in ("from", "to")]
        for arrow in timeline["launches"]
    ]
    for name in "first", "third", "fourth":
        ends = named(events, f"{name}:launch") + named(events, f"{name}:kernel")
        assert [(end["tid"], end["time_ns"]) for end in ends] in found


def test_the_program_can_have_cupti_for_itself(record_mock):
    trace = record_mock("subscribes")
    assert trace.stdout == "0\n" and "uses CUPTI itself" in trace.notes
    trace.check_calls({"first:kernel": 1})


def test_device_times_that_are_missing_are_said_to_be(record_mock):
    assert "may be missing from the GPU's tracks" in record_mock("leaves").notes
    refused = record_mock(env=os.environ | {"MOCK_REFUSES": "1"})
    assert "CUPTI gave CUPTI_ERROR_NOT_SUPPORTED" in refused.notes


def check_links(events):
    """Returns the device's spans, each of which starts after the call that asked for it."""
    calls = {e["data"].get("launch"): e for e in events if e["tid"] < FIRST_DEVICE_TID}
    for span in on_device(events):
        call = calls[span["data"]["launch"]]
        assert call["time_ns"] < span["time_ns"]
        if span["name"].endswith(":kernel") and "Graph" not in call["name"]:
            assert call["name"] == span["name"].replace(":kernel", ":launch")
    return on_device(events)


@needs_gpu
@pytest.mark.parametrize("linking", ["", "-cudart shared", "-Xlinker -s"])
def test_gpu_runs_what_was_launched(record, nanospan, linking):
    trace = record("basics", linking=linking)
    assert trace.stdout == f"{50 * 2**5 + 3}\nerror 0\n"
    events = spans(nanospan)
    device = check_links(events)
    trace.check_calls({"scale:kernel": 5, "maths::add<3>:kernel": 1, "spin:kernel": 2})
    moved = [values(device, f"cuda:{name}") for name in ("fill", "copy_to_device", "copy_to_host")]
    assert moved == [[(100,)], [(16384,)], [(768,)]]
    wait = next(event for event in events if "Synchronize" in event["name"])
    assert all(span["end_ns"] < wait["end_ns"] for span in device if ":kernel" in span["name"])


@needs_gpu
def test_gpu_times_agree_with_cudas_events(record, nanospan):
    measured = re.findall(r"measured (\d+)", record("timed").stderr)
    kernels = [span for span in check_links(spans(nanospan)) if span["data"]["blocks"] == 2]
    assert len(kernels) == len(measured) == 5
    for kernel, nanoseconds in zip(kernels, measured):
        duration = kernel["end_ns"] - kernel["time_ns"]
        assert duration == pytest.approx(int(nanoseconds), rel=0.001, abs=20_000)


@needs_gpu
def test_gpu_stream_that_threads_share_has_one_track(record, nanospan):
    trace = record("threads")
    assert len(check_links(spans(nanospan))) == trace.calls["spin:launch"] == 12000
    assert len(stream_names(trace)) == 3


@needs_gpu
@pytest.mark.parametrize("scenario, kernels", [("graph", 15), ("reset", 2)])
def test_gpu_graphs_and_resets(record, nanospan, scenario, kernels):
    record(scenario)
    assert len(check_links(spans(nanospan))) == kernels


@needs_gpu
def test_gpu_times_survive_a_crash(record):
    trace = record("crash", status=137)
    trace.check_calls({"spin:kernel": 1})
