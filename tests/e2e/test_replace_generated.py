"""Wraps random, unpadded assembly functions, and holds the calls against an interpreter's."""

import os
import re
from random import Random

import pytest

from building import PROGRAMS
from generated_code import Interpreter, program_text, random_function

ROUNDS, COUNT = 4, 200
SEEDS = int(os.environ.get("NSP_TEST_SEEDS", 8))


def needs_no_shield(functions, number):
    """These functions pass the carry flag to one another, which a shield does not keep."""
    reached, operations = [number], set()
    for callee in reached:
        for operation, operand in functions[callee]:
            operations.add(operation)
            if operation in ("call", "tail", "tail_if", "tail_back") and operand not in reached:
                reached.append(operand)
    jumps_indirectly = operations & {"offsets", "addresses", "tail_slot"}
    return operations & {"call_slot", "call_rbx"} or not jumps_indirectly


def wrapper_text(number, calls):
    body = f"call f{number}; .nops 8; ret" if calls else f"jmp f{number}"
    return f".text; .p2align 5\nfunction w{number}\n.nops 8; {body}\nend w{number}\n"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_wrappers_see_every_call(build, nanospan, tmp_path, seed):
    random = Random(seed)
    functions = [random_function(random, number, COUNT) for number in range(COUNT)]
    wrapped = [n for n in random.sample(range(COUNT), 60) if needs_no_shield(functions, n)]
    source = tmp_path / "generated.S"
    source.write_text(
        program_text(functions, random.sample(range(COUNT), COUNT), ROUNDS)
        + "".join(wrapper_text(number, random.random() < 0.5) for number in wrapped)
    )
    program = build(f"generated_main.c {source}", f"-I{PROGRAMS}")
    tracing = ["--time-all"] if seed % 2 else ["-f", "w*"]
    while True:
        options = [f"--replace=f{number}=w{number}" for number in wrapped]
        result = nanospan.run("record", *tracing, *options, program)
        refused = re.search(r"'f(\d+)=w\d+': .*cannot be changed", result.stderr)
        if not refused:
            break
        wrapped.remove(int(refused[1]))

    model = Interpreter(functions, ROUNDS, ())
    assert int(result.stdout) == model.value and len(wrapped) >= 25
    nanospan.load().check_calls({f"w{n}": sum(model.callers[f"f{n}"].values()) for n in wrapped})
