"""The same programs from many compilers, linkers and languages."""

import shutil

import pytest

from building import run_tool, symbol_addresses

CALCULATOR_STATUS = 3  # Its divisions by zero.

C_BUILDS = [
    *(f"{compiler} -O{level}" for compiler in ("gcc", "clang") for level in "0123s"),
    "gcc -O2 -flto",
    "gcc -O2 -fno-pie -no-pie",
    "gcc -Os -fno-pie -no-pie -fno-asynchronous-unwind-tables",
    "gcc -O2 -static",
    "gcc -O2 -static-pie",
    "gcc -O2 -fcf-protection=full -Wl,-z,ibtplt",
    "gcc -O2 -fno-plt -Wl,-z,now",
    "gcc -O2 -fstack-protector-all -fstack-clash-protection -fno-omit-frame-pointer",
    "gcc -O2 -fno-pie -no-pie -mcmodel=large",
    "gcc -O2 -fpatchable-function-entry=7,2",
    "gcc -O2 -mindirect-branch=thunk-inline",
    "gcc -O2 -Wl,-z,noseparate-code",
    "gcc -O2 -fuse-ld=gold",
    "gcc -O1 -fsanitize=address,undefined",
    "clang -Oz",
    "clang -O2 -fno-pie -no-pie",
    "clang -O2 -fcf-protection=full -fno-plt",
    "clang -O2 -fuse-ld=lld",
    "clang -O2 -fuse-ld=lld -flto=thin",
    "clang -O2 -fuse-ld=lld -static",
    "musl-gcc -O2",
    "musl-gcc -Os -static",
]


def build_with(build, source, command):
    compiler, flags = command.split(maxsplit=1)
    return build(source, flags, compiler)


@pytest.mark.parametrize("command", C_BUILDS)
def test_c(build, nanospan, command):
    program = build_with(build, "calculator.c", command)
    nanospan.record(program, status=CALCULATOR_STATUS).check_tallies()


def test_main_is_not_under_a_constructor_that_ended_in_a_library(build, nanospan):
    trace = nanospan.record(build("calculator.c"), status=CALCULATOR_STATUS)
    assert trace.callers("main") == {"_start": 1}


@pytest.mark.parametrize(
    "command",
    [
        "gcc -O0",
        "gcc -O2",
        "gcc -Os",
        "gcc -O2 -fno-pie -no-pie",
        "gcc -O2 -static",
        "gcc -O2 -static-pie",
        "clang -O2",
        "clang -O2 -fuse-ld=lld",
    ],
)
def test_stripped_functions_are_named_by_address(build, nanospan, tmp_path, command):
    program = build_with(build, "calculator.c", command)
    addresses = symbol_addresses(program)
    run_tool("strip", "-o", tmp_path / "stripped", program)
    trace = nanospan.record("./stripped", status=CALCULATOR_STATUS)
    trace.check_tallies(lambda name: f"sub_{addresses[name]:x}")


@pytest.mark.parametrize("place", [".", ".debug"])
def test_separate_debug_file_gives_names_and_lines(build, nanospan, tmp_path, place):
    program = shutil.copy(build("calculator.c"), tmp_path)
    debug_file = tmp_path / place / "calculator.debug"
    debug_file.parent.mkdir(exist_ok=True)
    run_tool("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_file)
    run_tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program)
    trace = nanospan.record(program, status=CALCULATOR_STATUS)
    trace.check_tallies()
    assert trace.function("evaluate")["file"].endswith("calculator.c")


def test_program_started_through_its_loader(build, nanospan):
    command = ["/lib64/ld-linux-x86-64.so.2", build("calculator.c")]
    nanospan.record(*command, options="--lib calculator", status=CALCULATOR_STATUS).check_tallies()


@pytest.mark.parametrize("command", ["g++ -O0", "g++ -O2", "g++ -O2 -static", "clang++ -O2"])
def test_cxx(build, nanospan, command):
    trace = nanospan.record(build_with(build, "inventory.cpp", f"{command} -pthread"))
    calls = {"shop::Crate::price": 30, "shop::audit": 1, "shop::open_till": 1}
    trace.check_calls(calls)
    index_callers = trace.callers("shop::Crate::operator[]")
    assert index_callers.pop("shop::Crate::price") == 60
    assert sum(index_callers.values()) == 30  # From weight, or from a thunk that has a copy of it.
    assert sorted(n for name, n in trace.calls.items() if "shop::twice" in name) == [1, 17]


def collatz_steps(n):
    return 0 if n <= 1 else 1 + collatz_steps(3 * n + 1 if n % 2 else n // 2)


@pytest.mark.parametrize(
    "flags", ["-C opt-level=0", "-C opt-level=3 -C symbol-mangling-version=v0"]
)
def test_rust(build, nanospan, flags):
    trace = nanospan.record(build("collatz.rs", flags))
    trace.check_calls({"collatz::flight_length": 100, "collatz::release": 100})
    (rule,) = (name for name in trace.calls if "Classic" in name and name.endswith("::next"))
    steps = sum(map(collatz_steps, range(100)))
    trace.check_callers({rule: {"collatz::flight_length": steps}})


@pytest.mark.parametrize("flags", ["-O0", "-O2 -fno-inline -fno-ipa-sra -fno-ipa-cp"])
def test_fortran(build, nanospan, flags):
    trace = nanospan.record(build("heat.f90", flags))
    by_symbol = {row["mangled_name"]: row["calls"] for row in trace.report["functions"]}
    expected = {"__rod_MOD_relax": 40, "__rod_MOD_energy": 4 * 31, "show_": 4}
    assert expected.items() <= by_symbol.items()


def test_go_is_left_alone_with_the_reason(build, nanospan):
    trace = nanospan.record(build("goroutines.go"))
    assert "depth 80000" in trace.stderr
    assert "Go moves its stacks" in trace.stderr and "Go moves its stacks" in trace.notes
    assert not trace.calls
