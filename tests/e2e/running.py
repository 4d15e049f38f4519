"""Runs nanospan, and the programs that it is compared with."""

import contextlib
import json
import os
import re
import signal
import subprocess
from subprocess import DEVNULL, PIPE

from traces import Trace

# Turns a hang into a failure. No test comes near it.
HANG_SECONDS = int(os.environ.get("NSP_TEST_HANG_SECONDS", 120))

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|runtime error:")


def shell_status(returncode):
    return 128 - returncode if returncode < 0 else returncode


class Nanospan:
    """Everything runs in `directory`, in a session of its own that ends with the test."""

    def __init__(self, executable, directory):
        self.executable = executable
        self.directory = directory
        self.unfinished = []

    def __enter__(self):
        signal.signal(signal.SIGALRM, self._hang)
        signal.alarm(HANG_SECONDS)
        return self

    def __exit__(self, *_):
        signal.alarm(0)
        for process in self.unfinished:
            with process, contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    @staticmethod
    def _hang(*_):
        raise TimeoutError("the test hangs")

    def start(self, *command, **options):
        options = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, **options}
        process = subprocess.Popen(
            command, cwd=self.directory, start_new_session=True, errors="replace", **options
        )
        self.unfinished.append(process)
        return process

    def finish(self, process, input=None):
        """Waits for the process, and for all that hold its output open."""
        stdout, stderr = process.communicate(input)
        self.unfinished.remove(process)
        assert not SANITIZER_REPORT.search(stderr or ""), stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def execute(self, *command, **options):
        return self.finish(self.start(*command, **options))

    def run(self, *arguments, **options):
        return self.execute(self.executable, *arguments, **options)

    def view(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.view(*arguments, "--json"))

    def load(self, file="nanospan.data", recording=None):
        return Trace(*(self.json(view, file) for view in ("report", "tree", "info")), recording)

    def record(self, *command, options="", status=0, **popen):
        """Traces a command, which must behave as it does alone and leave a sound trace."""
        native = self.execute(*command, **popen)
        assert shell_status(native.returncode) == status, f"fails untraced: {native.stderr}"
        traced = self.run("record", *options.split(), "--", *command, **popen)
        assert traced.returncode == status, traced.stderr
        assert traced.stdout == native.stdout
        trace = self.load(recording=traced)
        trace.check_sound()
        return trace
