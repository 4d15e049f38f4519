"""LLDB's bundles, made from single-stepped programs."""

import json
import os
import shutil

import pytest
from building import symbol_addresses
from importing import GAP, START_TSC, addresses, convert, dump, errors_of, flow_of, lldb_dump, step
from pt_files import bundle_modules, bundle_switch, write_bundle, write_thread_bundle
from pt_packets import TIP, TIP_PGD, Encoder, Step, Style

KERNEL = 0xFFFFFFFF81000000


@pytest.fixture(scope="module")
def flow(build, tmp_path_factory):
    return step(build, tmp_path_factory.mktemp("flow"), build("varied_flow.c"))


@pytest.fixture
def bundle_of(flow, tmp_path):
    def bundle_of(packets, modules=None, **more):
        modules = modules or bundle_modules(flow)
        return write_thread_bundle(tmp_path / "bundle", modules, packets, **more)

    return bundle_of


def shape(items):
    return [(flow_of([item]), *map(item.get, ("id", "event", "cpuId"))) for item in items]


def ticks(items):
    return [item["hwClock"] for item in items if "hwClock" in item]


@pytest.mark.parametrize(
    "style",
    [
        Style(),
        Style(sync_period=64, interrupt_rate=0.01),
        Style(long_outcomes=True, deferred_targets=True, sync_period=1 << 20),
        Style(whole_returns=True),
    ],
    ids=["plain", "interrupted", "deferred", "whole-returns"],
)
def test_the_flow_is_the_single_stepped_one(nanospan, flow, bundle_of, style):
    bundle = bundle_of(Encoder(style, START_TSC).run(flow.steps).data)
    assert "with 0 gaps" in convert(nanospan, bundle)
    assert flow_of(dump(nanospan)) == addresses(flow.steps)
    assert nanospan.json("info")["threads"][0]["instructions"] == len(flow.steps) - 1


def test_info_claims_no_start_or_status(nanospan, flow, bundle_of):
    convert(nanospan, bundle_of(Encoder(Style(), START_TSC).run(flow.steps[:100]).data))
    labels = [line.split(" ")[0] for line in nanospan.run("info").stdout.splitlines()]
    assert "imported" in labels and not {"started", "status"} & set(labels)
    info = nanospan.json("info")
    assert info["imported"] and info["started"] is None and info["status"] is None


@pytest.mark.parametrize("tsc", [START_TSC, None])
def test_lldb_has_the_same_items(nanospan, flow, bundle_of, tsc):
    style = Style(sync_period=512, interrupt_rate=0.001, suits_lldb=True)
    bundle = bundle_of(Encoder(style, tsc).run(flow.steps[-30000:]).data)
    convert(nanospan, bundle.parent)
    ours, theirs = dump(nanospan, 7, "-e"), lldb_dump(bundle)
    assert shape(ours) == shape(theirs) and ticks(ours) == ticks(theirs)


def test_the_trace_opens_without_its_sources(nanospan, flow, bundle_of, tmp_path):
    modules = bundle_modules(flow)
    (program,) = (module for module in modules if module["systemPath"].endswith("varied_flow"))
    program["file"] = "copy"
    bundle = bundle_of(Encoder().run(flow.steps[-30000:]).data, modules)
    shutil.copy(program["systemPath"], bundle.parent / "copy")
    convert(nanospan, bundle)
    shutil.rmtree(bundle.parent)
    items = nanospan.json("dump", "-f", "-a")
    own = [item for item in items if item["module"] == "varied_flow"]
    assert {"main", "compare", "descend", "on_signal"} <= {item["symbol"] for item in own}
    assert any(item.get("source", "").endswith("varied_flow.c") for item in own)


def test_calls_outlast_interrupts_and_system_calls(nanospan, flow, bundle_of):
    convert(nanospan, bundle_of(Encoder(Style(interrupt_rate=0.01)).run(flow.steps).data))
    trace = nanospan.load()
    trace.check_calls(main=1, descend=162, on_signal=1)
    trace.check_callers(descend={"main": 2, "descend": 160})


def test_times_are_nanoseconds_since_the_first_timestamp(nanospan, flow, bundle_of):
    encoder = Encoder(Style(sync_period=256), START_TSC)
    encoder.enable(flow.steps[0].address)
    encoder.follow(flow.steps[:20001])
    encoder.sync(flow.steps[20000].address)
    encoder.interrupt(flow.steps[20000].address)
    convert(nanospan, bundle_of(encoder.data))
    times = [float(item["timestamp_ns"]) for item in dump(nanospan, 7, "-t")]
    assert times[0] == 0 and times == sorted(times)
    # A system call's 1,000 ns are spread over the instructions before it.
    assert all(abs(ns - (tsc - START_TSC) / 2) <= 1002 for ns, tsc in zip(times, encoder.times))


