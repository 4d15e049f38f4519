"""record --instructions against single-stepping with ptrace."""

import os
import signal
from random import Random

import pytest

from building import PROGRAMS, symbol_addresses
from generated_code import program_text, random_function
from random_instructions import random_program
from stepping import (
    Context,
    addresses,
    check_against_stepper,
    dump,
    gaps,
    read_records,
    record_in_fixed_layout,
    single_step,
)

SEEDS = int(os.environ.get("NSP_TEST_SEEDS", 1))
TRAP_FLAG = 0x100

# Operands are out of the translation's reach in all but the second. The third's code is writable.
LINKINGS = ["-static", "-static-pie", "-static -DWRITABLE"]

# A timer may send a fault's signal, though no instruction has faulted.
SIGNAL_PAIRS = [(signal.SIGUSR1, signal.SIGUSR2), (signal.SIGFPE, signal.SIGBUS), (40, 39)]


@pytest.fixture
def build_random(build, tmp_path):
    def build_random(seed, flags, main="random_main.c"):
        source = tmp_path / "random.S"
        source.write_text(random_program(Random(f"{seed} {flags}")))
        return build(f"{main} {source}", f"-I{PROGRAMS} {flags}", "gcc -O2")

    return build_random


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("linking", ["-static", "-pie"])
def test_generated_functions(build, nanospan, tmp_path, seed, linking):
    random, count = Random(seed), 200
    functions = [random_function(random, number, count) for number in range(count)]
    source = tmp_path / "generated.S"
    source.write_text(program_text(functions, random.sample(range(count), count), 1))
    program = build(f"generated_main.c {source}", f"-I{PROGRAMS} {linking}")
    check_against_stepper(build, nanospan, program, moves=linking != "-static")


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("linking", LINKINGS)
def test_random_instructions(build, build_random, nanospan, seed, linking):
    check_against_stepper(build, nanospan, build_random(seed, linking), "calm", moves=False)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_instructions_in_a_library(build, build_random, nanospan, seed):
    library = build_random(seed, "-shared -Wl,-Bsymbolic", main="")
    check_against_stepper(build, nanospan, build("random_main.c", str(library)), "calm")


def interruptions(nanospan):
    """Each signal's number, its id, and how many instructions come before it."""
    events = dump(nanospan, "--forwards", "--all", "--only-events")
    assert not gaps(events)
    return [
        (event["signal"], event["id"], event["id"] - earlier)
        for earlier, event in enumerate(events)
        if "signal" in event
    ]


def handler_length(nanospan, signals, number, restorer):
    """Up to the restorer's system call, from a call that no other signal interrupts."""
    pairs = zip(signals, signals[1:])
    start = next(id for (its, id, at), (*_, end) in pairs if its == number and end - at > 200)
    return (
        addresses(dump(nanospan, "--forwards", "--id", start, "--count", 200)).index(restorer) + 2
    )


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("linking, numbers", zip(LINKINGS, SIGNAL_PAIRS))
def test_signals_find_the_programs_own_state(build, build_random, nanospan, seed, linking, numbers):
    """Wherever the trace puts a signal, the stepper saw just the registers in its context."""
    program = build_random(seed, linking)
    native, steps = single_step(build, nanospan, program, "calm")
    traced = record_in_fixed_layout(nanospan, program, "storm", *map(str, map(int, numbers)))
    assert (traced.returncode, traced.stdout) == (0, native.stdout), traced.stderr

    symbols = symbol_addresses(program)
    bias = steps[0].rip - symbols["main"]
    start = bias + symbols["round_start"]
    first, second = (at for at, step in enumerate(steps) if step.rip == start)
    steps = steps[first:second]
    opening = dump(nanospan, "--forwards", "--count", 100000)
    before = addresses(opening).index(start)

    signals = interruptions(nanospan)
    lengths = {
        number: handler_length(nanospan, signals, number, bias + symbols["__restore_rt"])
        for number in numbers
    }
    contexts = iter(read_records(nanospan.directory / "contexts", Context))
    handled, places = 0, set()
    for number, _, at in signals:
        context = next(contexts) if number == numbers[0] else None
        if context and at > before:
            step = steps[(at - before - handled) % len(steps)]
            assert hex(context.rip) == hex(step.rip)
            if context.r11 == step.r11 & ~TRAP_FLAG:
                step = step._replace(r11=context.r11)
            assert step.is_repeated or context == step[:-1]
            places.add(context.rip)
        handled += lengths[number] * (at > before)
    assert next(contexts, None) is None
    assert len(places) > 20


@pytest.mark.parametrize("compiler", ["gcc -O2 -static", "clang -O2"])
def test_varied_flow(build, nanospan, compiler):
    check_against_stepper(build, nanospan, build("varied_flow.c", compiler=compiler))


def test_loader(build, nanospan):
    program = build("changing_code.c", compiler="musl-gcc -O2")  # Its loader takes fewer steps.
    check_against_stepper(build, nanospan, program, "in_place", start="loader")


def test_exception(build, nanospan):
    check_against_stepper(build, nanospan, build("one_throw.cpp"))


def test_library_in_the_place_of_another(build, nanospan):
    first, second = (build("codec.c", f"-shared -fPIC {level}") for level in ("-O0", "-O2"))
    check_against_stepper(build, nanospan, build("changing_code.c"), "by_loading", first, second)


@pytest.mark.parametrize(
    "scenario",
    [
        "in_place",
        "through_second_view",
        "under_private_view",
        "by_protection",
        "by_mapping",
        "by_advice",
        "next_instruction",
        "across_pages_by_protection",
        "across_into_writable_page",
        "across_16_kb",
        "own_text",
    ],
)
def test_changing_code(build, nanospan, scenario):
    check_against_stepper(
        build, nanospan, build("changing_code.c", "-static"), scenario, moves=False
    )


@pytest.mark.parametrize("scenario", ["skipped", "retried"])
def test_handled_faults(build, nanospan, scenario):
    check_against_stepper(build, nanospan, build("faults.c", "-static"), scenario, moves=False)
