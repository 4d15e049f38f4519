"""Cut-off and corrupt sources give gaps or errors. NSP_TEST_SEEDS sets how many of each kind."""

import os
import random

import pytest
from importing import GAP, START_TSC, addresses, convert, dump, flow_of, step
from pt_files import MTC_BIT, TSC_BIT, PerfData, bundle_modules, bundle_switch, write_bundle
from pt_files import write_thread_bundle
from pt_packets import FUP, MODE, OVF, STOP, TIP, TIP_PGD, TIP_PGE, TNT_8, Encoder, Style

SEEDS = range(int(os.environ.get("NSP_TEST_SEEDS", 25)))
STYLE = Style(sync_period=128, mtc=True, interrupt_rate=0.003)
SYNC = b"\x02\x82" * 8


@pytest.fixture(scope="module")
def flow(build, tmp_path_factory):
    flow = step(build, tmp_path_factory.mktemp("flow"), build("varied_flow.c", "-static"))
    flow.steps = flow.steps[-8000:]
    return flow


@pytest.fixture(scope="module")
def encoder(flow):
    return Encoder(STYLE, START_TSC).run(flow.steps)


def mutate(data, seed):
    data, choose = bytearray(data), random.Random(seed)
    for _ in range(choose.choice((1, 1, 3, 20))):
        at, size, source = (choose.randrange(len(data) + 1) for _ in range(3))
        size = size % 16 + 1
        length, replacement = choose.choice(
            (
                (1, choose.randbytes(1)),
                (size, choose.randbytes(size)),
                (size, choose.choice((b"\0", b"\xff", b"9")) * size),
                (size, data[source : source + size]),
                (0, data[source : source + size]),
                (size, b""),
                (0, SYNC),
            )
        )
        data[at : at + length] = replacement
    return data[: choose.randrange(len(data) + 1)] if seed % 5 == 4 else data


def check_survives(nanospan, source, seed):
    """Returns whether it was imported. Then every instruction that was counted can be read."""
    result = nanospan.run("import", source)
    assert result.returncode in (0, 1) and result.stderr.startswith("nanospan: "), seed
    if result.returncode == 0:
        info = nanospan.json("info")
        assert info["complete"], seed
        for number, thread in enumerate(info["threads"], 1):
            found = flow_of(dump(nanospan, f"#{number}")) if thread["instructions"] else []
            assert len(found) - found.count(GAP) == thread["instructions"], seed
    return result.returncode == 0


def test_cut_off_packets_give_the_start_of_the_flow(nanospan, flow, encoder, tmp_path):
    whole = addresses(flow.steps)
    for seed in SEEDS:
        size = random.Random(seed).randrange(64, len(encoder.data))
        convert(nanospan, write_thread_bundle(tmp_path, bundle_modules(flow), encoder.data[:size]))
        items = dump(nanospan, 7, "-e")
        found = [address for address in flow_of(items) if address]
        assert found == whole[: len(found)], seed
        ends = [item for item in items if "clock" not in item.get("event", "")]
        last = next(item for item in ends[::-1] if "synchronization" not in item.get("event", ""))
        assert "error" in last or "disabled" in last["event"], seed


