"""--libcalls: calls from an executable into its libraries, however it was linked."""

import pytest

from traces import slept

SHARED = "-shared -fPIC"

LAYOUTS = {
    "lazy": ("gcc -O2", "-Wl,-z,lazy"),
    "unoptimised": ("gcc -O0", ""),
    "bind_now": ("gcc -O2", "-Wl,-z,now"),
    "no_plt": ("gcc -O2", "-fno-plt"),
    "no_pie": ("gcc -O2", "-fno-pie -no-pie"),
    "ibt": ("gcc -O2", "-fcf-protection -Wl,-z,ibtplt"),
    "lld": ("clang -O2", "-fuse-ld=lld"),
    "no_plt_clang": ("clang -O2", "-fno-plt"),
}

SCENARIOS = "plain back_to_back tail_jump callbacks long_jumps children identity coroutine".split()


def make_program(build, layout="lazy", flags=""):
    compiler, linking = LAYOUTS[layout]
    return build("library_calls.c", f"-fno-builtin -pthread -lm {linking} {flags}", compiler)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_counts_and_callers_are_exact(build, nanospan, layout):
    for scenario in [*SCENARIOS, "interrupted"]:
        trace = nanospan.record(make_program(build, layout), scenario, options="--libcalls")
        trace.check_tallies()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_return_is_seen(build, nanospan, layout):
    for scenario in "plain", "back_to_back", "tail_jump":
        trace = nanospan.record(make_program(build, layout), scenario, options="--libcalls")
        # The start-up code's jump to __cxa_finalize has no unwind entry, and so no hook.
        assert trace.info["unseen_ends"] <= 1


@pytest.mark.parametrize("layout", ["lazy", "no_plt", "no_plt_clang"])
@pytest.mark.parametrize("options", ["", "--args *"])
def test_handler_unwinds_through_gates(build, nanospan, layout, options):
    program, scenario = make_program(build, layout), "backtrace_at_every_instruction"
    nanospan.record(program, scenario, options=f"--libcalls {options}").check_tallies()


@pytest.mark.parametrize("options", ["", "--args nothing"])
def test_every_register_and_flag_is_kept(build, nanospan, tmp_path, options):
    (tmp_path / "nothing.c").write_text("void nothing(void) {}")
    library = build(str(tmp_path / "nothing.c"), SHARED, name="libnothing.so")
    flags = f"-DLIBRARY_FUNCTION=nothing -Wl,-z,now {library}"
    program = build("machine_state.c machine_state.S", flags)
    nanospan.record(program, options=f"--libcalls {options}").check_calls(nothing=6000)


def test_module_is_the_library_that_provides_the_function(build, nanospan):
    trace = nanospan.record(make_program(build), "plain", options="--libcalls")
    modules = {name: trace.function(name)["module"] for name in ("memcpy", "cbrt", "plain")}
    assert modules == {"memcpy": "libc.so.6", "cbrt": "libm.so.6", "plain": "library_calls"}


def test_each_process_has_its_own_provider(build, nanospan, tmp_path):
    (tmp_path / "cbrt.c").write_text("double cbrt(double x) { return x / 9; }")
    preloaded = build(str(tmp_path / "cbrt.c"), SHARED, name="libthird.so")
    program = make_program(build)
    script = f"{program} plain; LD_PRELOAD={preloaded} {program} plain; {program} plain"
    trace = nanospan.record("sh", "-c", script, options="--libcalls -f cbrt")
    rows = {row["module"]: row["calls"] for row in trace.report["functions"]}
    assert rows == {"libm.so.6": 2, "libthird.so": 1}


