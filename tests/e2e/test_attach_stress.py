"""Attaching again and again to busy processes, whose threads stand anywhere in awkward code."""

import os
import signal
import time
from random import Random

import pytest

from attaching import Resident, mappings, text_of, visit, wait_until
from building import PROGRAMS, require
from generated_code import packed_function, program_text, random_function

CYCLES = int(os.environ.get("NSP_TEST_CYCLES", 12))

# The last makes the plan change while it is attached.
OPTIONS = [
    "--duration 1ms --budget none",
    "--duration 1ms --budget none --time-all --lib libc.so",
    "--duration 1ms -f f1*",
    "--duration 40ms --time-all",
]


def start_busy(nanospan, build, folder, functions, layout, threads):
    source = folder / "generated.S"
    source.write_text(program_text(functions, layout, 1))
    program = build(f"generated_threads.c {source}", f"-I{PROGRAMS}")
    return Resident(nanospan, program, str(threads))


@pytest.fixture(params=["random", "packed"])
def busy(request, nanospan, build, tmp_path):
    random, count = Random(1), 300
    if request.param == "random":
        functions = [random_function(random, number, count) for number in range(count)]
    else:
        functions = [packed_function(random.randint(1, 4)) for _ in range(count - 1)]
        functions.append([("call", number) for number in range(count - 1)] + [("ret", None)])
    return start_busy(nanospan, build, tmp_path, functions, random.sample(range(count), count), 16)


def let_run(busy):
    rounds = int(busy.ask(""))
    wait_until(lambda: int(busy.ask("")) > rounds + 100)


def check_unharmed(busy, text):
    let_run(busy)
    assert text_of(busy.pid) == text
    busy.end()


def arenas_of(pid):
    return sum("memfd:nanospan" in path for *_, path in mappings(pid))


def code_size(pid):
    return sum(end - start for start, end, permissions, *_ in mappings(pid) if "x" in permissions)


def test_cycles_leave_it_as_it_was(busy):
    text = text_of(busy.pid)
    sizes = []
    for cycle in range(CYCLES):
        busy.visit("--profile " + OPTIONS[cycle % len(OPTIONS)])
        sizes.append(code_size(busy.pid))
    # A thread that lingers in an old region may call for another now and then.
    assert sizes[-1] - sizes[len(OPTIONS)] < 2**20 and arenas_of(busy.pid) <= 3
    check_unharmed(busy, text)


def test_handlers_return_to_code_that_changed_meanwhile(nanospan, busy):
    """A handler that is to return into a patch itself puts off the detach, which is no harm."""
    text = text_of(busy.pid)
    for cycle in range(CYCLES // 3):
        busy.ask("park")
        first = busy.attach("--profile --budget none --time-all")
        let_run(busy)
        busy.ask("park")
        first.send_signal(signal.SIGINT)
        result = nanospan.finish(first)
        assert result.returncode == ("stays patched" in result.stderr), result.stderr
        nanospan.load()
        nanospan.run("record", "-p", str(busy.pid), "--duration", "1ms", "-f", f"f*{cycle % 10}")
        let_run(busy)
        busy.visit()
    check_unharmed(busy, text)


def test_handlers_that_outlast_a_recording_leave_the_next_whole(nanospan, build):
    server = Resident(nanospan, build("parked_handlers.c"))
    for _ in range(2):
        recorder = server.attach("-f first")
        parked = int(server.ask("park"))
        assert parked > 40
        server.detach(recorder)
        recorder = server.attach("-f second")
        server.ask("release")
        trace = server.detach(recorder)
        assert dict(trace.calls) == {"second": 10 * parked + 2} and "damaged" not in trace.stderr
    assert arenas_of(server.pid) == 2
    server.end()


def test_the_recorder_may_be_killed_at_any_moment(nanospan, busy):
    text, random = text_of(busy.pid), Random(2)
    command = (nanospan.executable, "record", "-p", str(busy.pid), "--profile")
    started = time.monotonic()
    busy.visit()
    seconds = time.monotonic() - started
    for cycle in range(CYCLES):
        recorder = nanospan.start(*command, *OPTIONS[cycle % len(OPTIONS)].split())
        time.sleep(random.uniform(0, seconds))
        os.killpg(recorder.pid, signal.SIGKILL)
        nanospan.finish(recorder)
    busy.visit()
    check_unharmed(busy, text)


def test_a_library_that_comes_and_goes(nanospan, build):
    library = build("codec.c", "-shared -fPIC", name="libcodec.so")
    server = Resident(nanospan, build("resident.c"), "reloading", library)
    for _ in range(CYCLES // 3):
        server.visit("--lib libcodec.so --duration 100ms")
    server.end()


def test_redis_gives_the_right_answers_throughout(nanospan):
    require("redis-check-rdb")  # The server itself, in a package that starts no service.
    client = ("-s", "redis.socket")
    server = nanospan.start(
        "redis-server",
        "--port",
        "0",
        "--unixsocket",
        client[1],
        "--save",
        "",
        executable="redis-check-rdb",
    )
    wait_until(lambda: nanospan.execute("redis-cli", *client, "ping").stdout == "PONG\n")
    text, batch, batches = text_of(server.pid), 20000, 0
    load = ("redis-benchmark", *client, "-n", str(batch), "-q", "incr", "visits")
    benchmark = nanospan.start(*load)
    for cycle in range(CYCLES):
        options = ["--duration 5ms --budget none --libcalls", "--duration 80ms --lib libjemalloc"]
        visit(nanospan, server.pid, options[cycle % 2])
        if benchmark.poll() is not None or cycle == CYCLES - 1:
            assert nanospan.finish(benchmark).returncode == 0
            batches += 1
            visits = nanospan.execute("redis-cli", *client, "get", "visits").stdout
            assert int(visits) == batch * batches
            benchmark = nanospan.start(*load)
    assert text_of(server.pid) == text
