"""What the measurements share: the two tracers, and how much to run."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from bench.lab import Command, Failure, Lab
from bench.uftrace import Uftrace

T = TypeVar("T")


class Session:
    def __init__(self, lab: Lab, rounds: int, quick: bool, with_peers: bool) -> None:
        self.lab = lab
        self.rounds = rounds
        self.quick = quick
        self.with_peers = with_peers
        self._peer = Uftrace(lab) if with_peers else None

    def size(self, full: int) -> int:
        return full // 4 if self.quick else full

    def has_perf(self) -> bool:
        return self.with_peers and shutil.which("perf") is not None

    def ask_peer(self, measure: Callable[[Uftrace], T]) -> list[T]:
        """One result, or none if uftrace is left out or fails: nanospan's figure still stands."""
        if not self._peer:
            return []
        try:
            return [measure(self._peer)]
        except Failure as failure:
            print(f"  no figure from uftrace: {str(failure).splitlines()[0]}", file=sys.stderr)
            return []
        finally:
            self._peer.discard()

    def traced_function(self, name: str) -> Any:
        """Its row in the report on the last trace."""
        for row in self.lab.view("report")["functions"]:
            if row["name"] == name:
                return row
        raise Failure(f"nanospan did not trace {name}")

    def _compiler(self) -> Command:
        """GCC's C++ front end, which takes millions of call paths through a few headers."""
        source, expanded = self.lab.scratch / "map.cc", self.lab.scratch / "map.ii"
        source.write_text("#include <iostream>\n#include <map>\nstd::map<std::string, int> map;\n")
        self.lab.run(["g++", "-E", source, "-o", expanded])
        front_end = self.lab.run(["g++", "-print-prog-name=cc1plus"]).stdout.decode().strip()
        return [front_end, "-quiet", "-fpreprocessed", expanded, "-o", "-"]

    def real_program(self, name: str) -> Command:
        if name == "gcc":
            return self._compiler()
        sizes = {"sqlite": 20000, "lua": 40, "zstd": 2000, "llvm": 40}
        # Without its hooks on library calls, uftrace crashes a program that uses longjmp.
        no_jumps = [0] if name == "lua" else []
        return self.lab.workload(name, self.size(sizes[name]), *no_jumps)
