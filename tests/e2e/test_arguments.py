"""--args: each value shown is right, and where the convention is certain, all are shown."""

import os
from dataclasses import dataclass

import pytest

from building import run_tool
from generated_signatures import PASSED_BY_REFERENCE, generate

SEEDS = int(os.environ.get("NSP_TEST_SEEDS", 1))


@dataclass
class Call:
    name: str
    names: list
    values: list  # As text.
    result: str | None

    @property
    def arguments(self):
        return dict(zip(self.names, self.values))


def record(nanospan, *command, options):
    """Returns the trace, and its calls that have values in the order that they ended."""
    trace = nanospan.record(*command, options=options)
    calls = [
        Call(
            event["name"],
            [value["name"] for value in event.get("arguments", ())],
            [value["text"] for value in event.get("arguments", ())],
            event.get("result", {}).get("text"),
        )
        for event in nanospan.json("replay")["events"]
        if event["kind"] == "leave"
    ]
    return trace, [call for call in calls if call.arguments or call.result]


def is_address(text):
    return text.startswith("0x")


def must_be_known(function, compiler):
    if "strict" in compiler:
        return False
    if "clang" not in compiler:
        return "-O0" in compiler or not (function.loose or "-flto" in compiler)
    # LLVM's __int128 departs from the ABI on the stack, and clang's DWARF omits unused classes.
    types = {value.type for value in function.parameters}
    return "-O0" in compiler and not types & {"__int128", *PASSED_BY_REFERENCE}


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(
    "compiler",
    [
        *(
            f"{name} {level}"
            for name in ("gcc", "clang", "g++", "clang++")
            for level in ("-O0", "-O2")
        ),
        "gcc -O3 -flto",
        "g++ -O0 -gdwarf-4 -gstrict-dwarf",
        "clang++ -O0 -gdwarf-4 -gstrict-dwarf",
        "clang++ -O0 -fomit-frame-pointer",
        "gcc -Os -gdwarf-4 -gz",
        "g++ -O0 -fdebug-types-section",
        "clang -O2 -flto -fuse-ld=lld",
    ],
)
def test_generated_signatures(build, nanospan, tmp_path, compiler, seed):
    source, functions = generate(f"{compiler} {seed}", "++" in compiler)
    path = tmp_path / ("signatures.cpp" if "++" in compiler else "signatures.c")
    path.write_text(source)
    program = build(str(path), "-g -w -Wno-psabi", compiler)
    trace, calls = record(nanospan, program, options="--args f[0-9]* -x *::*")
    assert len(calls) + len(trace.skipped) == len(functions)
    known = total = 0
    for call in calls:
        function = functions[call.name.split(".")[0]]
        shown = {**call.arguments, "result": call.result}
        expected = {f"p{index}": value.text for index, value in enumerate(function.parameters)}
        expected["result"] = function.result and function.result.text
        total += len(expected)
        if "." in call.name or not must_be_known(function, compiler):
            shown = {name: text for name, text in shown.items() if text not in ("?", None)}
            expected = {name: expected[name] for name in shown}
        assert shown == expected, call.name
        known += len(shown)
    assert known > total / 3


def test_bad_pointers_are_harmless(build, nanospan):
    _, calls = record(nanospan, build("values.c"), "bad_pointers", options="--args echo")
    texts = [call.result for call in calls]
    assert texts == [call.arguments["text"] for call in calls]
    assert texts[:4] == ["NULL", "0x1", "0x8000000000000000", "0xfffffffffffffffe"]
    assert all(map(is_address, texts[4:6]))
    assert texts[6:] == ['"aaa"...', '"aa"', '"aaaaa"', f'"{"a" * 64}"', f'"{"a" * 64}"...']


def test_only_addresses_under_seccomp(build, nanospan):
    _, (before, after) = record(nanospan, build("values.c"), "confined", options="--args echo")
    assert before.result == '"before"' and is_address(after.result)


def test_only_addresses_if_the_recorder_inherits_a_fatal_filter(build, nanospan):
    program = build("values.c")
    recorder = [nanospan.executable, "record", "--args", "echo", "--", program, "in_child"]
    assert nanospan.execute(program, "run_without_reads", *recorder).returncode == 0
    events = [event for event in nanospan.json("replay")["events"] if "result" in event]
    assert [is_address(event["result"]["text"]) for event in events] == [True]
    assert "seccomp" in nanospan.load().notes


def test_page_that_the_program_must_supply_is_not_waited_for(build, nanospan):
    trace, calls = record(nanospan, build("values.c"), "missing_page", options="--args echo")
    if trace.stdout:
        pytest.skip("userfaultfd is not allowed")
    assert is_address(calls[0].result) and calls[1].result == '"present"'


def test_strings_in_a_forked_child(build, nanospan):
    _, (call,) = record(nanospan, build("values.c"), "in_child", options="--args echo")
    assert call.values == ['"child"']


