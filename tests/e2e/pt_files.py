"""Puts Intel PT packets into LLDB's bundles and into perf.data files."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# A TSC of 2 GHz, with a zero that makes the sum wrap.
MULT, SHIFT, ZERO = 1 << 30, 31, 2**64 - 10**9

SWITCH_OUT, EXEC, USER = 0x2000, 0x2000, 2
PT_TYPE, PT_ID, DUMMY_ID = 8, 100, 101
CYC_BIT, MTC_BIT, TSC_BIT, WHOLE_RETURNS_BIT, BRANCH_BIT = (1 << n for n in (1, 9, 10, 11, 13))


def nanoseconds(tsc: int) -> int:
    return (ZERO + (tsc * MULT >> SHIFT)) % 2**64


def record(kind: int, body: bytes, misc: int = 0) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


def text(value: str) -> bytes:
    return padded(value.encode() + b"\0")


def bundle_switch(pid: int, tid: int, tsc: int, out: bool) -> bytes:
    return record(15, struct.pack("<IIIIQ", 0, 0, pid, tid, nanoseconds(tsc)), SWITCH_OUT * out)


def bundle_modules(flow: Any) -> list[dict[str, Any]]:
    modules = []
    for mapping in flow.mappings:
        if not mapping.offset and any(
            m.executable and m.path == mapping.path for m in flow.mappings
        ):
            copy = {"file": str(flow.vdso)} if mapping.path == "[vdso]" else {}
            modules.append({"systemPath": mapping.path, "loadAddress": mapping.start, **copy})
    return modules


def write_bundle(folder: Path, files: dict[str, bytes], **description: Any) -> Path:
    """A key whose value is None is left out."""
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    description = {
        "type": "intel-pt",
        "cpuInfo": {"vendor": "GenuineIntel", "family": 6, "model": 85, "stepping": 4},
        "tscPerfZeroConversion": {"timeMult": MULT, "timeShift": SHIFT, "timeZero": ZERO},
        **description,
    }
    kept = {key: value for key, value in description.items() if value is not None}
    (folder / "trace.json").write_text(json.dumps(kept, indent=1))
    return folder / "trace.json"


def write_thread_bundle(folder: Path, modules: list[Any], packets: bytes, **more: Any) -> Path:
    threads = [{"tid": 7, "iptTrace": "7.pt"}]
    process = {"pid": 7, "triple": "x86_64-*-linux", "threads": threads, "modules": modules}
    return write_bundle(folder, {"7.pt": packets}, **{"processes": [process], **more})


@dataclass
class PerfData:
    """As `perf record -e intel_pt//u` writes it: per CPU, or else with no times in its records."""

    per_cpu: bool = False
    config: int = TSC_BIT
    snapshots: bool = False
    tsc: int = 1  # Roughly: perf takes the high bits of timestamps from it.
    records: list[bytes] = field(default_factory=list)
    build_ids: dict[str, bytes] = field(default_factory=dict)
    positions: dict[int, int] = field(default_factory=dict)

    def add(
        self, kind: int, body: bytes, ids: tuple[int, int], tsc: int, cpu: int = 0, misc: int = 0
    ) -> None:
        trailer = struct.pack("<II", *ids)
        if self.per_cpu:
            trailer += struct.pack("<QQ", nanoseconds(tsc) if tsc else 0, cpu)
        self.records.append(record(kind, body + trailer + struct.pack("<Q", DUMMY_ID), misc))

    def map(self, pid: int, mappings: Iterable[Any], tsc: int = 0) -> None:
        for m in mappings:
            if m.executable:
                body = struct.pack(
                    "<IIQQQ24xII", pid, pid, m.start, m.end - m.start, m.offset, 5, 2
                )
                self.add(10, body + text(m.path), (pid, pid), tsc, misc=USER)

    def exec(self, pid: int, name: str, mappings: Iterable[Any], tsc: int = 0) -> None:
        self.add(3, struct.pack("<II", pid, pid) + text(name), (pid, pid), tsc, misc=EXEC)
        self.map(pid, mappings, tsc and tsc + 2)

    def fork(self, parent: int, pid: int, tid: int, tsc: int = 0) -> None:
        body = struct.pack("<IIIIQ", pid, parent, tid, parent, nanoseconds(tsc))
        self.add(7, body, (parent, parent), tsc)

    def switch(self, cpu: int, pid: int, tid: int, tsc: int, out: bool) -> None:
        self.add(14, b"", (pid, tid), tsc, cpu, SWITCH_OUT * out)
        if not out:
            self.add(12, struct.pack("<II", pid, tid), (pid, tid), tsc + 2, cpu)

    def packets(self, owner: int, data: bytes, truncated: bool = False) -> None:
        """`owner` is a CPU or a thread."""
        position = self.positions.setdefault(owner, 0)
        self.positions[owner] += len(data)
        if truncated:
            self.add(11, struct.pack("<QQQ", position, len(data), 1), (owner, owner), 0, owner)
        queue = list(self.positions).index(owner)
        tid, cpu = (-1, owner) if self.per_cpu else (owner, -1)
        head = struct.pack("<QQQIiiI", len(padded(data)), position, self.tsc, queue, tid, cpu, 0)
        self.records.append(record(71, head) + padded(data))

    def _events(self) -> list[bytes]:
        fields = 1 | 2 | 1 << 16 | (4 | 128 if self.per_cpu else 0)
        flags = 1 << 5 | 1 << 6 | 1 << 18  # No kernel or hypervisor; trailers.
        tracking = 1 << 8 | 1 << 9 | 1 << 23 | self.per_cpu << 26
        kinds = (PT_TYPE, self.config | BRANCH_BIT | 3 << 14, flags), (1, 9, flags | tracking)
        return [struct.pack("<IIQQQQQ80x", t, 128, c, 1, fields, 0, f) for t, c, f in kinds]

    def _data(self) -> bytes:
        words = [1, PT_TYPE, SHIFT, MULT, ZERO, 1, TSC_BIT, WHOLE_RETURNS_BIT, 2 * self.per_cpu]
        words += [self.snapshots, self.per_cpu, MTC_BIT, 15 << 14, 100, 1, CYC_BIT, 20, 0]
        return record(70, struct.pack(f"<{len(words)}Q", *words)) + b"".join(self.records)

    def _features(self) -> dict[int, bytes]:
        def string(value: str) -> bytes:
            return struct.pack("<I", len(text(value))) + text(value)

        build_ids = b"".join(
            record(67, struct.pack("<i24s", -1, id) + text(path) + bytes(4), USER)
            for path, id in self.build_ids.items()
        )
        return {
            **({2: build_ids} if build_ids else {}),
            4: string(os.uname().release),
            6: string("x86_64"),
            9: string("GenuineIntel,6,85,4"),
            11: struct.pack("<I", 2) + string("perf") + string("record"),
        }

    def write(self, path: Path, piped: bool = False) -> Path:
        events, data, features = self._events(), self._data(), self._features()
        ids = [struct.pack("<Q", id) for id in (PT_ID, DUMMY_ID)]
        if piped:
            parts = [b"PERFILE2", struct.pack("<Q", 16)]
            parts += [record(64, event + id) for event, id in zip(events, ids)]
            parts += [record(80, struct.pack("<Q", n) + padded(v)) for n, v in features.items()]
            path.write_bytes(b"".join(parts) + data)
            return path
        start, mask = 104 + 16 + 2 * 144, sum(1 << number for number in features)
        header = struct.pack("<6Q16xQ24x", 104, 144, 120, 2 * 144, start, len(data), mask)
        parts = [b"PERFILE2", header, *ids]
        parts += [event + struct.pack("<QQ", 104 + 8 * i, 8) for i, event in enumerate(events)]
        parts.append(data)
        offset = start + len(data) + 16 * len(features)
        for value in features.values():
            parts.append(struct.pack("<QQ", offset, len(value)))
            offset += len(value)
        path.write_bytes(b"".join([*parts, *features.values()]))
        return path
