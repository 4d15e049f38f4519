"""Writes the Intel PT that a processor would write for a known flow, with libipt's encoder."""

from __future__ import annotations

import ctypes
import random
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# enum pt_packet_type
PAD, PSB, PSBEND, FUP, TIP, TIP_PGE, TIP_PGD, TNT_8, TNT_64, MODE = range(2, 12)
CBR, TSC, TMA, MTC, CYC, STOP, OVF = range(14, 21)

TICKS_PER_INSTRUCTION = 4
TICKS_PER_CRYSTAL_TICK = 100
MTC_PERIOD = 3
MTC_TICKS = TICKS_PER_CRYSTAL_TICK << MTC_PERIOD
BUS_RATIO = 20


class Step(NamedTuple):
    """See tests/programs/single_step.c."""

    address: int
    length: int
    kind: bytes


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    executable: bool
    path: str


@dataclass
class Flow:
    steps: list[Step]
    mappings: list[Mapping]
    vdso: Path

    @classmethod
    def load(cls, prefix: Path) -> Flow:
        records = struct.iter_unpack("<QBc", prefix.with_suffix(".steps").read_bytes())
        mappings = []
        for line in prefix.with_suffix(".maps").read_text().splitlines():
            extent, rights, offset, _, _, *path = line.split(maxsplit=5)
            start, end = (int(address, 16) for address in extent.split("-"))
            if path and (path[0].startswith("/") or path[0] == "[vdso]"):
                mappings.append(Mapping(start, end, int(offset, 16), "x" in rights, path[0]))
        return cls([Step(*record) for record in records], mappings, prefix.with_suffix(".vdso"))


@dataclass(frozen=True)
class Style:
    """What differs between processors, and between their settings."""

    sync_period: int = 4096
    long_outcomes: bool = False
    deferred_targets: bool = False
    whole_returns: bool = False
    mtc: bool = False
    cyc: bool = False
    interrupt_rate: float = 0.0
    # LLDB 22 makes up an error where a block starts with a branch, so none does.
    suits_lldb: bool = False


