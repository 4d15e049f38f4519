"""perf.data files with Intel PT, made from single-stepped programs."""

import os
import random
import shutil

import pytest
from building import require, run_tool
from importing import GAP, START_TSC, addresses, convert, dump, errors_of, flow_of, perf_flows, step
from pt_files import CYC_BIT, MTC_BIT, TSC_BIT, WHOLE_RETURNS_BIT, PerfData, record
from pt_packets import MTC_TICKS, TIP, Encoder, Style


@pytest.fixture(scope="module")
def flow(build, tmp_path_factory):
    return step(build, tmp_path_factory.mktemp("flow"), build("varied_flow.c"))


@pytest.fixture(scope="module")
def other_flow(build, tmp_path_factory):
    return step(build, tmp_path_factory.mktemp("flow"), build("varied_flow.c", "-O0 -static"))


def per_thread(mappings, **options):
    perf = PerfData(**options)
    perf.exec(7, "varied", mappings)
    return perf


def imported(nanospan, perf, **options):
    """Returns the messages."""
    return convert(nanospan, perf.write(nanospan.directory / "perf.data", **options))


class Cpus:
    """The processors trace all the time, so one block holds several threads."""

    def __init__(self, count, style=Style(mtc=True), tsc=START_TSC):
        config = TSC_BIT | MTC_BIT * style.mtc | CYC_BIT * style.cyc
        self.perf = PerfData(per_cpu=True, config=config, tsc=tsc)
        self.encoders = [Encoder(style, tsc, seed) for seed in range(count)]
        self.left = {}  # By thread: when it was last switched out.
        self.times = {}
        for encoder in self.encoders:
            encoder.sync()

    def stint(self, cpu, pid, tid, steps):
        encoder = self.encoders[cpu]
        encoder.wait(max(self.left.get(tid, 0) - encoder.tsc, 0) + 2000)
        self.perf.switch(cpu, pid, tid, encoder.tsc, out=False)
        encoder.wait(2000)
        encoder.times = self.times.setdefault(tid, [])
        encoder.run(steps)
        encoder.wait(2000)
        self.perf.switch(cpu, pid, tid, encoder.tsc, out=True)
        self.left[tid] = encoder.tsc

    def finish(self):
        for cpu, encoder in enumerate(self.encoders):
            self.perf.packets(cpu, encoder.data)
        return self.perf


@pytest.mark.parametrize("whole_returns", [False, True])
def test_a_thread_has_the_flow_that_perf_finds(nanospan, flow, whole_returns):
    style = Style(whole_returns=whole_returns, interrupt_rate=0.001)
    perf = per_thread(flow.mappings, config=TSC_BIT | WHOLE_RETURNS_BIT * whole_returns)
    perf.packets(7, Encoder(style, START_TSC).run(flow.steps).data)
    assert "with 0 gaps" in imported(nanospan, perf)
    assert flow_of(dump(nanospan)) == addresses(flow.steps)
    info = nanospan.json("info")
    assert [(t["pid"], t["tid"], t["name"]) for t in info["threads"]] == [(7, 7, "varied")]
    assert perf_flows(nanospan.directory / "perf.data") == {7: addresses(flow.steps)}


@pytest.mark.parametrize("piped", [False, True])
def test_chunks_may_end_anywhere(nanospan, flow, piped):
    style = Style(sync_period=64, whole_returns=True, deferred_targets=True)
    data, sizes = Encoder(style).run(flow.steps[-30000:]).data, random.Random(1)
    perf = per_thread(flow.mappings, config=WHOLE_RETURNS_BIT)
    while data:
        size = sizes.randrange(1, 100)
        perf.packets(7, data[:size])
        del data[:size]
    assert "with 0 gaps" in imported(nanospan, perf, piped=piped)
    assert flow_of(dump(nanospan)) == addresses(flow.steps[-30000:])


@pytest.mark.parametrize(
    "style, tsc",
    [
        (Style(mtc=True, interrupt_rate=0.001), START_TSC),
        (Style(), START_TSC),
        (Style(mtc=True, cyc=True), START_TSC),
        (Style(), START_TSC + 2**56),
    ],
    ids=["mtc", "tsc", "cyc", "long-uptime"],
)
def test_threads_and_processes_share_cpus(nanospan, flow, other_flow, style, tsc):
    cpus, choices = Cpus(3, style, tsc), random.Random(2)
    cpus.perf.exec(7, "first", flow.mappings, tsc + 10)
    cpus.perf.fork(7, 7, 8, tsc + 20)
    cpus.perf.fork(7, 9, 9, tsc + 30)
    cpus.perf.exec(10, "second", other_flow.mappings, tsc + 40)
    threads = {
        (7, 7): flow.steps[:15000],
        (7, 8): flow.steps[-15000:],
        (9, 9): flow.steps[-30000:-15000],
        (10, 10): other_flow.steps[-15000:],
    }
    for start in range(0, 14999, 500):
        for (pid, tid), steps in threads.items():
            cpus.stint(choices.randrange(3), pid, tid, steps[start : start + 501])
    assert "of 4 threads, with 0 gaps" in imported(nanospan, cpus.finish())
    expected = {tid: addresses(steps) for (_, tid), steps in threads.items()}
    assert {tid: flow_of(dump(nanospan, tid)) for tid in expected} == expected
    names = {thread["tid"]: thread["name"] for thread in nanospan.json("info")["threads"]}
    assert names == {7: "first", 8: "first", 9: "first", 10: "second"}
    ticks = [item["hwClock"] for item in dump(nanospan, 7, "-e") if "hwClock" in item]
    assert tsc < ticks[0] < ticks[-1] <= max(encoder.tsc for encoder in cpus.encoders)
    assert perf_flows(nanospan.directory / "perf.data") == expected


