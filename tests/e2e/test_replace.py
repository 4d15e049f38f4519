"""--replace, --remove and --load, for programs that are launched."""


import pytest

from building import run_tool, symbol_addresses
from replacing import DYNAMIC, LAYOUTS, make_library, make_program

WAYS = "call jump branch pointer pointer_jump cold".split()


def record(nanospan, options, *command):
    """What the program printed as NAME=NUMBER, and its trace."""
    result = nanospan.run("record", *options.split(), "--", *command)
    assert result.returncode == 0, result.stderr
    trace = nanospan.load(recording=result)
    trace.check_sound()
    pairs = (line.split("=") for line in result.stdout.splitlines())
    return {name: int(number) for name, number in pairs}, trace


def refusal(nanospan, options, *command):
    result = nanospan.run("record", *options.split(), "--", *command)
    assert result.returncode in (1, 2) and result.stdout == "", result.stderr
    return result.stderr


def everywhere(value, **others):
    return {**dict.fromkeys(WAYS, value), **others}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "tracing", ["", "--time-all", "-f main", "--libcalls --args *", "--blocks * --loops *"]
)
def test_every_kind_of_call_is_redirected(build, nanospan, layout, tracing):
    program = make_program(build, layout)
    printed, trace = record(nanospan, f"--replace scale=triple {tracing}", program, "ways")
    assert printed == everywhere(30)
    assert trace.calls["scale"] == 0
    if tracing != "-f main":
        callers = "by_call by_jump by_branch by_pointer by_pointer_jump by_cold_part".split()
        trace.check_callers(triple=dict.fromkeys(callers, 1))
    # The two wrappers have one each.
    for text in trace.stderr, trace.notes:
        assert "--replace 'scale=triple': changed 6 call sites, and the function's entry" in text


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("new, value", [("wrapper", 21), ("jumping_wrapper", 22)])
def test_the_new_function_can_call_the_old(build, nanospan, layout, new, value):
    program = make_program(build, layout)
    printed, trace = record(nanospan, f"--replace scale={new}", program, "ways")
    assert printed == everywhere(value)
    trace.check_calls({new: 6})
    trace.check_callers(scale={new: 6})
    assert record(nanospan, f"--replace scale={new} -f main", program, "ways")[0] == printed


@pytest.mark.parametrize("layout", ["lazy", "small", "ibt"])
@pytest.mark.parametrize(
    "caller, way",
    [("by_call", "call"), ("by_jump", "jump"), ("by_branch", "branch"), ("by_cold_part", "cold")],
)
def test_only_one_callers_calls(build, nanospan, layout, caller, way):
    program = make_program(build, layout)
    printed, trace = record(nanospan, f"--replace scale@{caller}=wrapper", program, "ways")
    assert printed == everywhere(20, **{way: 21})
    trace.check_callers(wrapper={caller: 1})
    assert "changed 1 call site\n" in trace.stderr


def test_a_callers_own_replacement_wins_and_none_is_chained(build, nanospan):
    options = "--replace scale=triple --replace scale@by_jump=wrapper --remove scale@by_call"
    printed, _ = record(nanospan, f"{options} --replace triple=scale", make_program(build), "ways")
    assert printed == everywhere(30, jump=21, call=0)


def test_calls_are_removed(build, nanospan):
    printed, trace = record(nanospan, "--remove scale", make_program(build), "ways")
    assert printed == everywhere(0)
    trace.check_calls(scale=0, by_jump=1, by_branch=1)
    assert record(nanospan, "--remove printf", make_program(build), "ways")[0] == {}


@pytest.mark.parametrize("tracing", ["", "-f main", "--loops * --blocks *"])
def test_a_wrapper_sees_each_level_of_recursion_but_no_turn_of_a_loop(build, nanospan, tracing):
    for name, levels in ("depth", 11), ("drain", 1):
        options = f"--replace {name}=counting_{name} {tracing}"
        printed, _ = record(nanospan, options, make_program(build), "recursion")
        assert printed == {"result": 17, "levels": levels}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("tracing", ["", "--libcalls", "--lib libc*"])
def test_a_librarys_function(build, nanospan, layout, tracing):
    program = make_program(build, layout)
    printed, trace = record(nanospan, f"--replace atoi=negated {tracing}", program, "library")
    assert printed == {"often": -1230, "jump": -123, "pointer": -123, "length": 3}
    trace.check_callers(negated={"parse_often": 10, "parse_by_jump": 1, "library": 1})
    assert set(trace.callers("atoi")) <= {"negated"}
    options = f"--replace atoi@parse_often=negated {tracing}"
    printed, _ = record(nanospan, options, program, "library")
    assert printed == {"often": -1230, "jump": 123, "pointer": 123, "length": 3}