def test_timestamps_with_no_rate_are_left_out(nanospan, flow, bundle_of):
    packets = Encoder(tsc=START_TSC).run(flow.steps[:500]).data
    assert "TSC's rate" in convert(nanospan, bundle_of(packets, tscPerfZeroConversion=None))
    assert {item["timestamp_ns"] for item in dump(nanospan, 7, "-t")} == {None}


@pytest.mark.parametrize("stays_on", [True, False])
def test_decoding_goes_on_right_after_an_overflow(nanospan, flow, bundle_of, stays_on):
    steps = flow.steps
    end = next(i for i in range(2000, 3000) if steps[i - 1].kind == b"b")
    encoder = Encoder(Style(suits_lldb=True), START_TSC)
    encoder.enable(steps[0].address)
    encoder.follow(steps[: end + 1])
    encoder.overflow(steps[5000].address if stays_on else None)
    if not stays_on:
        encoder.enable(steps[5000].address)
    encoder.follow(steps[5000:9000])
    encoder.interrupt(steps[8999].address)
    bundle = bundle_of(encoder.data)
    convert(nanospan, bundle)
    items = dump(nanospan)
    assert flow_of(items) == addresses(steps[: end + 1]) + [GAP] + addresses(steps[5000:9000])
    assert "overflow" in errors_of(items)[0]
    assert flow_of(items) == flow_of(lldb_dump(bundle))


@pytest.mark.parametrize("fault", ["absent", "another build", "not ELF", "a pipe"])
def test_a_missing_binary_is_named_and_the_rest_decodes(nanospan, flow, bundle_of, fault):
    modules = bundle_modules(flow)
    (libc,) = (module for module in modules if "libc.so" in module["systemPath"])
    (code,) = (m for m in flow.mappings if m.executable and m.path == libc["systemPath"])
    encoder, expected = Encoder(Style(sync_period=32)).run(flow.steps[-30000:]), []
    for start, end in zip(encoder.syncs, encoder.syncs[1:] + [None]):
        for address in addresses(flow.steps[-30000:])[start:end]:
            expected.append(GAP if code.start <= address < code.end else address)
            if expected[-1] is GAP:
                break
    folder = bundle_of(b"").parent
    if fault == "another build":
        libc["uuid"] = "01234567-89AB-CDEF-0123-456789ABCDEF-01234567"
    else:
        libc.update(systemPath="/nowhere/libc.so.6", file="libc")
    if fault == "not ELF":
        (folder / "libc").write_text("text")
    if fault == "a pipe":
        os.mkfifo(folder / "libc")
    assert "libc.so.6 is missing" in convert(nanospan, bundle_of(encoder.data, modules))
    items = dump(nanospan)
    assert flow_of(items) == expected and len(expected) > 500
    assert all("libc.so.6" in error for error in errors_of(items))
    assert "libc.so.6 is missing" in nanospan.view("info")


def test_binaries_are_found_under_a_root(nanospan, flow, bundle_of, tmp_path):
    modules = bundle_modules(flow)
    (tmp_path / "root/other").mkdir(parents=True)
    for module in modules:
        if "file" not in module:
            copy = shutil.copy(module["systemPath"], tmp_path / "root/other")
            module["systemPath"] = "/other/" + os.path.basename(copy)
    convert(
        nanospan, bundle_of(Encoder().run(flow.steps[-9000:]).data, modules), "--sysroot", "root"
    )
    assert flow_of(dump(nanospan)) == addresses(flow.steps[-9000:])


class Cpus:
    """As LLDB records them: tracing starts afresh for each stint of a thread."""

    def __init__(self, count):
        style = Style(sync_period=512, suits_lldb=True)
        self.encoders = [Encoder(style, START_TSC) for _ in range(count)]
        self.switches = [b""] * count
        self.tsc = START_TSC

    def stint(self, cpu, tid, steps, pid=7, arrives=True, leaves=True, syncs=True):
        encoder = self.encoders[cpu]
        self.switches[cpu] += bundle_switch(pid, tid, self.tsc, False) * arrives
        encoder.tsc = self.tsc + 100
        if steps:
            if syncs:
                encoder.sync()
            encoder.run(steps)
        self.switches[cpu] += bundle_switch(pid, tid, encoder.tsc + 100, True) * leaves
        self.tsc = encoder.tsc + 1000

    def write(self, folder, **description):
        files, cpus = {}, []
        for cpu, encoder in enumerate(self.encoders):
            files.update({f"{cpu}.pt": encoder.data, f"{cpu}.switches": self.switches[cpu]})
            cpus.append(
                {"id": cpu, "iptTrace": f"{cpu}.pt", "contextSwitchTrace": f"{cpu}.switches"}
            )
        return write_bundle(folder / "bundle", files, cpus=cpus, **description)

    def write_process(self, folder, flow):
        process = {"pid": 7, "threads": [{"tid": 7}], "modules": bundle_modules(flow)}
        return self.write(folder, processes=[process])