@pytest.mark.parametrize("piped", [False, True])
def test_the_file_may_be_as_perf_rewrites_it(nanospan, flow, tmp_path, piped):
    require("perf")
    cpus = Cpus(2)
    cpus.perf.exec(7, "first", flow.mappings)
    for turn in range(4):
        cpus.stint(turn % 2, 7, 7, flow.steps[turn * 1000 :][:1001])
    path = cpus.finish().write(tmp_path / "perf.data", piped)
    pipeline = f"cat {path} | perf inject -i - -o - | cat > copy"
    result = nanospan.execute("sh", "-c", pipeline if piped else f"perf inject -i {path} -o copy")
    assert result.returncode == 0, result.stderr
    convert(nanospan, "copy")
    assert flow_of(dump(nanospan)) == addresses(flow.steps[:4001])


@pytest.mark.parametrize("cyc", [False, True])
def test_times_follow_the_finest_clock(nanospan, flow, cyc):
    cpus = Cpus(2, Style(mtc=True, cyc=cyc))
    cpus.perf.exec(7, "first", flow.mappings)
    for turn in range(6):
        cpus.stint(turn % 2, 7, 7, flow.steps[turn * 3000 :][:3001])
    imported(nanospan, cpus.finish())
    times = [float(item["timestamp_ns"]) for item in dump(nanospan, 7, "-t")]
    errors = sorted(abs(ns - (tsc - START_TSC) / 2) for ns, tsc in zip(times, cpus.times[7]))
    assert len(errors) == 18000 and times == sorted(times)
    assert errors[-1] <= MTC_TICKS and errors[9000] <= (100 if cyc else MTC_TICKS / 2)


def test_an_exec_changes_what_an_address_means(nanospan, build, other_flow, tmp_path):
    second = step(build, tmp_path, build("varied_flow.c", "-O2 -static"))
    cpus = Cpus(1)
    cpus.perf.exec(7, "first", other_flow.mappings, START_TSC + 10)
    cpus.stint(0, 7, 7, other_flow.steps[-5000:])
    cpus.perf.exec(7, "second", second.mappings, cpus.encoders[0].tsc + 10)
    cpus.stint(0, 7, 7, second.steps[-5000:])
    imported(nanospan, cpus.finish())
    both = addresses(other_flow.steps[-5000:]) + addresses(second.steps[-5000:])
    assert flow_of(dump(nanospan)) == both

    timeless = per_thread(other_flow.mappings)
    timeless.exec(7, "second", second.mappings)
    timeless.packets(7, Encoder().run(other_flow.steps[:100]).data)
    imported(nanospan, timeless)
    items = dump(nanospan)
    assert set(flow_of(items)) == {GAP} and "several files were mapped" in errors_of(items)[0]


def test_decoding_goes_on_at_the_first_address_after_a_missing_binary(nanospan, flow):
    (libc,) = (m for m in flow.mappings if m.executable and "libc.so" in m.path)
    moved = [m._replace(path="/nowhere/libc.so.6") if m is libc else m for m in flow.mappings]
    steps = flow.steps[-30000:]
    perf = per_thread(moved, config=WHOLE_RETURNS_BIT)
    perf.packets(7, Encoder(Style(whole_returns=True, sync_period=256)).run(steps).data)
    assert "/nowhere/libc.so.6 is missing" in imported(nanospan, perf)
    items = dump(nanospan)
    outside = [address for address in addresses(steps) if not libc.start <= address < libc.end]
    assert [address for address in flow_of(items) if address] == outside
    assert all("libc.so.6" in error for error in errors_of(items))


def test_a_binary_is_known_by_its_build_id(nanospan, other_flow, flow, tmp_path):
    (program,) = {m.path for m in other_flow.mappings if m.path.startswith("/")}
    build_id = run_tool("readelf", "-n", program).split("Build ID: ")[1].split()[0]
    rebuilt = shutil.copy(flow.mappings[0].path, tmp_path / "rebuilt")
    perf = per_thread([m._replace(path=str(rebuilt)) for m in other_flow.mappings[:2]])
    perf.build_ids[str(rebuilt)] = bytes.fromhex(build_id)
    perf.packets(7, Encoder().run(other_flow.steps[:500]).data)
    home = {"env": {**os.environ, "HOME": str(tmp_path)}}
    result = nanospan.run("import", perf.write(tmp_path / "perf.data"), **home)
    assert f"not {build_id}" in result.stderr and set(flow_of(dump(nanospan))) == {GAP}

    cache = tmp_path / ".debug/.build-id" / build_id[:2] / build_id[2:]
    cache.mkdir(parents=True)
    shutil.copy(program, cache / "elf")
    assert "with 0 gaps" in nanospan.run("import", "perf.data", **home).stderr
    assert flow_of(dump(nanospan)) == addresses(other_flow.steps[:500])


