"""Loops and blocks whose hooks come and go while threads are inside them."""

from random import Random

import pytest

from attaching import Resident, text_of, wait_until
from generated_code import random_function
from test_attach_stress import CYCLES, check_unharmed, start_busy


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_a_recording_that_starts_in_mid_loop(nanospan, build, flags):
    busy = Resident(nanospan, build("busy_loops.c", f"{flags} -fno-tree-ch"))
    text = text_of(busy.pid)
    for _ in range(3):
        recorder = busy.attach("--budget none --loops inner --loops forever")
        rounds = int(busy.ask(""))
        wait_until(lambda: int(busy.ask("")) > rounds + 500)
        trace = busy.detach(recorder)
        trace.check_sound()
        inner = trace.function("inner:loop_1")
        # Each thread may be in the middle of a run at either end.
        assert inner["calls"] >= 490 and abs(inner["iterations"] - 7 * inner["calls"]) <= 4 * 7
        outer = trace.function("forever:loop_1")
        assert outer["calls"] == 2 and abs(outer["iterations"] - inner["calls"]) <= 4
        assert set(trace.callers("forever:loop_1.1")) == {"forever:loop_1"}
    assert text_of(busy.pid) == text
    busy.end()


def test_cycles_leave_random_code_as_it_was(nanospan, build, tmp_path):
    random, count = Random(2), 300
    functions = [random_function(random, number, count) for number in range(count)]
    busy = start_busy(nanospan, build, tmp_path, functions, random.sample(range(count), count), 8)
    text = text_of(busy.pid)
    options = ["1ms --budget none --loops * --blocks *", "1ms --loops *", "40ms --loops f1*"]
    for cycle in range(CYCLES):
        busy.visit("--profile --duration " + options[cycle % len(options)])
    check_unharmed(busy, text)


def test_the_budget_leaves_loops_whole(nanospan, build):
    program = build("loops.c", "-Dmain=unused", "gcc -g -O0 -c", "loops.o")
    source = nanospan.directory / "main.c"
    source.write_text(
        "long nest(long, long); int main() { for (int i = 0; i < 20000; i++) nest(10, 20); }"
    )
    trace = nanospan.record(build(f"{source} {program}"), options="--budget 1% --loops nest")
    row = trace.function("nest:loop_1.2")
    assert (row["calls"], row["iterations"]) == (200_000, 8_200_000)
    assert trace.calls["leaf"] < 8_000_000
