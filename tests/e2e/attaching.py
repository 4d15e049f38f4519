"""Processes that are attached to, and what can be seen of them from outside."""

import signal
import time
from pathlib import Path
from subprocess import PIPE


class Resident:
    """A program that prints "ready", answers each line of its input, and ends with it."""

    def __init__(self, nanospan, *command, **options):
        self.nanospan = nanospan
        self.process = nanospan.start(*command, stdin=PIPE, **options)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "ready\n"

    def ask(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, self.nanospan.finish(self.process)
        return answer.strip()

    def end(self):
        result = self.nanospan.finish(self.process, "")
        assert result.returncode == 0, result.stderr

    def start_recorder(self, options, **popen):
        command = (self.nanospan.executable, "record", "-p", str(self.pid), *options.split())
        return self.nanospan.start(*command, **popen)

    def attach(self, options="", **popen):
        return await_attach(self.start_recorder(options, **popen))

    def detach(self, recorder):
        recorder.send_signal(signal.SIGINT)
        result = self.nanospan.finish(recorder)
        assert result.returncode == 0, result.stderr
        return self.nanospan.load(recording=result)

    def visit(self, options="--duration 1ms"):
        visit(self.nanospan, self.pid, options)


def await_attach(recorder):
    said = ""
    while "attached to" not in said:
        line = recorder.stderr.readline()
        assert line, said
        said += line
    return recorder


def visit(nanospan, pid, options):
    result = nanospan.run("record", "-p", str(pid), *options.split())
    assert result.returncode == 0 and "as it was" in result.stderr, result.stderr


def mappings(pid):
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, permissions, offset, _, _, *path = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        yield start, end, permissions, int(offset, 16), "".join(path)


def read_memory(pid, start, size):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(start)
        return memory.read(size)


def text_of(pid):
    """The code of each file that it has mapped."""
    return {
        start: read_memory(pid, start, end - start)
        for start, end, permissions, _, path in mappings(pid)
        if "x" in permissions and path.startswith(("/", "[vdso]"))
    }


def mapped_size(pid):
    return sum(end - start for start, end, *_ in mappings(pid))


def wait_until(condition):
    while not condition():
        time.sleep(0.01)