@pytest.mark.parametrize("told_by", ["flag", "position"])
def test_lost_data_is_a_gap(nanospan, flow, told_by):
    perf = per_thread(flow.mappings)
    perf.packets(7, Encoder().run(flow.steps[:1000]).data, truncated=told_by == "flag")
    perf.positions[7] += 4096 * (told_by == "position")
    perf.packets(7, Encoder().run(flow.steps[5000:6000]).data)
    imported(nanospan, perf)
    items = dump(nanospan)
    assert flow_of(items) == addresses(flow.steps[:1000]) + [GAP] + addresses(flow.steps[5000:6000])
    assert "lost" in errors_of(items)[0]


def test_a_thread_that_ran_while_data_was_lost_has_a_gap(nanospan, flow):
    cpus, steps = Cpus(1), flow.steps
    encoder = cpus.encoders[0]
    cpus.perf.exec(7, "first", flow.mappings)
    for turn in range(3):
        for tid in 7, 8, 9:
            cpus.stint(0, 7, tid, steps[turn * 100 :][:101])
        if turn == 0:
            cpus.perf.packets(0, encoder.data, truncated=True)
        if turn < 2:
            encoder.data = bytearray()
            encoder.wait(2000)
            encoder.sync()
    imported(nanospan, cpus.finish())
    for tid in 7, 8, 9:
        expected = addresses(steps[:101]) + [GAP] + addresses(steps[200:301])
        assert flow_of(dump(nanospan, tid)) == expected


def test_snapshots_are_joined_where_they_overlap(nanospan, flow):
    data = Encoder(Style(sync_period=256), START_TSC).run(flow.steps).data
    perf = per_thread(flow.mappings, snapshots=True)
    for start, end in (0, 3001), (1000, 5003), (1500, 5003), (4000, len(data)):
        perf.packets(7, data[start:end])
    assert "with 0 gaps" in imported(nanospan, perf)
    assert flow_of(dump(nanospan)) == addresses(flow.steps)

    perf = per_thread(flow.mappings, snapshots=True)
    perf.packets(7, data[:3001])
    perf.packets(7, data[5000:])
    imported(nanospan, perf)
    found, whole = flow_of(dump(nanospan)), addresses(flow.steps)
    before, after = found[: found.index(GAP)], found[len(found) - found[::-1].index(GAP) :]
    assert before == whole[: len(before)] and after == whole[-len(after) :]
    assert len(before) > 5000 and len(after) > 5000


@pytest.mark.parametrize(
    "address, bits, message", [(0xFFFFFFFF81000000, 64, "no memory"), (None, 32, "not 64-bit")]
)
def test_the_kernel_and_32_bit_code_are_gaps(nanospan, flow, address, bits, message):
    steps = flow.steps[-30000:]
    call = next(i for i, step in enumerate(steps) if step.kind == b"f")
    encoder = Encoder(Style(whole_returns=True))
    encoder.enable(steps[0].address)
    encoder.follow(steps[: call + 1])
    encoder.flush()
    for width, target in (bits, address or steps[0].address), (64, steps[call + 1].address):
        encoder.mode(width)
        encoder.address(TIP, target)
    encoder.follow(steps[call + 1 :])
    encoder.interrupt(steps[-1].address)
    perf = per_thread(flow.mappings, config=WHOLE_RETURNS_BIT)
    perf.packets(7, encoder.data)
    assert ("kernel's code is not read" in imported(nanospan, perf)) == bool(address)
    items = dump(nanospan)
    assert flow_of(items) == addresses(steps[: call + 2]) + [GAP] + addresses(steps[call + 1 :])
    assert message in errors_of(items)[0]


def test_a_cpu_with_no_timestamps_can_have_only_one_thread(nanospan, flow, tmp_path):
    perf = per_thread(flow.mappings, per_cpu=True, config=0)
    perf.switch(1, 7, 7, START_TSC, out=False)
    perf.packets(1, Encoder().run(flow.steps[:500]).data)
    imported(nanospan, perf)
    assert flow_of(dump(nanospan)) == addresses(flow.steps[:500])
    perf.switch(1, 7, 8, START_TSC + 100, out=False)
    result = nanospan.run("import", perf.write(tmp_path / "perf.data"))
    assert result.returncode == 1 and "no timestamps" in result.stderr


def test_a_compressed_file_is_an_error(nanospan, tmp_path):
    perf = PerfData(records=[record(81, bytes(8))])
    result = nanospan.run("import", perf.write(tmp_path / "perf.data"))
    assert result.returncode == 1 and "compressed" in result.stderr