def test_threads_move_between_cpus(nanospan, flow, tmp_path):
    cpus, steps = Cpus(3), flow.steps
    for turn in range(10):
        cpus.stint(turn % 3, 7, steps[turn * 3000 : turn * 3000 + 3001])
        cpus.stint(turn % 2, 8, steps[50000 + turn * 1000 :][:1001])  # It is not listed.
        cpus.stint(0, 9, steps[:100], pid=9)
    bundle = cpus.write_process(tmp_path, flow)
    assert "of 2 threads, with 0 gaps" in convert(nanospan, bundle)
    first, second = dump(nanospan, 7, "-e"), dump(nanospan, 8, "-e")
    assert flow_of(first) == addresses(steps[:30001])
    assert flow_of(second) == addresses(steps[50000:60001])
    assert [item["cpuId"] for item in first if "cpuId" in item] == [0, 1, 2] * 3 + [0]
    assert shape(first) == shape(lldb_dump(bundle, 1))
    assert shape(second) == shape(lldb_dump(bundle, 2))


@pytest.mark.parametrize(
    "fault, message",
    [
        ({"arrives": False}, "switch onto CPU 0 is missing"),
        ({"leaves": False}, "switch off CPU 0 is missing"),
        ({"steps": []}, "whose trace is missing"),
        ({"syncs": False}, "decoding truncated"),
    ],
)
def test_what_the_switches_leave_in_doubt_is_a_gap(nanospan, flow, tmp_path, fault, message):
    cpus, steps = Cpus(1), flow.steps
    cpus.stint(0, 7, steps[:101])
    cpus.stint(0, 7, **{"steps": steps[100:201], **fault})
    cpus.stint(0, 7, steps[200:301])
    bundle = cpus.write_process(tmp_path, flow)
    convert(nanospan, bundle)
    items = dump(nanospan)
    assert message in errors_of(items)[0]
    assert flow_of(items) == flow_of(lldb_dump(bundle))


@pytest.fixture
def kernel(build):
    """Its image, and a function that gives steps by their labels."""
    image = build("tiny_kernel.S", f"-nostdlib -static -Wl,-Ttext-segment={KERNEL:#x}", "gcc")
    symbols = symbol_addresses(image)

    def steps(script, base=KERNEL):
        labels = [word.split(":") for word in script.split()]
        ends = sorted(symbols.values())
        return [
            Step(
                symbols[label] - KERNEL + base,
                ends[ends.index(symbols[label]) + 1] - symbols[label],
                kind.encode(),
            )
            for label, kind in labels
        ]

    return image, steps


@pytest.mark.parametrize("base", [None, KERNEL + 0x200000])
def test_each_cpu_of_a_kernel_is_a_thread(nanospan, kernel, tmp_path, base):
    image, steps_of = kernel
    before = steps_of("_start:o begin:o halt:o woken:o", base or KERNEL)
    after = steps_of("handler:o leave:J woken:o hypercall:J paging:o done:o", base or KERNEL)
    cpus = Cpus(2)
    for encoder in cpus.encoders:
        encoder.enable(before[0].address)
        encoder.follow(before)
        encoder.interrupt(before[-1].address, handler=after[0].address)
        encoder.follow(after)
        encoder.address(TIP_PGD, None)
    description = {"file": str(image), **({"loadAddress": base} if base else {})}
    assert "with 0 gaps" in convert(nanospan, cpus.write(tmp_path, kernel=description))
    for cpu in 0, 1:
        assert flow_of(dump(nanospan, cpu)) == addresses(before) + addresses(after)
    assert nanospan.json("dump", "--thread", "1", "-f")[3]["symbol"] == "handler"


def test_a_loop_that_takes_no_packet_is_a_gap(nanospan, kernel, bundle_of):
    image, steps_of = kernel
    (spin,) = steps_of("spin:j")
    encoder = Encoder()
    encoder.enable(spin.address)
    encoder.address(TIP, spin.address)
    convert(nanospan, bundle_of(encoder.data, [{"systemPath": str(image), "loadAddress": KERNEL}]))
    items = dump(nanospan)
    assert flow_of(items) == [spin.address, GAP] and "endless loop" in errors_of(items)[0]


