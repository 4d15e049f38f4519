"""What binutils says about an executable, as a second opinion on nanospan's own ELF reader."""

from __future__ import annotations

import bisect
import re
from dataclasses import dataclass
from pathlib import Path

from bench.lab import Lab

# Prefixes (bnd, notrack, addr32, REX), then `call rel32` or `call r/m64`.
CALL = re.compile(rb"[\xf2\x3e\x67]*[\x40-\x4f]?(\xe8|\xff[\x10-\x17\x50-\x57\x90-\x97\xd0-\xd7])")
COLD_SUFFIX = re.compile(r"\.cold(\.\d+)?$")


@dataclass(frozen=True)
class Segment:
    offset: int
    address: int
    size: int


class Executable:
    """Addresses are those in the file. Aliases are one function, under any one of their names."""

    def __init__(self, lab: Lab, path: Path) -> None:
        self.names: dict[int, str] = {}
        self.unsized: set[int] = set()
        self._aliases: dict[int, set[str]] = {}
        self._segments: list[Segment] = []
        self._bytes = path.read_bytes()
        listing = lab.run(["readelf", "--wide", "--segments", "--syms", path]).stdout.decode()
        for words in map(str.split, listing.splitlines()):
            if words[:1] == ["LOAD"]:
                self._segments.append(Segment(*(int(words[i], 16) for i in (1, 2, 4))))
            elif len(words) >= 8 and words[3] == "NOTYPE":
                self._aliases.setdefault(int(words[1], 16), set()).add(words[7])
            elif len(words) >= 8 and words[3] == "FUNC" and words[6] != "UND":
                start = int(words[1], 16)
                self.names[start] = words[7]
                self._aliases.setdefault(start, set()).add(words[7])
                if words[2] == "0":
                    self.unsized.add(start)
        self._starts = sorted(self.names)

    def aliases(self, address: int) -> set[str]:
        """Untyped ones too, as assembly often leaves them."""
        return self._aliases.get(address, set())

    def name(self, address: int) -> str:
        return self.names.get(address, min(self.aliases(address) or {"?"}))

    def is_cold_part(self, start: int) -> bool:
        return COLD_SUFFIX.search(self.names[start]) is not None

    def count_functions(self) -> int:
        return sum(not self.is_cold_part(start) for start in self._starts)

    def belongs_to(self, address: int, function: int) -> bool:
        """Whether the instruction is in the function that starts there, or in its cold part."""
        start = self._starts[bisect.bisect_right(self._starts, address) - 1]
        return start == function or (
            self.is_cold_part(start)
            and COLD_SUFFIX.sub("", self.names[start]) in self._aliases[function]
        )

    def is_call(self, address: int) -> bool:
        return any(
            CALL.match(self._bytes, address - segment.address + segment.offset)
            for segment in self._segments
            if 0 <= address - segment.address < segment.size
        )