@pytest.mark.parametrize("layout", ["lazy", "no_plt_clang"])
@pytest.mark.parametrize("tracing", ["", "--libcalls"])
def test_an_address_that_a_caller_takes_stays_the_same(build, nanospan, layout, tracing):
    options = f"--replace atoi@parse_and_store=negated {tracing}"
    printed, _ = record(nanospan, options, make_program(build, layout), "storing")
    assert printed == {"result": -122, "same": 1}


@pytest.mark.parametrize("layout", ["lazy", "no_plt", "no_plt_clang"])
def test_an_ifunc_is_replaced_at_its_call_sites(build, nanospan, layout):
    program = make_program(build, layout)
    printed, trace = record(nanospan, "--replace strlen=longer", program, "library")
    assert printed["length"] == 103
    assert "calls through pointers and within its library stay as they are" in trace.notes


@pytest.mark.parametrize("layout", DYNAMIC)
def test_a_loaded_library_wraps_functions(build, nanospan, layout):
    program = make_program(build, layout)
    library = make_library(build, compiler=LAYOUTS[layout][0])
    options = f"--load {library} --replace scale=far_wrapper --replace atoi=far_atoi --lib libfix"
    printed, trace = record(nanospan, options, program, "ways")
    assert printed == everywhere(1020)
    trace.check_calls(far_wrapper=6, scale=6)
    trace.check_callers(scale={"helper": 6})
    printed, _ = record(nanospan, options, program, "library")
    assert printed == {"often": 11230, "jump": 1123, "pointer": 1123, "length": 3}


def test_a_loaded_function_may_have_the_old_ones_name(build, nanospan):
    options = f"--load {make_library(build)} --replace scale=triple"
    assert record(nanospan, options, make_program(build), "ways")[0] == everywhere(-10)


@pytest.mark.parametrize("flags", ["-fno-plt", "-Wl,-z,now"])
def test_a_library_that_binds_at_once_needs_a_weak_declaration(build, nanospan, flags):
    program, options = make_program(build), "--replace scale=far_wrapper --load"
    message = refusal(nanospan, f"{options} {make_library(build, flags)}", program, "ways")
    assert "undefined symbol: scale" in message and "weak" in message
    weak = make_library(build, f"{flags} -DLINKAGE=__attribute__((weak))")
    assert record(nanospan, f"{options} {weak}", program, "ways")[0] == everywhere(1020)


def test_a_loaded_library_may_start_a_thread(build, nanospan):
    options = f"--load {make_library(build, '-DTHREAD')} --replace scale=far_wrapper --lib libc.so"
    for _ in range(10):
        assert record(nanospan, options, make_program(build), "ways")[0] == everywhere(1020)


def test_loading_leaves_the_environment_alone(build, nanospan):
    options = f"--load {make_library(build)}"
    nanospan.record(make_program(build), "surroundings", options=options)


def test_it_follows_threads_forks_and_execs(build, nanospan):
    options = f"--load {make_library(build)} --replace scale=far_wrapper"
    printed, _ = record(nanospan, options, make_program(build), "family")
    assert printed == everywhere(1020, thread=1020, fork=1020)


def test_a_program_that_the_command_starts(build, nanospan):
    command = "sh", "-c", f"{make_program(build)} ways"
    assert "add --exe NAME" in refusal(nanospan, "--replace scale=triple", *command)
    assert record(nanospan, "--replace scale=triple --exe replaced", *command)[0] == everywhere(30)
    result = nanospan.run("record", "--replace=scael=triple", "--exe=replaced", *command)
    assert result.returncode == 1 and "did you mean 'scale'?" in result.stderr
    assert "was applied to no program" in nanospan.load().notes


def test_inlined_copies_are_named(build, nanospan):
    printed, trace = record(nanospan, "--replace cube=triple", make_program(build), "inlined")
    assert printed == {"square": 110, "cube": 1010, "pointer": 30}
    assert "'cube' was inlined into inlined, where it runs as before" in trace.notes