def test_a_filter_turns_tracing_off_at_any_branch(nanospan, flow, bundle_of):
    steps, encoder, expected, start = flow.steps[-20000:], Encoder(), [], 0
    for kind in b"bcCjJr":
        end = next(i for i in range(start + 50, len(steps)) if steps[i].kind[0] == kind)
        if kind in b"cj":  # Only the first to that target can be told from the others.
            same = (i for i in range(start, end + 1) if steps[i + 1] == steps[end + 1])
            end = next(i for i in same if steps[i].kind != b"o")
        encoder.sync()
        encoder.enable(steps[start].address)
        encoder.follow(steps[start : end + 1])
        encoder.address(TIP_PGD, steps[end + 1].address)
        expected += addresses(steps[start : end + 2])
        start = end + 20
    convert(nanospan, bundle_of(encoder.data))
    assert flow_of(dump(nanospan)) == expected


@pytest.mark.parametrize("packets, message", [(b"", "no instruction"), (b"text", "no synchron")])
def test_a_bundle_with_nothing_to_decode_says_so(nanospan, bundle_of, packets, message):
    assert message in convert(nanospan, bundle_of(packets))
    assert dump(nanospan) == []


def test_numbers_may_be_strings(nanospan, flow, bundle_of):
    modules = bundle_modules(flow)
    for i, module in enumerate(modules):
        module["loadAddress"] = (hex, str)[i % 2](module["loadAddress"])
    bundle = bundle_of(Encoder().run(flow.steps[-9000:]).data, modules, note='\\" 1' + "0" * 30)
    bundle.write_text("\ufeff" + bundle.read_text(), newline="\r\n")
    convert(nanospan, bundle)
    assert flow_of(dump(nanospan)) == addresses(flow.steps[-9000:])


def process(**changes):
    return {"processes": [{"pid": 7, "threads": [], "modules": [], **changes}]}


def module(**changes):
    return process(modules=[{"systemPath": "a.out", "loadAddress": 0, **changes}])


@pytest.mark.parametrize(
    "description, message",
    [
        ({"type": "arm-etm"}, "type is 'arm-etm', not 'intel-pt'"),
        ({"cpuInfo": None}, "cpuInfo is missing"),
        ({"cpuInfo": {"vendor": "unknown", "family": 6, "model": 256}}, "cpuInfo.model is not"),
        ({"processes": None}, "processes is missing"),
        ({"processes": [123]}, "processes[0] is not an object"),
        (process(pid=-1), "processes[0].pid is not an integer from 0"),
        (process(triple="i386-pc-linux"), "only x86_64"),
        (process(threads=[{"tid": 1}, {"tid": 1}]), "threads[1].tid repeats 1"),
        (process(threads=[{"tid": 1, "iptTrace": "none"}]), "bundle/none: No such file"),
        (process(threads=[{"tid": 1, "iptTrace": "/dev/zero"}]), "not a regular file"),
        (module(loadAddress=2**64), "modules[0].loadAddress is not an integer from 0"),
        (module(loadAddress="12 monkeys"), "modules[0].loadAddress is not an integer from 0"),
        (module(loadAddress=1e9), "modules[0].loadAddress is not an integer"),
        (module(uuid="../.."), "uuid is not a build id"),
        ({"cpus": [], "tscPerfZeroConversion": None}, "tscPerfZeroConversion is missing"),
        ({"tscPerfZeroConversion": {"timeMult": 0}}, "timeMult is 0"),
        ({"tscPerfZeroConversion": {"timeMult": 1, "timeShift": 64}}, "timeShift is not"),
        ({"tscPerfZeroConversion": {"timeMult": 1, "timeShift": 63}}, "a rate that no TSC has"),
        ({"kernel": {"file": "vmlinux"}}, "cpus is missing"),
        ({"kernel": {"file": "vmlinux"}, "cpus": []}, "processes must be empty"),
    ],
)
def test_a_bad_bundle_is_an_error(nanospan, tmp_path, description, message):
    bundle = write_bundle(tmp_path / "bundle", {}, **{**process(), **description})
    result = nanospan.run("import", bundle)
    assert result.returncode == 1 and message in result.stderr
    assert not (tmp_path / "nanospan.data").exists()


def test_what_is_no_source_is_an_error(nanospan, tmp_path):
    for text, message in ("", "neither"), ("hello", "neither"), ('{\n"type": ', "line 2"):
        (tmp_path / "source").write_text(text)
        result = nanospan.run("import", "source")
        assert result.returncode == 1 and message in result.stderr
    (tmp_path / "source").write_text(json.dumps({}))
    assert "both the source and" in nanospan.run("import", "source", "-o", "./source").stderr
    assert nanospan.run("import").returncode == 2