class Encoder:
    """The packets of one thread or CPU. `times` has the true TSC of each instruction encoded, and
    `syncs` the number of instructions before each block."""

    def __init__(self, style: Style = Style(), tsc: int | None = None, seed: int = 0) -> None:
        self.style, self.random = style, random.Random(seed)
        self.timed, self.tsc = tsc is not None, tsc or 0
        self.data = bytearray()
        self.times: list[int] = []
        self.syncs: list[int] = []
        self._library = ctypes.CDLL("libipt.so.2")
        self._library.pt_alloc_encoder.restype = ctypes.c_void_p
        self._buffer = ctypes.create_string_buffer(32)
        start = ctypes.addressof(self._buffer)
        config = struct.pack("<QQQ", 40, start, start + 32) + bytes(16)
        self._encoder = ctypes.c_void_p(self._library.pt_alloc_encoder(config))
        self._outcomes: list[bool] = []
        self._deferred: list[int] = []
        self._returns: list[int] = []
        self._last_ip = self._told_tsc = 0
        self._sync_due = 0

    def packet(self, kind: int, payload: bytes = b"") -> None:
        self._library.pt_enc_sync_set(self._encoder, ctypes.c_uint64(0))
        packet = struct.pack("<IB3x", kind, 0) + payload.ljust(16, b"\0")
        size = self._library.pt_enc_next(self._encoder, packet)
        assert size > 0, (kind, size)
        self.data += self._buffer.raw[:size]

    def _address(self, kind: int, address: int | None) -> None:
        compression = 0
        if address is not None:
            changed, self._last_ip = address ^ self._last_ip, address
            compression = 1 if changed < 1 << 16 else 2 if changed < 1 << 32 else 3
        self.packet(kind, struct.pack("<I4xQ", compression, address or 0))

    def _cycles(self) -> None:
        if self.style.cyc and self.tsc > self._told_tsc:
            self.packet(CYC, struct.pack("<Q", self.tsc - self._told_tsc))
            self._told_tsc = self.tsc

    def flush(self) -> None:
        if self._outcomes:
            self._cycles()
            bits = sum(taken << i for i, taken in enumerate(reversed(self._outcomes)))
            kind = TNT_8 if len(self._outcomes) <= 6 else TNT_64
            self.packet(kind, struct.pack("<B7xQ", len(self._outcomes), bits))
        for target in self._deferred:
            self._address(TIP, target)
        self._outcomes, self._deferred = [], []

    def address(self, kind: int, address: int | None) -> None:
        self.flush()
        self._cycles()
        self._address(kind, address)

    def _outcome(self, taken: bool) -> None:
        self._outcomes.append(taken)
        if len(self._outcomes) == (47 if self.style.long_outcomes else 6):
            self.flush()

    def timestamp(self) -> None:
        self._told_tsc = self.tsc
        if self.timed:
            self.packet(TSC, struct.pack("<Q", self.tsc % (1 << 56)))
        if self.style.mtc:
            crystal, rest = divmod(self.tsc, TICKS_PER_CRYSTAL_TICK)
            self.packet(TMA, struct.pack("<HH", crystal & 0xFFFF, rest))

    def wait(self, ticks: int) -> None:
        first, self.tsc = self.tsc // MTC_TICKS + 1, self.tsc + ticks
        for tick in range(first, self.tsc // MTC_TICKS + 1) if self.style.mtc else ():
            self.flush()
            if self.style.cyc:
                self.packet(CYC, struct.pack("<Q", tick * MTC_TICKS - self._told_tsc))
                self._told_tsc = tick * MTC_TICKS
            self.packet(MTC, bytes([tick & 0xFF]))

    def mode(self, bits: int) -> None:
        self.packet(MODE, struct.pack("<II", 0, 1 if bits == 64 else 2))

    def sync(self, address: int | None = None) -> None:
        self.flush()
        self.packet(PSB)
        self.syncs.append(len(self.times))
        self._last_ip, self._returns = 0, []
        self._sync_due = len(self.data) + self.style.sync_period
        self.timestamp()
        self.packet(CBR, bytes([BUS_RATIO]))
        self.mode(64)
        if address is not None:
            self._address(FUP, address)
        self.packet(PSBEND)

    def enable(self, address: int) -> None:
        if len(self.data) >= self._sync_due:
            self.sync()
        elif not self.style.mtc:
            self.timestamp()
        self.address(TIP_PGE, address)

    def interrupt(self, address: int, handler: int | None = None) -> None:
        self.address(FUP, address)
        self._address(TIP_PGD if handler is None else TIP, handler)

    def overflow(self, address: int | None) -> None:
        """Tracing goes on at that address, or is off."""
        self.flush()
        self.packet(OVF)
        self._last_ip, self._returns = 0, []
        self.timestamp()
        if address is not None:
            self._address(FUP, address)

    def _branch(self, step: Step, target: int) -> None:
        after = step.address + step.length
        if step.kind == b"C" or (step.kind == b"c" and target != after):
            self._returns = self._returns[-63:] + [after]
        if step.kind == b"b":
            self._outcome(target != after)
        elif step.kind == b"r" and not self.style.whole_returns:
            if self._returns and self._returns.pop() == target:
                self._outcome(True)
            else:
                self._returns = []  # Decoders differ on what would be left.
                self.address(TIP, target)
        elif step.kind in b"rJC":
            if self.style.deferred_targets and self._outcomes:
                self._deferred.append(target)
            else:
                self.address(TIP, target)

    def _may_sync(self, step: Step, following: Step) -> bool:
        if self.style.suits_lldb:
            return step.kind == b"b" and following.kind == b"o"
        return self.random.random() < 0.2

    def follow(self, steps: Sequence[Step]) -> None:
        """With tracing on at the first step, goes up to the last."""
        for step, following in zip(steps, steps[1:]):
            self.times.append(self.tsc)
            self.wait(TICKS_PER_INSTRUCTION)
            self._branch(step, following.address)
            if step.kind == b"f":
                self.address(TIP_PGD, None)
            elif self.random.random() < self.style.interrupt_rate:
                self.interrupt(following.address)
            else:
                if len(self.data) >= self._sync_due and self._may_sync(step, following):
                    self.sync(following.address)
                continue
            self.wait(2000)
            self.enable(following.address)

    def run(self, steps: Sequence[Step]) -> Encoder:
        """Turns tracing on, and off again just before the last step."""
        self.enable(steps[0].address)
        self.follow(steps)
        self.interrupt(steps[-1].address)
        return self
