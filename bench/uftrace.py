"""The peer: `uftrace record -P .`, without library calls, which nanospan does not record either."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from bench.lab import Command, Failure, Lab, Run
from bench.table import UNIT_NS

BYTES_PER_CALL = 32  # Two records of 16.
EVERY_FUNCTION = ("-P", ".", "--no-libcall")


class Uftrace:
    """Its figures describe the last recording."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._data: Path = lab.scratch / "uftrace.data"

    def record_command(self, command: Command, options: Command = EVERY_FUNCTION) -> Command:
        self.discard()
        return ["uftrace", "record", "-d", self._data, *options, *command]

    def record(self, command: Command, options: Command = EVERY_FUNCTION) -> Run:
        run = self._lab.run(self.record_command(command, options))
        if "LOST" in run.stderr:
            raise Failure("uftrace lost records")
        if not self.calls():
            raise Failure("uftrace recorded nothing")
        return run

    def discard(self) -> None:
        """Hundreds of megabytes being written back would disturb the next run."""
        shutil.rmtree(self._data, ignore_errors=True)

    def calls(self) -> int:
        threads = self._data.glob("[0-9]*.dat")
        return sum(thread.stat().st_size for thread in threads) // BYTES_PER_CALL

    def size(self) -> int:
        return sum(file.stat().st_size for file in self._data.iterdir())

    def view_command(self, *arguments: str) -> Command:
        return ["uftrace", *arguments, "-d", self._data, "--no-pager"]

    def report(self) -> Run:
        return self._lab.run(self.view_command("report"))

    def total_ns(self, function: str) -> float:
        row = rf"^ *([\d.]+) +(us|ms|s) .* {re.escape(function)}$"
        match = re.search(row, self.report().stdout.decode(), re.MULTILINE)
        if not match:
            raise Failure(f"uftrace did not trace {function}")
        return float(match[1]) * UNIT_NS[match[2]]