def test_damage_spoils_only_its_own_block(nanospan, flow, encoder, tmp_path):
    whole, data = addresses(flow.steps), encoder.data
    start = data.index(SYNC, len(data) // 2)
    end = data.index(SYNC, start + len(SYNC))
    for seed in SEEDS:
        damaged = data[:start] + mutate(data[start:end], seed) + data[end:]
        convert(nanospan, write_thread_bundle(tmp_path, bundle_modules(flow), damaged))
        found = flow_of(dump(nanospan))
        assert found[:2000] == whole[:2000] and found[-2000:] == whole[-2000:], seed


@pytest.mark.parametrize("victim", ["trace.json", "0.pt", "0.switches"])
def test_a_damaged_bundle_never_crashes(nanospan, flow, encoder, tmp_path, victim):
    times = range(START_TSC - 1, encoder.tsc + 9000, 4500)
    switches = [bundle_switch(7, 7 + i // 2 % 2, tsc, i % 2) for i, tsc in enumerate(times)]
    bundle = write_bundle(
        tmp_path,
        {"0.pt": encoder.data, "0.switches": b"".join(switches)},
        cpus=[{"id": 0, "iptTrace": "0.pt", "contextSwitchTrace": "0.switches"}],
        processes=[{"pid": 7, "threads": [{"tid": 7}], "modules": bundle_modules(flow)}],
    )
    sound = (tmp_path / victim).read_bytes()
    for seed in SEEDS:
        (tmp_path / victim).write_bytes(mutate(sound, seed))
        assert check_survives(nanospan, bundle, seed) or victim == "trace.json"


@pytest.mark.parametrize("kind", ["per-cpu", "piped", "snapshots"])
def test_a_damaged_perf_file_never_crashes(nanospan, flow, encoder, tmp_path, kind):
    perf = PerfData(kind == "per-cpu", TSC_BIT | MTC_BIT, snapshots=kind == "snapshots")
    perf.exec(7, "varied", flow.mappings, START_TSC - 20)
    perf.fork(7, 8, 8, START_TSC - 10)
    perf.build_ids["/bin/other"] = bytes(range(20))
    for i, tsc in enumerate(range(START_TSC - 4, encoder.tsc, 9000)):
        perf.switch(7, 7 + i % 2, 7 + i % 2, tsc, out=False)
    perf.packets(7, encoder.data[:1000], truncated=True)
    perf.packets(7, encoder.data[700:])
    sound = perf.write(tmp_path / "perf.data", piped=kind == "piped").read_bytes()
    imports = 0
    for seed in SEEDS:
        (tmp_path / "perf.data").write_bytes(mutate(sound, seed))
        imports += check_survives(nanospan, "perf.data", seed)
    assert imports


def sound_packets_in_any_order(flow, seed):
    choose, encoder = random.Random(seed), Encoder(STYLE, START_TSC, seed)
    for _ in range(600):
        at = choose.randrange(len(flow.steps) - 50)
        known = flow.steps[at].address
        address = choose.choice((known, known, known + 1, 1, 2**64 - 1, None))
        choose.choice(
            (
                lambda: encoder.sync(address),
                lambda: (encoder.sync(known), encoder.follow(flow.steps[at : at + 50])),
                lambda: encoder.run(flow.steps[at : at + 50]),
                lambda: encoder.address(choose.choice((FUP, TIP, TIP_PGE, TIP_PGD)), address),
                lambda: encoder.interrupt(known, address),
                lambda: encoder.overflow(address),
                lambda: encoder.mode(choose.choice((32, 64))),
                lambda: encoder.packet(MODE, bytes([0x20, 0, 0, 0, choose.randrange(3)])),  # TSX
                lambda: encoder.packet(TNT_8, bytes([6, *bytes(7), choose.randrange(64)])),
                lambda: encoder.packet(choose.choice((OVF, STOP))),
            )
        )()
    return encoder


@pytest.mark.parametrize("kind", ["bundle", "per-cpu"])
def test_packets_in_any_order_never_crash(nanospan, flow, tmp_path, kind):
    for seed in SEEDS:
        encoder = sound_packets_in_any_order(flow, seed)
        if kind == "bundle":
            source = write_thread_bundle(tmp_path, bundle_modules(flow), encoder.data)
        else:
            perf = PerfData(True, TSC_BIT | MTC_BIT)
            perf.exec(7, "varied", flow.mappings)
            for i, tsc in enumerate(range(START_TSC, encoder.tsc, 3000)):
                perf.switch(0, (7, 7, 0)[i % 3], 7 + i % 2, tsc, out=i % 5 == 0)
            perf.packets(0, encoder.data)
            source = perf.write(tmp_path / "perf.data")
        assert check_survives(nanospan, source, seed)


def test_a_cut_off_perf_file_is_read_as_far_as_it_goes(nanospan, flow, encoder, tmp_path):
    perf = PerfData()
    perf.exec(7, "varied", flow.mappings)
    perf.packets(7, encoder.data)
    path = perf.write(tmp_path / "perf.data")
    os.truncate(path, path.stat().st_size - len(encoder.data) // 2)
    assert "it is cut off" in convert(nanospan, path)
    found = flow_of(dump(nanospan))
    count = found.index(GAP)
    assert count > 2000 and found[:count] == addresses(flow.steps)[:count]
