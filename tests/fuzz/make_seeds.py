"""make_seeds.py FOLDER BUILD: writes the first inputs of each fuzz target into FOLDER/TARGET, with
the nanospan in BUILD. Those that need a tool or a right that is missing are left out, and named."""

import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "e2e"))

from building import HEADERS, PROGRAMS  # noqa: E402
from pt_files import CYC_BIT, MTC_BIT, TSC_BIT, PerfData, bundle_switch, write_bundle  # noqa: E402
from pt_packets import Encoder, Flow, Style  # noqa: E402

SMALL = f"-w -I{HEADERS} -Wl,-z,noseparate-code,-z,norelro"

PROGRAM_COMMANDS = {
    "calculator": "gcc -O2 -g calculator.c -lm",
    "calculator-fixed": "clang -O2 -no-pie -fno-pie -s calculator.c -lm",
    "values": "gcc -O2 -g values.c",
    "values-plain": "clang -O0 -g values.c",
    "methods": "clang++ -O1 -g methods.cpp",
    "landings": "g++ -O2 -gdwarf-4 landings.cpp",
    "loops": "gcc -O1 -g -gz -fno-asynchronous-unwind-tables loops.c",
    "probes": "gcc -O2 -DLIBRARY -shared -fPIC -Wl,-z,pack-relative-relocs probes.c",
    "exchange": "gcc -O2 -fcf-protection exchange.c",
    "usdt": "gcc -shared -nostdlib usdt.S",
    "tight_spots": "gcc -O2 -rdynamic tight_spots.c tight_spots.S",
    "openmp": "clang -O2 -g -fopenmp slow_thread.c",
}

# What the committed traces lack: options together, and parts that are unlike each other.
RECORDINGS = [
    "--sample=200 --off-cpu -f '*' -- ./shop oven",
    "--instructions --under 'wait*' --under 'give*' -- ./shop day",
    "--instructions --under spill --last 1ms -- ./shop accident",
    "--instructions --under stack_in_data -- ./signals stack_in_data",
    "--instructions --under restart_after_fault -- ./signals restart_after_fault",
    "--instructions --under nested -- ./coroutines nested",
    "--txn order --args order --loops '*' --counters software --min-time 1us -- ./shop branch",
    "--txn serve --allocations --max-paths 100 -- ./shop day",
    "--depth 4 --last 30ms -- ./shop day",
    "-- ./shop deep",
]
MERGES = [
    "samples jit perf_samples",
    "transactions crash",
    "flight attached cut_off",
    "budget cuda",
]

TEXTS = {
    "function_list": ["# hot\nmain\r\n!ns::*\nf+loop_1.2,bb_3_s,outerloops # some\noperator+\n"],
    "config": [
        "[record]\n; probes\nprobes = 'a*'\nsample = yes\nmax_size = 1.5GB # big\n",
        "last = 10ms\ntrigger = f>5ms\ncounters = ipc,software\nreplace = a@b=c\nbudget = 2%\n",
    ],
    "option": "1.5ms -10s 64KiB 2.5% 0-3,7 p.size>=100 f>5ms a@b=c [!a]*? ipc,r01c2:u".split()
    + ["--perf-prof '--log'"],
    "name": [
        "_ZN2ns3MapIiSt6vectorIcEE4findERKi.isra.0:loop_1\nns::Map*",
        "_ZZ4mainENKUliE_clEi@plt\n*operator()",
        "_ZN4core3fmt5write17h0123456789abcdefE\ncore::fmt::wrote",
        "_RNvCs1234_7mycrate3foo\n[m-n]y*",
        "__heat_MOD_step.cold\n/src/é漢.f90",
    ],
    "perf_map": [
        "1000 40 JS:*add /a/b.js:3:14\n1020 10 py::Outer.call:/c.py\n"
        "0x2000 0x8 LazyCompile:~f file:///d%20e.mjs:1\n3000 9 long hot.Main.mix(long)\n"
    ],
}


def run(command, folder="."):
    result = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        print(f"No seed from: {command}\n{result.stderr[-300:]}", file=sys.stderr)
    return not result.returncode


def archive(source, **members):
    """See import_target.c."""
    parts = [b"\n--8<-- %s\n%s" % (name.encode(), data) for name, data in members.items()]
    return b"".join([source, *parts])


def moved(data, *paths):
    """With those files at the root."""
    for path in paths:
        data = data.replace(bytes(path), f"/{path.name}".encode().ljust(len(bytes(path)), b"\0"))
    return data


def traces(_):
    files = (path for path in TESTS.glob("fixtures/*/*.data") if path.is_file())
    return (path.read_bytes() for path in files if path.stat().st_size < 8000)


def recordings(here, nanospan):
    fixtures = TESTS / "fixtures/v1"
    for name, sources in [
        ("shop", f"-g -I. {fixtures}/programs/shop.c"),
        ("signals", "signals.c"),
        ("coroutines", "-DOWN_SWITCH coroutines.c switch_stack.S"),
    ]:
        run(f"gcc -O2 -pthread -Wl,-z,now {sources} -o {here / name}", PROGRAMS)
    commands = [f"record -o trace {words}" for words in RECORDINGS]
    for names in MERGES:
        commands.append("merge -o trace" + "".join(f" {fixtures}/{n}.data" for n in names.split()))
    for command in commands:
        if run(f"rm -f trace; {nanospan} {command}; test -s trace"):
            yield (here / "trace").read_bytes()