@pytest.mark.parametrize("layout", ["lazy", "no_plt", "no_pie"])
@pytest.mark.parametrize("options", ["", "-f usleep -f nanosleep", "-x nap"])
def test_tail_jump_ends_where_its_caller_returns(build, nanospan, layout, options):
    program = make_program(build, layout)
    trace = nanospan.record(program, "tail_jump", options=f"--libcalls {options}")
    caller = {"": "nap", "-x nap": "tail_jump"}.get(options)
    trace.check_callers(usleep={caller: 3}, nanosleep={caller and "tail_jump": 1})
    assert trace.function("usleep")["min_ns"] >= slept(2)
    assert trace.info["unseen_ends"] <= 1


def test_stripped_executable(build, nanospan):
    trace = nanospan.record(make_program(build, flags="-s"), "plain", options="--libcalls")
    trace.check_calls(snprintf=100, memcpy=100, memmove=100, strtol=100, cbrt=1)


@pytest.mark.parametrize("layout", ["lazy", "no_plt"])
@pytest.mark.parametrize("libraries", ["libc.so*", "*"])
def test_function_with_hooks_of_its_own_counts_once(build, nanospan, layout, libraries):
    options = f"--libcalls --lib {libraries}"
    trace = nanospan.record(make_program(build, layout), "plain", options=options)
    trace.check_callers(snprintf={"plain": 100}, strtol={"plain": 100})
    assert trace.edges["plain", "memcpy"] == 100


def test_selection_applies(build, nanospan):
    program = make_program(build)
    trace = nanospan.record(program, "plain", options="--libcalls -f mem* -x memmove")
    assert trace.calls == {"memcpy": 100}
    assert "matched no" not in trace.notes


def test_library_function_as_a_root(build, nanospan):
    trace = nanospan.record(make_program(build), "callbacks", options="--libcalls --under qsort")
    assert set(trace.calls) == {"qsort", "compare", "strcoll"}


@pytest.mark.parametrize("flags", ["", "-fno-plt"])
def test_exceptions_and_jumps_out_of_a_library(build, nanospan, flags):
    library = build("relay.cpp", SHARED, name="librelay.so")
    host = build("relay.cpp", f"-DHOST {flags} {library}")
    trace = nanospan.record(host, options="--libcalls")
    trace.check_tallies()
    trace.check_callers(__cxa_throw={"picky": 20})


@pytest.mark.parametrize(
    "source, scenario",
    [
        ("threads.c", "key_destructors"),
        ("frames.c", "nested_longjmp"),
        ("signals.c", "timer"),
        ("coroutines.c", "between_threads"),
    ],
)
def test_hard_programs(build, nanospan, source, scenario):
    nanospan.record(build(source), scenario, options="--libcalls").check_tallies()


def test_calls_through_pointers_are_owned_up_to(build, nanospan, tmp_path):
    (tmp_path / "table.c").write_text(
        "#include <unistd.h>\n"
        "pid_t (*volatile table[])(void) = {getpid, getppid};\n"
        "int main(void) { return table[0]() != getpid() || !table[1](); }"
    )
    trace = nanospan.record(build(str(tmp_path / "table.c")), options="--libcalls")
    assert "pointers" in trace.skipped["getppid"]
    assert "takes the address of getpid:" in trace.notes


def test_static_program_says_that_it_has_none(build, nanospan):
    trace = nanospan.record(build("pipeline.c", "-static"), "rows", options="--libcalls")
    assert "linked statically" in trace.notes


def test_musl(build, nanospan):
    codec = build("codec.c", SHARED, "musl-gcc -O2", name="libcodec.so.1")
    host = build("host.c", f"-Wl,--no-as-needed {codec}", "musl-gcc -O2")
    trace = nanospan.record(host, "linked", options="--libcalls")
    trace.check_callers(progress={"encode": 4})
    assert trace.function("encode")["module"] == "libcodec.so.1"


def test_system_program(nanospan, tmp_path):
    (tmp_path / "numbers").write_text("".join(f"{n * 7919 % 1000}\n" for n in range(1000)))
    trace = nanospan.record("sort", "numbers", options="--libcalls")
    assert trace.calls["fwrite_unlocked"] + trace.calls["fwrite"] == 1000
