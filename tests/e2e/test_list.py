"""`list`: a file's or a process's functions, and their calls, loops and blocks."""

import os
import re
import shutil
from subprocess import PIPE

import pytest

from building import PROGRAMS, require, run_tool, symbol_addresses

KEYS = "name mangled_name typed_name module address size shared blocks instrumentable reason"


@pytest.fixture
def program(build):
    return build("loops.c")


def listed(nanospan, *arguments):
    return {row["name"]: row for row in nanospan.json("list", *arguments)["functions"]}


def disassemble(program, name):
    """(address, text) for each instruction."""
    text = run_tool("objdump", f"--disassemble={name}", "--no-show-raw-insn", program)
    return [(int(at, 16), rest) for at, rest in re.findall(r"^ +(\w+):\t(.*)", text, re.M)]


def test_functions_are_as_nm_gives_them(nanospan, program):
    functions, addresses = listed(nanospan, program), symbol_addresses(program)
    sizes = re.findall(r"^\w+ (\w+) T (\w+)", run_tool("nm", "-S", program), re.M)
    sizes = {name: int(size, 16) for size, name in sizes}
    source = (PROGRAMS / "loops.c").read_text().splitlines()
    for name in "leaf", "nest", "switches", "main":
        row = functions[name]
        assert set(KEYS.split()) <= set(row)
        assert (row["address"], row["size"]) == (addresses[name], sizes[name])
        assert (row["module"], row["shared"], row["instrumentable"]) == ("loops", False, True)
        assert row["file"].endswith("loops.c") and f" {name}(" in source[row["line"] - 1]
    assert functions["leaf"]["blocks"] == 1 and functions["leaf"]["counted"]
    assert not any(".cold" in name for name in functions)
    assert re.search(r" nest +loops.c:\d+$", nanospan.view("list", program), re.M)


def test_cxx_names(nanospan, build, tmp_path):
    (tmp_path / "names.cpp").write_text("namespace n { int f(char *, int) { return 0; } }")
    library = build(str(tmp_path / "names.cpp"), "-shared -fPIC")
    row = listed(nanospan, library)["n::f"]
    assert (row["mangled_name"], row["typed_name"]) == ("_ZN1n1fEPci", "n::f(char*, int)")
    assert row["shared"]


@pytest.mark.parametrize("options", ["", "-f s* -x __*", "--lib libc.so"])
def test_it_says_what_record_does(nanospan, build, options):
    program = build("loops.c", "-static" * ("--lib" not in options))
    functions = nanospan.json("list", *options.split(), program)["functions"]
    trace = nanospan.record(program, options=options)
    traced = sum(module["functions_traced"] for module in trace.info["modules"])
    assert sum(row["instrumentable"] for row in functions) == traced > 0
    assert {row["name"]: row["reason"] for row in functions if row["reason"]} == trace.skipped


def test_a_go_program_is_refused_whole(nanospan, build, tmp_path):
    (tmp_path / "go.c").write_text('__asm__(".section .gopclntab; .byte 0; .text"); int main() {}')
    assert "Go moves" in listed(nanospan, build(str(tmp_path / "go.c")))["main"]["reason"]


@pytest.mark.parametrize("flags, via", [("", "plt"), ("-fno-plt", "got"), ("-static", "direct")])
def test_calls(nanospan, build, flags, via):
    program = build("loops.c", flags)
    functions = listed(nanospan, "--calls", program)
    calls = {call["target"]: call for call in functions["checked"]["calls"]}
    assert {name: (call["via"], call["tail"]) for name, call in calls.items()} == {
        "abort": (via, False),
        "exit": (via, False),
        "leaf": ("direct", True),
    }
    assert calls["leaf"]["target_address"] == functions["leaf"]["address"]
    (call,) = functions["through_pointer"]["calls"]
    assert (call["target"], call["via"]) == (None, "pointer")
    expected = [at for at, text in disassemble(program, "main") if "call" in text]
    assert [call["address"] for call in functions["main"]["calls"]] == expected


BUILDS = [("gcc -g -O0", ""), ("gcc -g -O2", ""), ("gcc -g -O2", "-fno-pie -no-pie")]
BUILDS += [("gcc -g -O2", "-fcf-protection"), ("clang -g -O1 -w", "")]


@pytest.mark.parametrize("compiler, flags", BUILDS)
def test_loops(nanospan, build, compiler, flags):
    functions = listed(nanospan, "--loops", build("loops.c", flags, compiler))
    loops = {loop["name"]: loop["parent"] for loop in functions["nest"]["loops"]}
    outer = next(parent for parent in loops.values() if parent)  # The compiler orders them.
    inner = {f"{outer}.1": outer, f"{outer}.2": outer}
    assert loops == {"loop_1": None, "loop_2": None, **inner}
    assert [loop["name"] for loop in functions["switches"]["loops"]] == ["loop_1"]
    assert not functions["checked"]["loops"] and not functions["main"]["loops"]


