"""`dump` on recorded programs: names against LLVM's and binutils', crashes and limits."""

import json
import re
import shutil

import pytest
from building import PROGRAMS, run_tool

SOURCE = PROGRAMS / "last_steps.c"
FAULT_LINE = 1 + SOURCE.read_text().split("The fault.")[0].count("\n")


def record(nanospan, *command, options="", status=0):
    result = nanospan.run("record", "--instructions", *options.split(), "--", *command)
    assert result.returncode == status, result.stderr


def instructions(nanospan, *options):
    return [item for item in nanospan.json("dump", *options) if "loadAddress" in item]


@pytest.mark.parametrize("compiler", ["gcc -O2 -g", "gcc -O0 -gdwarf-4", "clang -O2 -g"])
def test_lines_and_inlined_frames_are_llvms_without_the_binary(nanospan, build, compiler):
    built = build("last_steps.c", "-no-pie -pthread", compiler)
    program = shutil.copy(built, nanospan.directory)
    record(nanospan, program, "brief")
    (nanospan.directory / built.name).unlink()

    items = [item for item in instructions(nanospan, "-fa") if item["module"] == built.name]
    own = {item["loadAddress"]: item for item in items if not item["symbol"].endswith("plt")}
    answers = json.loads(run_tool("llvm-symbolizer", "--output-style=JSON", "--obj", built, *own))
    assert len(answers) == len(own) > 50
    for item, answer in zip(own.values(), answers):
        frame = answer["Symbol"][0]
        assert item["symbol"] == frame["FunctionName"]
        assert item.get("line", 0) == frame["Line"]
        if frame["Line"]:
            assert (item["source"], item["column"]) == (frame["FileName"], frame["Column"])
    chain = (
        rf"`sum \+ \d+ \[inlined\] doubled.* \[inlined\] value_of.* at {SOURCE.name}:{FAULT_LINE}:"
    )
    assert re.search(chain, nanospan.view("dump", "-a"))


@pytest.mark.parametrize("flags", ["", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld"])
def test_stubs_and_the_vdso_have_names(nanospan, build, flags):
    record(nanospan, build("last_steps.c", flags), "brief")
    items = instructions(nanospan, "-fak")
    callees = {
        callee["symbol"]
        for call, callee in zip(items, items[1:])
        if call["controlFlowKind"] == "call"
    }
    assert {"clock_gettime@plt", "printf@plt", "sum"} <= callees
    assert "clock_gettime" in {item["symbol"] for item in items if item["module"] == "[vdso]"}


def test_assembly_is_named_by_its_labels(nanospan, tmp_path):
    source = tmp_path / "labels.s"
    source.write_text(
        ".globl _start\n_start: call first\nmov $60, %eax\nxor %edi, %edi\nsyscall\n"
        "first: mov $2, %ecx\nfirst.again: loop first.again\nret\n"
    )
    run_tool("gcc", "-nostdlib", "-static", source, "-o", tmp_path / "labels")
    record(nanospan, tmp_path / "labels")
    names = [item["symbol"] for item in instructions(nanospan, "-fa")]
    assert names == ["_start", *["first"] * 4, *["_start"] * 3]


def test_a_library_that_is_overwritten_keeps_its_names(nanospan, build, tmp_path):
    plugin = shutil.copy(build("hot_reload.c", "-DPLUGIN -shared -fPIC"), tmp_path / "libhot.so")
    record(nanospan, build("hot_reload.c"), plugin)
    assert "plugin_step" in {item["symbol"] for item in instructions(nanospan, "-a")}


def assert_ends_at_the_fault(nanospan, *file):
    signal, *_ = nanospan.json("dump", "-e", *file)
    assert signal["signal"] == 11
    items = instructions(nanospan, "-c", "10000", *file)
    assert len(items) == 10000
    assert (items[0]["symbol"], items[0]["line"]) == ("value_of", FAULT_LINE)


@pytest.mark.parametrize("scenario", ["crash", "crash_in_thread", "crash_on_waking"])
@pytest.mark.parametrize("options", ["", "--last 200us"])
def test_a_crash_ends_at_the_faulting_instruction(nanospan, build, scenario, options):
    record(nanospan, "env", build("last_steps.c"), scenario, options=options, status=139)
    assert_ends_at_the_fault(nanospan)
    first = instructions(nanospan, "-f", "-c", "1")[0]
    assert (first["module"] == "last_steps") == bool(options)


def test_a_childs_crash_is_saved_with_its_code_and_names(nanospan, build):
    record(nanospan, build("last_steps.c"), "crash_in_child", options="--last 1ms")
    assert_ends_at_the_fault(nanospan, "nanospan.data.1")


def test_a_limit_on_file_size_is_an_error(nanospan):
    record(nanospan, "true")
    result = nanospan.execute("prlimit", "--fsize=1000", nanospan.executable, "dump", "-ao", "out")
    assert (result.returncode, result.stderr) == (1, "nanospan: cannot write out: File too large\n")


def test_a_thread_id_means_the_last_program(nanospan, build):
    record(nanospan, "env", build("last_steps.c"), "brief")
    before, after = nanospan.json("info")["threads"]
    assert before["tid"] == after["tid"]
    assert (
        len(instructions(nanospan, "-ar", "--thread", str(after["tid"]))) == after["instructions"]
    )
    assert len(instructions(nanospan, "-ar", "--thread", "#1")) == before["instructions"]


def test_the_size_limit_leaves_named_instructions_and_a_gap(nanospan, build):
    record(nanospan, build("last_steps.c"), "busy", options="--max-size 600k")
    assert 300 << 10 < (nanospan.directory / "nanospan.data").stat().st_size <= 600 << 10
    gap, last = nanospan.json("dump", "-c", "1")
    assert "--max-size" in gap["error"]
    assert last["symbol"] == "busy"


def test_the_library_reads_what_dump_shows(nanospan, build, link):
    record(nanospan, build("last_steps.c"), "brief")
    listed = nanospan.execute(link(PROGRAMS / "item_lister.c"), "nanospan.data")
    assert listed.returncode == 0
    assert listed.stdout.splitlines() == [
        f"{item['id']} {item['loadAddress']} {item['mnemonic']}"
        for item in instructions(nanospan, "-c", "500")
    ]