@pytest.mark.parametrize("scenario", ["interrupted", "stepped"])
def test_signal_handlers_interrupt_captures(build, nanospan, scenario):
    trace, calls = record(nanospan, build("values.c"), scenario, options="--args mirror")
    assert len(calls) == trace.calls["mirror"]
    for call in calls:
        number = int(call.values[0])
        assert call.values[1:] == ['"odd"' if number % 2 else '"even"', str(number / 2)]
        assert call.result in (str(-number), None)
    # Only a handler that jumps away may cost a call its result.
    assert sum(not call.result for call in calls) <= trace.calls["on_alarm"] // 16


def test_capture_is_a_pause(build, nanospan):
    nanospan.record(build("values.c"), "bad_pointers", options="--args echo")
    events = [e for e in nanospan.json("replay", "--raw")["events"] if e.get("name") == "echo"]
    assert events
    for event in events[1::2]:
        assert event["duration_ns"] < event["time_ns"] - event["start_ns"]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_tail_jump_and_foreign_convention(build, nanospan, level):
    options = "--args twice --args jump --args foreign"
    _, calls = record(nanospan, build("values.c", level), "conventions", options=options)
    assert calls == [
        Call("twice", ["number"], ["21"], "42"),
        Call("jump", ["number"], ["20"], "42" if level == "-O0" else None),
        Call("foreign", ["first", "second"], ["?", "?"], "?"),
    ]


@pytest.mark.parametrize("compiler", ["g++ -O0", "g++ -O2", "clang++ -O0"])
def test_methods(build, nanospan, compiler):
    program = build("methods.cpp", "-g -std=c++17", compiler)
    options = "--args Account::* --args repeat* --args sum*"
    _, (whole, base, withdrawn, thrown, repeat, total) = record(nanospan, program, options=options)
    assert (whole.arguments["opening"], base.arguments["opening"]) == ("50", "70")
    assert withdrawn.arguments["this"] == whole.arguments["this"] != base.arguments["this"]
    assert is_address(withdrawn.arguments["amount"])
    assert (withdrawn.arguments["mode"], withdrawn.result) == ("slow", "30")
    assert (thrown.arguments["mode"], thrown.result) == ("fast", None)
    assert (repeat.values, repeat.result) == (["{...}", "2"], "{...}")
    assert (total.values, total.result) == (["1", "2.5", "3"], "6.5")


@pytest.mark.parametrize("level", ["0", "3"])
def test_rust(build, nanospan, level):
    program = build("values.rs", f"-g -C opt-level={level}")
    _, (scalars, spread) = record(nanospan, program, options="--args values::s*")
    if level == "0":
        assert (scalars.values, scalars.result) == (["4", "2.5", "true"], "9")
        assert (spread.values, spread.result) == (["{...}", "{...}", "9"], "14")
    else:
        assert scalars.values[:2] == ["4", "2.5"] and scalars.values[2] in ("true", "?")
        assert spread.values[2] in ("9", "?") and scalars.result == spread.result == "?"


@pytest.mark.parametrize("flags", ["-g0", "-g1"])
def test_function_without_dwarf_gets_a_note(build, nanospan, flags):
    trace, calls = record(nanospan, build("values.c", flags), "conventions", options="--args twice")
    assert not calls and "twice: there is no debug information" in trace.notes


def test_separate_debug_file(build, nanospan, tmp_path):
    program, debug = tmp_path / "stripped", tmp_path / "stripped.debug"
    run_tool("objcopy", "--only-keep-debug", "--compress-debug-sections", build("values.c"), debug)
    run_tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", build("values.c"), program)
    _, calls = record(nanospan, program, "conventions", options="--args twice")
    assert calls == [Call("twice", ["number"], ["21"], "42")]


@pytest.mark.parametrize("flags", ["", "-fno-plt"])
@pytest.mark.parametrize("library_flags", ["-g", "-g0"])
def test_library_calls(build, nanospan, flags, library_flags):
    """Without the library's own DWARF, the caller's declaration serves."""
    library = build("relay.cpp", f"-shared -fPIC {library_flags}", name="librelay.so")
    host = build("relay.cpp", f"-DHOST {flags} {library}")
    _, calls = record(nanospan, host, options="--libcalls --args relay")
    passed = [value if value & 2 else 0 for value in range(40)]
    assert [call.values[1] for call in calls] == [str(value) for value in passed]
    assert [call.result for call in calls] == [None if n % 2 else str(n + 1) for n in passed]
    assert ("value" in calls[0].arguments) == (library_flags == "-g")


def test_c_library_and_its_ifuncs(build, nanospan):
    options = "--libcalls --args strtol --args strlen"
    trace, calls = record(nanospan, build("values.c"), "library", options=options)
    if "no debug information" in trace.notes:
        pytest.skip("the C library's debug file is not installed")
    assert [(call.values, call.result) for call in calls] == [
        (['"-12 drummers"', "NULL", "10"], "-12"),
        (['"-12 drummers"'], "12"),
    ]