def test_loops_have_their_lines(nanospan, build):
    program = build("loops.c", compiler="gcc -g -O0")
    source = (PROGRAMS / "loops.c").read_text().splitlines()
    for loop in listed(nanospan, "--loops", program)["nest"]["loops"]:
        assert f"LOOP {loop['name'][5:]} " in source[loop["line"] - 1]
    assert re.search(r"  loop_1\.2 +\d+ +loops.c:", nanospan.view("list", "--loops", program))


@pytest.mark.parametrize("name", ["nest", "switches"])
def test_blocks_cut_the_code_at_its_branches(nanospan, program, name):
    function = listed(nanospan, "--blocks", "-f", name, program)[name]
    blocks = {block["address"]: block for block in function["basic_blocks"]}
    assert len(blocks) == function["blocks"]
    ends = {at + block["size"]: block for at, block in blocks.items()}
    code = disassemble(program, name)
    for (at, text), (following, _) in zip(code, code[1:]):
        inside = any(start <= at < start + block["size"] for start, block in blocks.items())
        assert inside or re.search(r"nop|xchg +%ax,%ax", text)
        if re.match(r"j|call|ret", text):
            assert following in ends
        if target := re.match(rf"j\w+ +(\w+) <{name}\+", text):
            assert blocks[int(target[1], 16)]["name"] in ends[following]["successors"]
    assert all(block["line"] <= block["last_line"] for block in blocks.values())
    assert "bb_2" in nanospan.view("list", "--blocks", "-f", name, program)


@pytest.mark.parametrize("flags", ["", "-fno-plt"])
def test_callers_of(nanospan, build, flags):
    program = build("loops.c", flags)
    assert set(listed(nanospan, "--callers-of", "leaf", program)) == {"nest", "switches", "checked"}
    trace = nanospan.record(program, options="--callers-of abor? --callers-of printf -f nest")
    assert trace.calls == {"checked": 1, "main": 1, "nest": 1}
    trace = nanospan.record(program, options="--callers-of main --callers-of laef")
    assert "'main' matched no function that is called by name: its callers may" in trace.notes
    assert re.search("'laef' matched no .*leaf", trace.notes) and not trace.calls


def start_waiting(nanospan, *command):
    process = nanospan.start(*command, "wait", stdin=PIPE)
    assert process.stdout.readline()
    return process


def test_a_process_whose_binary_was_replaced(nanospan, program, tmp_path):
    copy = shutil.copy(program, tmp_path / "server")
    process = start_waiting(nanospan, copy)
    os.replace(shutil.copy("/bin/true", tmp_path / "new"), copy)
    functions = listed(nanospan, "-p", str(process.pid), "--lib", "libc.so")
    assert functions["nest"]["module"] == "server" and functions["getchar"]["shared"]
    with open(f"/proc/{process.pid}/mem", "rb") as memory:
        memory.seek(functions["nest"]["loaded_address"] - functions["nest"]["address"])
        assert memory.read(4) == b"\x7fELF"
    assert nanospan.finish(process, "\n").returncode == 0


def test_a_process_in_another_mount_namespace(nanospan, program, tmp_path):
    require("unshare")
    if nanospan.execute("unshare", "-rm", "true").returncode:
        pytest.skip("namespaces are not allowed")
    (tmp_path / "inside").mkdir()
    script = f'mount -t tmpfs none inside && cp {program} inside/ && exec inside/loops "$0"'
    process = start_waiting(nanospan, "unshare", "-rm", "sh", "-c", script)
    assert not (tmp_path / "inside/loops").exists()
    assert listed(nanospan, "-p", str(process.pid))["nest"]["instrumentable"]


def test_another_users_process(nanospan, unprivileged, program):
    tool, user = unprivileged
    if not user:
        pytest.skip("this needs two users")
    result = tool.run("list", "-p", str(start_waiting(nanospan, program).pid), **user)
    assert result.returncode == 1 and "no permission" in result.stderr


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("", 2, "name a program"),
        ("-p 12x", 2, "not a process id"),
        ("-p 1 /bin/sh", 2, "choose one"),
        ("--config /bin/sh", 2, "needs --probes"),
        ("-p 2147483647", 1, "no process 2147483647"),
        ("missing", 1, "cannot open missing"),
        (__file__, 1, "ELF"),
        ("-f nothing_like_it /bin/sh", 0, "matched no function"),
    ],
)
def test_list_refuses(nanospan, arguments, status, message):
    result = nanospan.run("list", *arguments.split())
    assert result.returncode == status and message in result.stderr


def test_a_bare_name_is_sought_in_the_path(nanospan, program):
    environment = dict(os.environ, PATH=f"/nowhere::{os.path.dirname(program)}")
    result = nanospan.run("list", os.path.basename(program), env=environment)
    assert result.returncode == 0 and "nest" in result.stdout
