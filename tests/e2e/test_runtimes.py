"""Languages and tools whose runtimes treat code or stacks in ways of their own."""

import pytest

from building import require, run_tool, symbol_addresses

SOURCES = "runtimes.c runtimes.S"


@pytest.mark.parametrize("flags", ["", "-O0", "-fno-pie -no-pie -fcf-protection=full"])
def test_functions_that_are_resumed_without_an_unwinder_are_traced(build, nanospan, flags):
    trace = nanospan.record(build(SOURCES, flags))
    assert trace.stdout == "45 failures\n"
    trace.check_callers(
        try_with={"main": 100},
        protect={"main": 100},
        succeed={"try_with": 75, "protect": 80},
        fail={"try_with": 25},
        jump_back={"protect": 20},
        handle={"try_with": 25, "protect": 20},
    )


def test_code_on_ocaml_5_stacks_is_skipped_and_its_runtime_traced(build, nanospan):
    trace = nanospan.record(build(SOURCES, "-DFIBRES"))
    skipped = {name for name, reason in trace.skipped.items() if "OCaml 5" in reason}
    assert skipped == {"try_with", "raise_exception", "checks_stack"}
    assert not any("code_" in name for name in trace.skipped)
    trace.check_calls(protect=100, handle=45)


def test_ocaml_5_without_symbols_is_skipped_whole(build, nanospan, tmp_path):
    run_tool("strip", "-o", tmp_path / "stripped", build(SOURCES, "-DFIBRES"))
    trace = nanospan.record("./stripped")
    assert not trace.calls
    assert all("OCaml 5" in reason for reason in trace.skipped.values()) and trace.skipped


@pytest.mark.parametrize("stripped", [False, True])
def test_load_that_a_handler_knows_by_its_address_stays_there(build, nanospan, tmp_path, stripped):
    program = build("trial_load.c", "-static")  # So that most functions have unwind entries.
    names = {name: name for name in ("try_load", "add_one")}
    if stripped:
        names = {name: f"sub_{symbol_addresses(program)[name]:x}" for name in names}
        run_tool("strip", "-o", tmp_path / "stripped", program)
    trace = nanospan.record("./stripped" if stripped else program)
    assert trace.stdout == "1 2\n"
    assert "its fault" in trace.skipped[names["try_load"]]
    assert trace.calls[names["add_one"]] == 2


def test_large_program_without_unwind_entries_is_searched_once(build, nanospan):
    """Following each function to the end of the code would take many minutes."""
    program = build("undescribed.S", compiler="gcc")
    result = nanospan.run("record", "--profile", "--", program)
    assert result.returncode == 0, result.stderr
    assert nanospan.json("info")["modules"][0]["functions_traced"] > 150_000


def test_code_that_mono_compiled_is_left_alone(build, nanospan):
    image = build(SOURCES, "-shared -fPIC -Wl,-Bsymbolic", name="Program.exe.so")
    trace = nanospan.record("env", f"LD_PRELOAD={image}", "true", options="--lib Program*")
    assert "Program.exe.so is left untraced: Mono" in trace.notes


def test_program_runs_under_valgrind(nanospan):
    require("valgrind")
    trace = nanospan.record("valgrind", "-q", "echo", "emulated")
    assert "is left untraced: Valgrind" in trace.notes
