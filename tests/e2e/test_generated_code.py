"""Packed and random assembly functions, against an interpreter's account of their calls."""

import os
from collections import Counter
from random import Random

import pytest

from building import PROGRAMS
from generated_code import Interpreter, packed_function, program_text, random_function

ROUNDS = 4
SEEDS = int(os.environ.get("NSP_TEST_SEEDS", 12))


@pytest.fixture
def check(build, nanospan, tmp_path):
    """Traces the functions, checks every call, and returns the names of those skipped."""

    def check(functions, layout, flags="", options=""):
        source = tmp_path / "generated.S"
        source.write_text(program_text(functions, layout, ROUNDS))
        program = build(f"generated_main.c {source}", f"-I{PROGRAMS} {flags}")
        trace = nanospan.record(program, options=options)
        model = Interpreter(functions, ROUNDS, trace.skipped)
        assert int(trace.stdout) == model.value
        trace.check_calls({name: sum(counts.values()) for name, counts in model.callers.items()})
        for name, callers in model.callers.items():
            missing = callers - Counter(trace.callers(name))
            assert set(missing) <= {None}, f"{name} is called by {trace.callers(name)}"
        return trace.skipped

    return check


def packed(sizes, count):
    """A run of tiny functions, and after it one that calls each directly."""
    functions = [packed_function(sizes[i % len(sizes)]) for i in range(count)]
    return functions + [[("call", number) for number in range(count)] + [("ret", None)]]


SIZES = [(1,), (2,), (3,), (4,), (1, 2, 3, 4), (1, 1, 4, 2, 1, 3, 3)]


@pytest.mark.parametrize("options", ["", "--time-all"])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_short_packed_run_is_all_traced(check, sizes, options):
    assert not check(packed(sizes, 12), range(13), options=options)


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_long_packed_run_is_exact_or_skipped(check, sizes):
    check(packed(sizes, 400), range(401))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_functions(check, seed):
    random, count = Random(seed), 300
    functions = [random_function(random, number, count) for number in range(count)]
    flags = "-no-pie" if seed % 3 == 2 else ""
    options = "--time-all" if seed % 2 else ""
    skipped = check(functions, random.sample(range(count), count), flags, options)
    assert len(skipped) <= count * 0.15, "too few functions are traced to show much"