@pytest.mark.parametrize(
    "options, words",
    [
        ("--replace scael=triple", "no function is named 'scael'; did you mean 'scale'?"),
        ("--replace scale=trippel", "no function is named 'trippel'"),
        ("--replace scale@by_cal=triple", "did you mean 'by_call'"),
        ("--replace square=triple", "it was inlined into inlined"),
        ("--replace times=triple", "the compiler kept 'times' only as 'times.constprop.0"),
        ("--replace scale=scale", "one function"),
        ("--replace longer=strlen", "is an ifunc"),
        ("--replace scale=triple --remove scale", "is for the same calls"),
        ("--replace scale", "is not OLD=NEW"),
        ("--replace scale=", "--remove"),
        ("--replace =triple", "empty"),
        ("--remove scale@", "empty"),
        ("--load missing.so", "No such file"),
        ("--load /etc/passwd", "/etc/passwd"),
        ("--load .", "--load"),
    ],
)
def test_a_mistake_runs_nothing_and_keeps_the_last_trace(build, nanospan, options, words):
    earlier = nanospan.directory / "nanospan.data"
    earlier.write_text("earlier")
    assert words in refusal(nanospan, options, make_program(build), "ways")
    assert earlier.read_text() == "earlier"


def test_what_cannot_be_done_runs_nothing(build, nanospan):
    program = make_program(build)
    assert "has no call" in refusal(nanospan, "--replace scale@by_pointer=triple", program, "ways")
    assert "never returns" in refusal(nanospan, "--remove give_up", program, "ways")
    options = f"--load {make_library(build, '-DMISSING')}"
    assert "it calls 'nowhere'" in refusal(nanospan, options, program, "ways")
    assert "statically" in refusal(nanospan, options, make_program(build, "static"), "ways")


def test_a_stripped_program_by_address(build, nanospan):
    addresses = symbol_addresses(make_program(build))
    stripped = nanospan.directory / "stripped"
    run_tool("strip", "-o", stripped, make_program(build))
    options = "--replace sub_{scale:x}=sub_{wrapper:x}".format(**addresses)
    assert record(nanospan, options, stripped, "ways")[0] == everywhere(21)


def test_cxx_names_and_exceptions(build, nanospan):
    program = build("replaced.cpp", name="overloads")
    message = refusal(nanospan, "--replace shop::price=shop::refuse", program)
    assert "'shop::price(int)'" in message and "'shop::price(double)'" in message
    options = "--replace shop::price(int)=shop::refuse"
    options += " --replace shop::Item::operator===shop::Item::always"
    assert record(nanospan, options, program)[0] == {"equal": 1, "weight": 2, "code": -1}


@pytest.mark.parametrize("tracing", ["--time-all", "-f main"])
def test_callers_keep_the_registers_that_the_old_function_left_alone(build, nanospan, tracing):
    program = build("shielded.c shielded.S")
    options = " ".join(f"--replace leaf_{kind}mm=wreck" for kind in "xyz")
    printed, _ = record(nanospan, f"{options} {tracing}", program, "registers")
    assert printed == {"kind0": 2, "kind1": 2, "kind2": 2}


@pytest.mark.parametrize("compiler", ["gcc -O2 -g", "gcc -O2"])
def test_a_guess_at_the_result_is_told(build, nanospan, compiler):
    program = build("shielded.c shielded.S", compiler=compiler)
    _, trace = record(nanospan, "--replace leaf_xmm=wreck", program, "registers")
    assert ("taken to return no floating-point value" in trace.notes) == ("-g" not in compiler)


@pytest.mark.parametrize("compiler", ["gcc -O2 -g", "gcc -O2", "gcc -Os -fcf-protection"])
def test_arguments_and_results_pass_through_a_shield(build, nanospan, compiler):
    pairs = "next=new_next last_of_eight=new_last_of_eight first_word=last_word none_of=sum_of"
    options = " ".join(f"--replace {pair}" for pair in [*pairs.split(), "same=halved"])
    program = build("shielded.c shielded.S", compiler=compiler)
    printed, trace = record(nanospan, options, program, "values")
    kept = 102 + 103 * 2 + 110 + 21 + 56
    assert printed == {"kept": kept, "eight": 876, "block": 19, "sum": 55, "same": 4}
    trace.check_callers(last_word={"values": 1}, next={"new_next": 3})


@pytest.mark.parametrize("options", ["--replace next=quiet_next", "--remove next"])
def test_a_handler_unwinds_from_every_instruction(build, nanospan, options):
    printed, _ = record(nanospan, options, build("shielded.c shielded.S"), "unwinding")
    assert printed == {"result": 7 if "remove" in options else 13, "lost": 0}