def programs(here):
    for name, command in PROGRAM_COMMANDS.items():
        if run(f"{command} {SMALL} -o {here / name}", PROGRAMS):
            yield (here / name).read_bytes()


def machine_code(here):
    for level in "-O0", "-O2", "-O3 -mavx2":
        if run(f"gcc {level} -c {SMALL} {PROGRAMS}/loops.c && objcopy -O binary -j .text loops.o"):
            code = (here / "loops.o").read_bytes()
            yield from (code[:256], code[:2048])


def intel_pt(here):
    run(f"gcc -g -static -nostdlib {SMALL} {TESTS}/fixtures/v1/programs/bare.S -o program")
    run(f"gcc {PROGRAMS}/single_step.c -o single_step -lZydis")
    if not run("./single_step flow loader ./program"):
        return
    flow, program, start = Flow.load(here / "flow"), Path("program").read_bytes(), 10**10
    style = Style(sync_period=64, mtc=True, cyc=True, interrupt_rate=0.02)
    encoder = Encoder(style, start).run(flow.steps)
    encoder.overflow(None)
    packets = bytes(encoder.run(flow.steps).data)
    for per_cpu, piped, snapshots in (1, 0, 0), (1, 1, 0), (0, 0, 1), (0, 1, 0):
        perf = PerfData(per_cpu, TSC_BIT | MTC_BIT | CYC_BIT, snapshots, start)
        perf.exec(7, "program", flow.mappings, start - 20)
        perf.fork(7, 8, 8, start - 10)
        perf.build_ids["/other"] = bytes(range(20))
        perf.switch(7, 7, 7, start - 4, out=False)
        perf.packets(7, packets[:200], truncated=True)
        perf.packets(7, packets[120:])
        data = perf.write(here / "perf.data", piped).read_bytes()
        yield archive(moved(data, here / "program"), program=program)
    module = {"systemPath": "/program", "file": "program", "loadAddress": flow.mappings[0].start}
    switches = b"".join(bundle_switch(7, 7, start - 1 + 700 * i, i % 2) for i in range(4))
    cpu = {"id": 0, "iptTrace": "packets", "contextSwitchTrace": "switches"}
    for cpus, thread in ([cpu], {}), (None, {"iptTrace": "packets"}):
        process = {"pid": 7, "threads": [{"tid": 7, **thread}], "modules": [module]}
        source = write_bundle(here, {}, cpus=cpus, processes=[process]).read_bytes()
        yield archive(source, program=program, packets=packets, switches=switches)


def samples(here):
    run(f"gcc -O2 -g1 {SMALL} {PROGRAMS}/jit/toy_jit.c -o program")
    perf = "perf record -N -q -k mono -e cpu-clock:u -F 300"
    for options in "-g -o - >", "--call-graph dwarf,256 -o", "-z -o", "-e cs -s --switch-events -o":
        if run(f"rm -f jit-*.dump; {perf} {options} perf.data ./program 30 move"):
            dumps = {path.name: path.read_bytes() for path in here.glob("jit-*.dump")}
            data = moved(
                Path("perf.data").read_bytes(), here / "program", *map(here.joinpath, dumps)
            )
            yield archive(data, program=Path("program").read_bytes(), **dumps)


def own_code(dump):
    """Without the runtime's own. A load, whose id is 0, ends the records of one piece of code."""
    kept, start, at = dump[:40], 40, 40
    while at + 8 <= len(dump):
        kind, size = struct.unpack_from("<II", dump, at)
        at += size
        if not kind:
            kept += dump[start:at] if re.search(b"fraction|Formulas", dump[start:at]) else b""
            start = at
    return kept if len(dump) > 4000 else dump


def jitdumps(here, agent):
    run(f"gcc {PROGRAMS}/jit/toy_jit.c -o toy && ./toy 3 move && ./toy 3 tsc")
    run(
        "node --always-sparkplug --perf-prof --perf-prof-unwinding-info "
        f"{PROGRAMS}/jit/fractions.js 0.3"
    )
    run(
        f"javac -d . {PROGRAMS}/java/hot/*.java {PROGRAMS}/java/support/*.java && "
        f"JITDUMPDIR=. java -agentpath:{agent} -Xbatch hot.Formulas"
    )
    return (own_code(path.read_bytes()) for path in here.glob("**/jit-*.dump"))


def main(folder, build):
    folder, build = Path(folder).resolve(), Path(build).resolve()
    agent = build / "lib/nanospan/libnanospan-jvm.so"
    makers = {
        "trace": [traces, lambda here: recordings(here, build / "bin/nanospan")],
        "elf": [programs],
        "code": [machine_code],
        "import": [intel_pt, samples],
        "jitdump": [lambda here: jitdumps(here, agent)],
        **{name: [lambda _, texts=texts: map(str.encode, texts)] for name, texts in TEXTS.items()},
    }
    for target in makers:
        if (folder / target).exists():
            continue
        with tempfile.TemporaryDirectory() as here:
            os.chdir(here)
            seeds = [seed for make in makers[target] for seed in make(Path(here).resolve())]
        (folder / target).mkdir(parents=True)
        for number, seed in enumerate(seeds):
            (folder / target / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
